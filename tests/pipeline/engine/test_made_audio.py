"""Audio that a run makes for itself is used only if it is whole and exactly as it was made."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ivkit.pipeline import Experiment, Folder, Settings
from ivkit.pipeline.corpora import NoiseBank, read_corpus, talker_files, write_synthetic_corpus
from ivkit.pipeline.formats.records import read_record, write_record
from ivkit.pipeline.training.papers import paper_noise
from ivkit.pipeline.training.recipe import find_recipe

CONTENT = {"a/1.wav": b"first" * 20, "b.wav": b"second" * 20}

NOISY_RECIPE = """
from dataclasses import replace

from ivkit.pipeline import Settings, recipe, run_system
from ivkit.pipeline.corpora import AddNoise, concat, derive, read_corpus, with_protocol, with_role
from ivkit.pipeline.corpora import write_synthetic_corpus

VOICES = {"speakers": 9, "sessions": 2, "utterances": 2, "seconds": 2}


@recipe(Settings().change({"ubm.components": 8, "ivector.dim": 6, "features.detector": "energy"}))
def noisy(experiment):
    folder = experiment.made_audio(VOICES, lambda folder: write_synthetic_corpus(folder, **VOICES))
    corpus = with_protocol(read_corpus(folder), seed=0)
    training = with_role(corpus.utterances, "plda")
    bank = experiment.noise_bank(training)
    noise = AddNoise(files=[file for kind in bank.kinds for file in bank.files(kind, "train")], snr_db=6)
    table = concat(corpus.utterances, derive(training, "noisy", noise))
    run_system(experiment, replace(corpus, utterances=table), title="Noisy")
"""
# Dies half way through the fourth file that it writes into a folder whose name starts so.
KILLED_RUN = """
import os, signal, sys
from pathlib import Path

from ivkit.pipeline.training.recipe import find_recipe

script, folder, victim = sys.argv[1:]
write, written = Path.write_bytes, []


def write_bytes(path, content):
    if path.parent.name.startswith(victim):
        written.append(path)
    if len(written) == 4:
        write(path, content[: len(content) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    return write(path, content)


Path.write_bytes = write_bytes
find_recipe(script).run(exp_dir=folder, jobs=1)
"""


def write_missing(folder):
    """The worst of writers: it trusts what is there, and writes in place."""
    for name, content in CONTENT.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def experiment(folder, **options):
    return Experiment(Settings(), Folder(folder), **options)


def cut(path):
    path.write_bytes(path.read_bytes()[:60])


def flip_unseen(path):
    status, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x40
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def add_stray(path):
    path.with_name(".ivkit-partial-0123.wav").write_bytes(b"half")


def interrupt(folder):
    def write_half(files):
        (files / "b.wav").write_bytes(b"sec")
        add_stray(files / "b.wav")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        experiment(folder).made_audio({}, write_half)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = write_synthetic_corpus(tmp_path_factory.mktemp("few"), speakers=11, sessions=1, utterances=1, seconds=1)
    return read_corpus(folder).utterances


def test_sound_files_are_made_once_and_listed(tmp_path):
    folder, again = experiment(tmp_path).made_audio({}, write_missing), experiment(tmp_path)
    assert again.made_files({}, write_missing) == [folder / name for name in CONTENT]
    assert not again.computed


@pytest.mark.parametrize("damage", [cut, flip_unseen, add_stray, Path.unlink])
def test_damaged_files_are_made_again_but_not_by_a_dry_run(tmp_path, damage):
    damage(experiment(tmp_path).made_audio({}, write_missing) / "a/1.wav")
    before, dry = contents(tmp_path), experiment(tmp_path, dry_run=True)
    assert contents(dry.made_audio({}, write_missing)) == CONTENT
    assert "audio" in dry.computed and contents(tmp_path) == before
    assert contents(experiment(tmp_path).made_audio({}, write_missing)) == CONTENT


def test_nothing_of_an_interrupted_attempt_is_used(tmp_path):
    interrupt(tmp_path)
    assert contents(experiment(tmp_path).made_audio({}, write_missing)) == CONTENT


def test_clean_drops_an_interrupted_attempt_that_no_run_needs(tmp_path):
    interrupt(tmp_path)
    write_record(tmp_path / "cache/used.json", {"entries": {}, "time": 1e12})
    Folder(tmp_path).clean()
    assert not list(tmp_path.glob("cache/audio/*"))


def test_files_that_an_earlier_release_listed_are_not_trusted(tmp_path):
    folder = experiment(tmp_path).made_audio({}, lambda folder: add_stray(folder / "b.wav"))
    record = read_record(folder.with_name("entry.json"))
    record["files"] = {f"files/{name}": digest for name, digest in record.pop("made").items()}
    write_record(folder.with_name("entry.json"), record)
    assert contents(experiment(tmp_path).made_audio({}, write_missing)) == CONTENT


@pytest.mark.parametrize("damage", [cut, flip_unseen, add_stray, Path.unlink])
def test_simulated_noise_outside_a_run_is_mended_too(table, tmp_path, damage):
    def files():
        bank = NoiseBank.simulate(tmp_path, table, 8000)
        names = [*bank.recordings["babble"], *bank.recordings["hvac"], *talker_files(tmp_path, table, 8000)]
        return {Path(name): Path(name).read_bytes() for name in names}

    sound = files()
    for path in list(sound)[::6]:
        damage(path)
    assert files() == sound


def test_cached_noise_is_what_was_simulated_and_stays_when_the_corpus_moves(table, tmp_path):
    def banks(run, rows):
        return run.noise_bank(rows), paper_noise(run, rows)

    def names(bank):
        return bank.note, {kind: [Path(file).name for file in files] for kind, files in bank.recordings.items()}

    first, before = banks(experiment(tmp_path / "exp"), table), contents(tmp_path / "exp")
    direct = NoiseBank.simulate(tmp_path, table, 8000), NoiseBank.of_sre12(tmp_path, table, 8000, 0, None)
    assert list(map(names, first)) == list(map(names, direct))
    moved = shutil.copytree(Path(table["path"][0]).parents[2], tmp_path / "moved", copy_function=shutil.copy)
    assert banks(experiment(tmp_path / "exp"), read_corpus(moved).utterances) == first
    assert contents(tmp_path / "exp") == before


def test_cached_talkers_keep_their_order(table, tmp_path):
    direct = talker_files(tmp_path, table, 8000)
    cached = experiment(tmp_path / "exp").made_files({}, lambda folder: talker_files(folder, table, 8000))
    assert len(direct) == 11 and [file.name for file in cached] == [Path(file).name for file in direct]


def test_a_run_killed_while_it_writes_speech_and_noise_goes_on_to_the_same_scores(tmp_path):
    def scores(folder):
        find_recipe(str(script)).run(exp_dir=folder, jobs=1)
        return np.loadtxt(folder / "scores.txt", usecols=2)

    script, killed = tmp_path / "noisy.py", tmp_path / "killed"
    script.write_text(NOISY_RECIPE)
    for victim in ("session", "babble", "hvac"):
        process = subprocess.run([sys.executable, "-c", KILLED_RUN, script, killed, victim], capture_output=True)
        assert process.returncode == -signal.SIGKILL, process.stderr
    np.testing.assert_allclose(scores(killed), scores(tmp_path / "plain"), atol=1e-3)
