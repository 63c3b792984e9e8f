"""A model that was made with a user's code loads only with code that does the same."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ivkit.errors import InputError
from ivkit.features import FilterBanks, FrameFunction, read_audio
from ivkit.ivector import IVectorExtractor
from ivkit.pipeline import NetworkEmbedder, Scorer, VectorFunction, Verifier
from ivkit.pipeline.model.ivectors import IVectors
from ivkit.pipeline.model.scorers import BackendScorer
from ivkit.plda import TrainedBackend
from ivkit.ubm import UBM

BANDS = 12
STORED = Path(__file__).parents[2] / "version2/baseline.npz"


def bands(samples):
    frames = FilterBanks(sample_rate=8000, bands=BANDS).extract(samples)
    return frames - frames.mean()


def bands_reworded(samples):
    banks = FilterBanks(bands=BANDS, sample_rate=8000)
    levels = banks.extract(samples)
    levels -= np.mean(levels)
    return levels


def bands_less_their_means(samples):
    frames = FilterBanks(sample_rate=8000, bands=BANDS).extract(samples)
    return frames - frames.mean(axis=0) / 2


def bands_of_the_first_seconds(samples):
    return bands(samples[: 4 * 8000])


def fewer_bands(samples):
    return bands(samples)[:, 1:]


def length(differences):
    return np.linalg.norm(differences, axis=1)


def frame_function(function):
    return FrameFunction("bands", function)


def vector_function(function):
    return VectorFunction("spectrum", lambda samples: function(samples).mean(axis=0), sample_rate=8000)


def scorer_class(distance, combine=np.mean):
    class Distance(Scorer):
        kind = "distance"

        def score(self, enrolled, tests, pairs):
            models = np.stack([combine(vectors, axis=0) for vectors in enrolled.vectors])
            return -distance(models[pairs[0]] - tests.vectors[pairs[1]])

    return Distance


ORIGINALS = {
    "frames": frame_function(bands),
    "vector": vector_function(bands),
    "scorer": scorer_class(length),
}
REWORDED = {
    "frames": frame_function(bands_reworded),
    "vector": vector_function(bands_reworded),
    "scorer": scorer_class(lambda differences: np.sqrt(np.square(differences).sum(axis=1))),
}
CHANGED = [
    pytest.param("frames", frame_function(bands_less_their_means), id="other frames"),
    pytest.param("frames", frame_function(fewer_bands), id="narrower frames"),
    pytest.param("frames", replace(ORIGINALS["frames"], sample_rate=6000), id="frames at another rate"),
    pytest.param("vector", vector_function(bands_less_their_means), id="another vector"),
    pytest.param("vector", vector_function(fewer_bands), id="a shorter vector"),
    pytest.param("scorer", scorer_class(lambda differences: np.abs(differences).sum(axis=1)), id="another distance"),
    pytest.param("frames", frame_function(bands_of_the_first_seconds), id="other frames of long recordings"),
    pytest.param("scorer", scorer_class(length, np.sum), id="another rule for several recordings"),
]


@pytest.fixture(scope="module")
def files(strangers):
    return sorted(strangers.rglob("*.wav"))[:12]


@pytest.fixture(scope="module")
def models(files):
    """A model with each kind of own code."""
    frames = [bands(read_audio(path, sample_rate=8000)) for path in files]
    ubm = UBM(components=4).fit(frames)
    extractor = IVectorExtractor(dim=5).fit(ubm.statistics(frames))
    return {
        "frames": Verifier([IVectors(ORIGINALS["frames"], ubm, extractor)], BackendScorer(TrainedBackend.cosine(5))),
        "vector": Verifier([NetworkEmbedder(ORIGINALS["vector"])], BackendScorer(TrainedBackend.cosine(BANDS))),
        "scorer": Verifier(Verifier.load(STORED).extractor, ORIGINALS["scorer"]()),
    }


@pytest.fixture(scope="module")
def folder(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for kind, model in models.items():
        model.save(folder / f"{kind}.npz")
    return folder


@pytest.mark.parametrize("own", [ORIGINALS, REWORDED], ids=["the very code", "a harmless edit"])
@pytest.mark.parametrize("kind", ORIGINALS)
def test_code_that_does_the_same_loads_silently_with_the_same_fingerprint(kind, own, models, folder, files):
    with warnings.catch_warnings(action="error"):
        loaded = Verifier.load(folder / f"{kind}.npz", own[kind])
    assert (loaded.fingerprint, loaded.cautions) == (models[kind].fingerprint, [])
    expected = models[kind].compare(files[:2], files[3]).score
    assert loaded.compare(files[:2], files[3]).score == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("kind", "changed"), CHANGED)
def test_other_code_under_the_same_name_is_refused(kind, changed, folder):
    with pytest.raises(InputError, match="made with other code"):
        Verifier.load(folder / f"{kind}.npz", changed)


@pytest.mark.parametrize(
    ("kind", "lacking"), [("frames", "your own frame features"), ("vector", "'spectrum'"), ("scorer", "'distance'")]
)
def test_a_model_that_lacks_its_code_judges_no_audio(kind, lacking, folder, files):
    with pytest.raises(InputError, match=lacking):
        Verifier.load(folder / f"{kind}.npz").compare(files[:1], files[1])


def cosine_model(function):
    return Verifier([NetworkEmbedder(function)], BackendScorer(TrainedBackend.cosine(BANDS)))


def test_the_same_code_with_another_file_of_weights_is_refused(tmp_path):
    weights = str(tmp_path / "weights.npy")
    function = vector_function(lambda samples: bands(samples) * np.load(weights))
    np.save(weights, np.ones(BANDS))
    cosine_model(function).save(tmp_path / "model.npz")
    assert not Verifier.load(tmp_path / "model.npz", function).cautions
    np.save(weights, np.linspace(0.6, 1.3, BANDS))
    with pytest.raises(InputError, match="read other files"):
        Verifier.load(tmp_path / "model.npz", function)


def test_code_with_a_random_part_is_checked_by_its_digest(tmp_path):
    function = vector_function(lambda samples: bands(samples) + np.random.default_rng().normal(0, 0.1, BANDS))
    cosine_model(function).save(tmp_path / "model.npz")
    assert not Verifier.load(tmp_path / "model.npz", function).cautions
    with pytest.warns(UserWarning, match="random part"):
        Verifier.load(tmp_path / "model.npz", ORIGINALS["vector"])


def test_a_hand_built_model_with_other_code_has_another_fingerprint(models):
    (ivectors,), scorer = models["frames"].embedders, models["frames"].scorer
    frames = Verifier([replace(ivectors, front_end=frame_function(bands_less_their_means))], scorer)
    vector = Verifier([NetworkEmbedder(vector_function(bands_less_their_means))], scorer)
    assert len({each.fingerprint for each in (frames, vector, models["frames"], models["vector"])}) == 4
