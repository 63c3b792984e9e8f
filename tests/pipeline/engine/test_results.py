"""A run's results appear together, and nothing that happens on the way loses the last good ones."""

import errno
import itertools
import shutil
import stat
import sys
from pathlib import Path

import pytest

from ivkit.errors import InputError
from ivkit.pipeline import Folder, recipe

NAMES = ("model.npz", "scores.txt", "tables/one.csv")


def run(folder, label, fail=False):
    @recipe()
    def labelled(experiment):
        for name in NAMES:
            experiment.output(name).write_text(label)
            if fail:
                raise InputError("refused")

    labelled.run(exp_dir=folder)


def labels(folder):
    return [(folder / name).read_text() if (folder / name).exists() else None for name in NAMES]


@pytest.fixture
def folder(tmp_path):
    for label in ("older", "good"):
        run(tmp_path / "exp", label)
    return tmp_path / "exp"


def test_a_run_that_fails_while_writing_changes_no_result(folder):
    with pytest.raises(InputError, match="refused"):
        run(folder, "new", fail=True)
    assert (labels(folder), labels(folder / "previous")) == (["good"] * 3, ["older"] * 3)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")], ids=["ctrl-c", "full"])
@pytest.mark.parametrize("lasting", [False, True], ids=["once", "as if killed"])
def test_a_stop_at_each_write_then_a_rerun_keeps_one_whole_run_in_previous(folder, monkeypatch, fault, lasting):
    def stopping(change):
        def changed(*arguments, **options):
            turn = next(turns)
            if turn == stop or (lasting and turn > stop):
                raise fault
            return change(*arguments, **options)

        return changed

    for stop in itertools.count():
        copy, turns = shutil.copytree(folder, folder.with_name(str(stop))), itertools.count()
        with monkeypatch.context() as patch:
            for name in ("replace", "unlink"):
                patch.setattr(Path, name, stopping(getattr(Path, name)))
            try:
                run(copy, "stopped")
                break
            except type(fault):
                pass
        assert "good" in (labels(copy)[0], labels(copy / "previous")[0])
        for place in (copy, copy / "previous"):
            assert len(set(labels(place)) - {None}) <= 1
        with pytest.raises(InputError, match="refused"):
            run(copy, "refused", fail=True)
        assert (labels(copy), labels(copy / "previous")) in [
            (["good"] * 3, ["older"] * 3),
            (["stopped"] * 3, ["good"] * 3),
        ]
        last = labels(copy)
        run(copy, "new")
        assert (labels(copy), labels(copy / "previous")) == (["new"] * 3, last)
    assert stop > 10


@pytest.mark.parametrize("name", ["scores.txt", "previous/scores.txt"])
def test_a_hand_edited_result_stops_the_run_until_it_is_renamed(folder, name):
    (folder / name).write_text("mine")
    with pytest.raises(InputError, match="was changed after ivkit wrote it"):
        run(folder, "new")
    (folder / name).rename(folder / "mine.txt")
    for label in ("new", "newer"):
        run(folder, label)
    assert (folder / "mine.txt").read_text() == "mine"


@pytest.mark.skipif(sys.platform == "win32", reason="needs file modes and flock")
def test_a_private_model_stays_private(folder):
    (folder / "model.npz").chmod(0o600)
    run(folder, "new")
    assert [stat.S_IMODE((place / "model.npz").stat().st_mode) for place in (folder, folder / "previous")] == [
        0o600
    ] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs file modes and flock")
def test_a_file_system_without_flock_is_not_in_use_unless_it_is(folder, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", flock)
    run(folder, "new")
    with Folder(folder).locked(), pytest.raises(InputError, match="in use"):
        run(folder, "second")
    assert labels(folder) == ["new"] * 3
