"""What `verify` and `extract` are given: pipes, arrays, repeats and whole corpora."""

import json
import os
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from ivkit.errors import InputError
from ivkit.features import read_audio, resample
from ivkit.pipeline import Verifier
from ivkit.pipeline.formats.vectors import read_vectors


@pytest.fixture(scope="module")
def model(demo_run):
    return Verifier.load(demo_run / "model.npz")


@pytest.fixture(scope="module")
def files(strangers):
    return sorted(strangers.rglob("*.wav"))


@pytest.fixture
def verify(ivkit, demo_run):
    return lambda *words: ivkit("verify", demo_run / "model.npz", *words)


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes")
def test_pipes_give_what_their_files_give(verify, model, files, tmp_path):
    pipes = [tmp_path / "first", tmp_path / "second"]
    for pipe, file in zip(pipes, files, strict=False):
        os.mkfifo(pipe)
        threading.Thread(target=pipe.write_bytes, args=[file.read_bytes()], daemon=True).start()
    answer = json.loads(verify("--enroll", pipes[0], "--test", pipes[1], "--json", "--report", tmp_path / "r.html").out)
    finding = model.compare(files[:1], files[1])
    assert (answer["llr"], answer["cautions"]) == (pytest.approx(finding.score), finding.cautions)
    assert finding.recordings[0].sha256 in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    "array",
    [
        np.zeros(0),
        np.zeros(8000),
        np.full(8000, np.nan),
        np.zeros((0, 60)),
        np.full((200, 60), np.nan),
        np.zeros((200, 60)),
        np.arange(16000.0).reshape(-1, 2),
        np.ones((2, 3, 4)),
        np.array(1.0),
    ],
    ids=lambda array: str(array.shape),
)
def test_arrays_without_speech_get_no_score(model, files, array):
    for enroll, test in ((array, files[0]), (files[0], array)):
        with pytest.raises(InputError, match="the array"):
            model.verify([enroll], test)


def test_a_list_of_samples_is_no_recording(model, files):
    with pytest.raises(InputError, match="NumPy array"):
        model.verify(files[:1], [0.1] * 8000)


def test_the_model_may_stand_anywhere_among_the_options(ivkit, verify, demo_run, files):
    model, expected = demo_run / "model.npz", verify("--enroll", *files[:2], "--test", files[2], "--json").out
    assert ivkit("verify", "--json", model, "--enroll", *files[:2], "--test", files[2]).out == expected
    assert (
        ivkit("verify", "--enroll", files[0], model, "--enroll", files[1], "--test", files[2], "--json").out == expected
    )


def test_several_files_may_follow_one_enroll_but_not_test(verify, files):
    one_by_one = verify("--enroll", files[0], "--enroll", files[1], "--enroll", files[3], "--test", files[2]).out
    assert verify("--enroll", *files[:2], files[3], "--test", files[2]).out == one_by_one
    assert verify("--enroll", files[0], "--test", files[2]).out != one_by_one
    second = verify("--enroll", files[0], "--test", files[1], "--test", files[2])
    assert (second.status, "one --test" in second.err, second.out) == (2, True, "")


def test_one_recording_counts_once_under_any_name_format_level_or_trimming(model, files, tmp_path):
    samples = read_audio(files[0], sample_rate=8000)
    soundfile.write(tmp_path / "trimmed.wav", samples[3000:-5000], 8000)
    soundfile.write(tmp_path / "quiet.flac", samples / 10, 8000)
    soundfile.write(tmp_path / "wide.mp3", resample(samples, 8000, 44100), 44100)
    trimmed, *others = (tmp_path / name for name in ("trimmed.wav", "quiet.flac", "wide.mp3"))
    finding = model.compare([trimmed, files[0], *others, samples], files[1])
    assert finding.score == pytest.approx(model.verify(files[:1], files[1]), abs=1e-3)
    assert "4 of the 5 were left out" in finding.cautions[-1]
    itself = model.compare([files[0]], others[1])
    assert (itself.score, itself.support) == (0, 0)
    assert "also the enrolment recording" in itself.cautions[-1]


def test_the_test_recording_is_left_out_of_an_enrolment_that_has_others(model, files):
    finding = model.compare([files[3], files[0]], files[0])
    assert finding.score == pytest.approx(model.verify([files[3]], files[0]), abs=1e-3)
    assert "counts once, as the test" in finding.cautions[-1]


def test_different_recordings_all_count(model, files):
    finding = model.compare(files[:20], files[20])
    assert (len(finding.recordings), finding.cautions) == (21, list(model.cautions))


def test_extract_keeps_the_identifiers_of_a_kaldi_folder_and_a_manifest(ivkit, demo_run, model, files, tmp_path):
    (tmp_path / "kaldi").mkdir()
    (tmp_path / "kaldi/wav.scp").write_text(f"zoe-1 {files[0]}\n007 {files[3]}\n")
    (tmp_path / "manifest.csv").write_text(f"id,path\nzoe-1,{files[0]}\n007,{files[3]}\n")
    for corpus in ("kaldi", "manifest.csv"):
        assert ivkit("extract", demo_run / "model.npz", tmp_path / corpus, "-o", tmp_path / "out.npz").status == 0
        found = read_vectors(tmp_path / "out.npz")
        rows = [list(found.ids).index(name) for name in ("zoe-1", "007")]
        np.testing.assert_allclose(found.vectors[rows], model.extract([files[0], files[3]]), atol=1e-4)


def test_backend_score_keeps_the_models_rule_and_calibration(ivkit, model, files, tmp_path):
    model = replace(model, scorer=replace(model.scorer, rule="multi-session"))
    model.save(tmp_path / "model.npz")
    ivkit("extract", tmp_path / "model.npz", *files[:2], files[4], "-o", tmp_path / "vectors.npz")
    first, second, test = read_vectors(tmp_path / "vectors.npz").ids
    (tmp_path / "enroll").write_text(f"ann {first} {second}\n")
    (tmp_path / "trials").write_text(f"ann {test}\n")
    paths = [tmp_path / name for name in ("model.npz", "vectors.npz", "trials", "scores")]
    assert ivkit("backend", "score", *paths, "--enroll", tmp_path / "enroll").status == 0
    score, averaged = float(paths[-1].read_text().split()[2]), replace(model.scorer, rule="ivector-average")
    assert score == pytest.approx(model.verify(files[:2], files[4]), abs=1e-4)
    assert score != pytest.approx(replace(model, scorer=averaged).verify(files[:2], files[4]), abs=1e-3)
