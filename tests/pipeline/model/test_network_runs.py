"""Networks and Python functions as the embedders of models and runs."""

import json
import shutil
import sys

import numpy as np
import pytest
import soundfile
from networks import write_network

from ivkit.errors import InputError
from ivkit.features import FilterBanks, read_audio, resample
from ivkit.pipeline import Intake, NetworkEmbedder, Recording, VectorFunction, Verifier, recipe
from ivkit.pipeline.model.supplied import Supplied
from ivkit.recipes.baseline import baseline
from ivkit.recipes.tuned import tuned

SMALL = {"ubm.components": 8, "ivector.dim": 10}


def spectrum(samples):
    return FilterBanks(sample_rate=8000, bands=24).extract(samples).mean(axis=0)


def uncut(samples):
    return Recording(Supplied(samples, 16000), Intake(16000, speech_only=False))


def run_with(function, data, folder, **settings):
    @recipe()
    def own(experiment):
        experiment.network = function
        baseline.function(experiment)

    own.run(data=data, exp_dir=folder, settings=settings)
    return np.loadtxt(folder / "scores.txt", usecols=2)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("network") / "net.onnx")


@pytest.fixture(scope="module")
def wide(voices, tmp_path_factory):
    """Part of the synthetic corpus at 16 kHz."""
    root = tmp_path_factory.mktemp("wide")
    for speaker in sorted(path for path in voices.iterdir() if path.is_dir())[:9]:
        for path in sorted(speaker.glob("*/*"))[:6]:
            (target := root / path.relative_to(voices).with_suffix(".wav")).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(target, resample(read_audio(path, sample_rate=8000), 8000, 16000), 16000)
    return root


def test_a_bare_network_scores_by_cosine_and_refuses_narrow_band_audio(network, wide, voices):
    model, (first, second) = Verifier.load(network), sorted(wide.rglob("*.wav"))[:2]
    a, b = model.extract([first, second])
    score = model.score(model.enroll(model.embed([first])), model.embed([second]))
    assert model.calibration is None
    assert score[0, 0] == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b), abs=1e-5)
    with pytest.raises(InputError, match="8000 Hz"):
        model.extract([next(voices.glob("*/*/*"))])


def test_digital_silence_leaves_the_vector_as_it_is(network, wide):
    samples, embedder = read_audio(next(wide.rglob("*.wav")), sample_rate=16000), NetworkEmbedder(network)
    samples = np.trim_zeros(samples)
    padded, short = np.pad(samples, 48000), samples[16000:16300]
    vectors = embedder.embed([uncut(each) for each in (samples, padded, short)]).vectors
    np.testing.assert_allclose(vectors[1], vectors[0], atol=0.02 * np.abs(vectors[0]).max())
    assert np.isfinite(vectors[2]).all()


def test_a_run_on_narrow_band_audio_gives_a_model_that_needs_no_other_file(
    network, voices, tmp_path, ivkit, monkeypatch
):
    copy, folder = shutil.copy(network, tmp_path / "copy.onnx"), tmp_path / "exp"
    result = ivkit("run", "baseline", "--data", voices, "--exp-dir", folder, "--set", f"network.model={copy}")
    assert result.status == 0, result.err
    notes = " ".join(json.loads((folder / "results.json").read_text())["notes"])
    assert "only the band up to 4000 Hz" in notes
    assert "Chose whiten" in notes
    assert not (folder / "cache/ubm").exists()
    copy.unlink()
    model = Verifier.load(folder / "model.npz")
    name, test, score = (folder / "scores.txt").read_text().splitlines()[0].split()
    members = {line.split()[0]: line.split()[1:] for line in (folder / "enroll.txt").read_text().splitlines()}[name]
    enrolled = model.enroll(model.embed([voices / each for each in members]))
    assert model.score(enrolled, model.embed([voices / test]))[0, 0] == pytest.approx(float(score), abs=0.01)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"npz: a neural network needs onnxruntime.*\[neural\]"):
        Verifier.load(folder / "model.npz")


def test_a_network_alone_hears_all_the_band_that_the_corpus_has(network, wide, tmp_path):
    tuned.run(data=wide, exp_dir=tmp_path, settings={"network.model": str(network)})
    assert Verifier.load(tmp_path / "model.npz").sample_rate == 16000


def test_joined_embedders_count_the_same_whatever_their_scale(voices, tmp_path):
    settings, seen = {**SMALL, "network.beside": True, "plda.whiten": False}, []
    for scale in (1e-4, 1e4):
        function = VectorFunction("scaled", lambda samples, k=scale: k * spectrum(samples), sample_rate=8000)
        run_with(function, voices, tmp_path, **settings)
        model = Verifier.load(tmp_path / "model.npz", function)
        seen.append(model.scorer.backend.transform(model.extract(sorted(voices.glob("*/*/*"))[::9])))
    np.testing.assert_allclose(*seen, atol=1e-3)
    assert 0.25 < np.mean(np.sum(seen[0][:, :10] ** 2, axis=1)) < 0.75  # The i-vector's share of a length of 1.


def test_a_model_with_a_function_needs_it_handed_in(voices, tmp_path, ivkit):
    function, files = VectorFunction("spectrum", spectrum, sample_rate=8000), sorted(voices.glob("*/*/*"))[:2]
    before = run_with(function, voices, tmp_path)
    np.testing.assert_allclose(
        Verifier.load(tmp_path / "model.npz", function).extract(files[:1])[0],
        spectrum(read_audio(files[0], sample_rate=8000)),
        atol=1e-5,
    )
    result = ivkit("verify", tmp_path / "model.npz", "--enroll", files[0], "--test", files[1])
    assert result.status == 2
    assert "needs the Python function 'spectrum'" in result.err
    # Other code under the same name must not be answered from the cache.
    changed = VectorFunction("spectrum", lambda samples: spectrum(samples)[:12], sample_rate=8000)
    assert np.abs(run_with(changed, voices, tmp_path) - before).max() > 1e-3


@pytest.mark.parametrize("output", [np.full(4, np.nan), np.ones((3, 4)), np.zeros(4), None])
def test_a_function_that_gives_no_vector_is_named(output):
    embedder = NetworkEmbedder(VectorFunction("broken", lambda samples: output))
    with pytest.raises(InputError, match="broken must give one vector"):
        embedder.embed([uncut(np.random.default_rng(0).normal(0, 0.1, 16000))])


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"network.beside": True}, "no network"), ({"network.model": "absent.onnx"}, "no such network")],
)
def test_wrong_network_settings_are_refused_before_any_work(voices, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        baseline.run(data=voices, exp_dir=tmp_path, settings=settings)
