import errno
import os
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile

from ivkit.errors import InputError
from ivkit.pipeline.formats.archive import read_npz, write_arrays
from ivkit.pipeline.formats.atomic import replacing
from ivkit.pipeline.formats.outputs import refuse_overwrite
from ivkit.pipeline.formats.scores import write_scores
from ivkit.pipeline.formats.vectors import Vectors, write_vectors
from ivkit.pipeline.reports import Report

OLD = Path("old")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    OLD.write_text("old")


def write(path):
    with replacing(Path(path)) as partial:
        partial.write_text("new")


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_written_through_and_only_on_success(link):
    link("old", "link")
    with pytest.raises(ZeroDivisionError), replacing(Path("link")) as partial:
        _ = partial.write_text("half") / 0
    assert OLD.read_text() == "old" and not partial.exists()
    write("link")
    assert OLD.read_text() == "new" and OLD.samefile("link") and len(list(Path().iterdir())) == 2


def test_a_dangling_link_gets_its_file():
    Path("link").symlink_to("store/absent")
    write("link")
    assert Path("store/absent").read_text() == "new"


def test_mode_and_owner_are_kept_even_while_writing():
    OLD.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(OLD, 1234, 5678)
    os.utime(OLD, (0, 0))
    before = OLD.stat()
    with replacing(OLD) as partial:
        partial.write_text("new")
        assert partial.stat().st_mode == before.st_mode
    after = OLD.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert after.st_mtime > 0


@pytest.mark.parametrize(("method", "code"), [("touch", errno.EACCES), ("replace", errno.EBUSY)])
def test_a_file_in_a_closed_folder_or_mounted_alone_is_written_in_place(monkeypatch, method, code):
    def refuse(*_):
        raise OSError(code, "refused")

    monkeypatch.setattr(Path, method, refuse)
    write(OLD)
    assert OLD.read_text() == "new" and list(Path().iterdir()) == [OLD]


def test_a_pipe_gets_a_whole_archive():
    os.mkfifo("pipe")
    reader = threading.Thread(target=lambda: OLD.write_bytes(Path("pipe").read_bytes()), daemon=True)
    reader.start()
    write_arrays("pipe", "backend", {"mean": [1.0]})
    reader.join()
    assert Path("pipe").is_fifo() and read_npz(OLD)["mean"] == 1


def test_a_stream_that_is_being_added_to_keeps_its_content():
    with OLD.open("a") as file:
        refuse_overwrite(f"/dev/fd/{file.fileno()}", [], "report")
        write(f"/dev/fd/{file.fileno()}")
    assert OLD.read_text() == "oldnew"


def test_a_folder_and_a_read_only_file_are_named():
    OLD.chmod(0o444)
    for path, message in (("old", "read-only"), (".", "is a folder")):
        with pytest.raises(InputError, match=message):
            write(path)
        with pytest.raises(InputError, match=message):
            refuse_overwrite(path, [])


@pytest.mark.parametrize("place", ["my x.ark:12", "lists/my x.ark:12[0:3]", "sox link -t wav - |", "link"])
def test_a_file_behind_an_scp_list_is_an_input(place):
    Path("lists").mkdir()
    Path("lists/my x.ark").write_text("x")
    Path("link").symlink_to("lists/my x.ark")
    Path("lists/x.scp").write_text(f"a \0absent\n\nb {place}\n")
    with pytest.raises(InputError, match=r"also an input, through lists/x\.scp"):
        refuse_overwrite("link", [None, "lists/x.scp"])
    refuse_overwrite(OLD, ["lists/x.scp"])


def test_files_without_inodes_are_told_apart_by_their_paths(monkeypatch):
    Path("other").touch()
    stat = Path.stat
    monkeypatch.setattr(Path, "stat", lambda path, **_: os.stat_result((stat(path).st_mode, 0, *stat(path)[2:])))
    refuse_overwrite(OLD, ["other"])
    with pytest.raises(InputError, match="also an input"):
        refuse_overwrite(OLD, [OLD.absolute()])


def test_only_a_file_of_the_same_kind_is_replaced():
    kinds = {"b.npz": "backend", "a.wav": "audio", "r.html": "report"}
    write_arrays("b.npz", "backend", {})
    soundfile.write("a.wav", np.zeros(80), 8000)
    Report("Title").write("r.html")
    for name in ("v.npz", "v.scp", "v.csv", "w.ark"):
        write_vectors(name, Vectors(["a", "b"], np.eye(2)))
        kinds[name] = "vectors"
    for name, scores in (("s", [1.0, -2e-9]), ("tied", [0.0, 0.0]), ("s t", [3.5] * 9000)):
        write_scores(name, pl.DataFrame({"model": name, "test": "b", "score": scores}))
        kinds[name] = "scores"
    np.savez("own.npz", ids=["a"], vectors=[[1.0]])
    others = {
        "trials": "a b target\n",
        "numbered": "a b 1\na c 0\n",
        "vox": "1 a b\n",
        "utt2dur": "a 1.5\nb 2.5\n",
        "wav.scp": "a a.wav\n",
        "feats.ark": "a \0BFM \4",
        "feats.scp": "a feats.ark:2\n",
        "manifest.csv": "path,speaker\na.wav,ann\n",
        "index.html": "<!doctype html><p>Mine",
    }
    for name, text in others.items():
        Path(name).write_text(text)
    Path("empty").touch()
    for kind in {*kinds.values(), "calibration"}:
        for name in ("empty", "old", "absent", os.devnull):
            refuse_overwrite(name, [], kind)
        for name in (*kinds, *others, "own.npz"):
            if kinds.get(name) == kind:
                refuse_overwrite(name, [], kind)
            else:
                with pytest.raises(InputError, match="order of the arguments"):
                    refuse_overwrite(name, [], kind)
