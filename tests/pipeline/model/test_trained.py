"""The demo, and its model in use."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from ivkit.errors import InputError
from ivkit.features import read_audio, resample
from ivkit.pipeline import Verifier
from ivkit.pipeline.formats.archive import read_arrays, write_arrays
from ivkit.pipeline.formats.vectors import read_vectors
from ivkit.recipes.baseline import baseline


@pytest.fixture(scope="module")
def run(demo_run):
    return demo_run


@pytest.fixture(scope="module")
def audio(run):
    return next((run / "cache/audio").glob("*/files/speaker000")).parent


def first_trial(folder):
    model, test, score = (folder / "scores.txt").read_text().split()[:3]
    enroll = next(
        line.split()[1:] for line in (folder / "enroll.txt").read_text().splitlines() if line.split()[0] == model
    )
    return enroll, test, float(score)


def test_demo_is_hard_enough_for_a_det_curve_and_says_that_it_is_synthetic(run, ivkit):
    result = ivkit("run", "demo", "--exp-dir", run)
    assert "synthetic" in result.out
    assert "ivkit download librispeech" in result.out
    assert "running" not in result.err
    results = json.loads((run / "results.json").read_text())
    assert 2 < results["eer_percent"] < 15
    assert results["targets"] > 300
    assert results["cllr"] < results["min_cllr"] + 0.1


def test_verify_gives_the_runs_score_and_its_caution(run, audio, ivkit):
    enroll, test, score = first_trial(run)
    options = [word for name in enroll for word in ("--enroll", audio / name)]
    answer = json.loads(ivkit("verify", run / "model.npz", *options, "--test", audio / test, "--json").out)
    assert answer["llr"] == pytest.approx(score, abs=2e-3)
    text = ivkit("verify", run / "model.npz", *options, "--test", audio / test, "--p-target", 1e-12).out
    assert "different speakers, at a prior of 1e-12" in text
    assert "synthetic" in text


@pytest.mark.parametrize(
    "settings", [{"plda.scorer": "gmm-ubm"}, {"plda.rule": "pooled-session"}, {"plda.normalization": "s-norm"}]
)
def test_every_kind_of_model_verifies_as_it_scored(voices, tmp_path, settings):
    baseline.run(data=voices, exp_dir=tmp_path, settings=settings)
    enroll, test, score = first_trial(tmp_path)
    llr = Verifier.load(tmp_path / "model.npz").verify([voices / name for name in enroll], voices / test)
    assert llr == pytest.approx(score, abs=2e-3)


@pytest.mark.parametrize("suffix", ["npz", "ark", "csv"])
def test_extracted_vectors_score_with_the_models_back_end(run, audio, ivkit, tmp_path, suffix):
    vectors = tmp_path / f"vectors.{suffix}"
    assert ivkit("extract", run / "model.npz", audio / "speaker000", "-o", vectors).status == 0
    ids = read_vectors(vectors).ids
    assert ids[0] == "session00/00.wav"
    (tmp_path / "trials").write_text(f"{ids[0]} {ids[5]}\n")
    result = ivkit("backend", "score", run / "model.npz", vectors, tmp_path / "trials", tmp_path / "scores")
    model = Verifier.load(run / "model.npz")
    expected = model if suffix == "npz" else replace(model, calibration=None)
    finding = expected.compare([audio / "speaker000" / ids[0]], audio / "speaker000" / ids[5])
    score = float((tmp_path / "scores").read_text().split()[2])
    assert ("plain scores and not likelihood ratios" in result.out) == (suffix != "npz")
    assert score == pytest.approx(finding.score, abs=1e-3)
    assert score > 0


def test_the_same_speech_saved_in_other_ways_gives_nearly_the_same_ivector(run, audio, tmp_path):
    samples = read_audio(audio / "speaker001/session00/00.wav", sample_rate=8000)
    ways = {
        "same.wav": (samples, 8000, "PCM_16"),
        "quiet.wav": (samples / 10, 8000, "PCM_24"),
        "offset.flac": (samples / 2 + 0.1, 8000, "PCM_16"),
        "padded.wav": (np.pad(samples, 12345), 8000, "FLOAT"),
        "wide.wav": (resample(samples, 8000, 16000), 16000, "FLOAT"),
    }
    for name, (signal, rate, subtype) in ways.items():
        soundfile.write(tmp_path / name, signal, rate, subtype)
    vectors = Verifier.load(run / "model.npz").extract([tmp_path / name for name in ways])
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert (unit[1:4] @ unit[0]).min() > 0.98
    assert unit[4] @ unit[0] > 0.9


@pytest.mark.parametrize(
    ("seconds", "rate", "message"), [(5, 8000, "noise"), (0.2, 8000, "too little"), (5, 4000, "4000")]
)
def test_verify_names_audio_that_it_cannot_judge(run, audio, ivkit, tmp_path, seconds, rate, message):
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, int(seconds * rate)), rate)
    result = ivkit(
        "verify", run / "model.npz", "--enroll", audio / "speaker001/session00/00.wav", "--test", tmp_path / "hiss.wav"
    )
    assert (result.status, message in result.err, "hiss.wav" in result.err) == (2, True, True)


def test_damaged_models_give_only_named_errors(run, audio, tmp_path):
    arrays, rng = read_arrays(run / "model.npz", "model"), random.Random(0)
    harms = [lambda a: a.ravel()[:1], lambda a: np.array("text"), lambda a: a[None], lambda a: np.full(a.shape, np.nan)]
    known, test, refused = audio / "speaker001/session00/00.wav", audio / "speaker001/session01/00.wav", 0
    for name in arrays:
        for harm in (None, *rng.sample(harms, 2)):
            rest = {key: array for key, array in arrays.items() if key != name}
            write_arrays(tmp_path / "model.npz", "model", rest | ({name: harm(arrays[name])} if harm else {}))
            try:
                assert np.isfinite(Verifier.load(tmp_path / "model.npz").verify([known], test))
            except InputError:
                refused += 1
    assert refused > len(arrays)
