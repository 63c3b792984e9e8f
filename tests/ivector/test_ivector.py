import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import Pipeline
from ubm_reference import naive_statistics

from ivkit.errors import InputError
from ivkit.features import FrontEnd, read_audio
from ivkit.ivector import IVectorExtractor
from ivkit.plda import Backend
from ivkit.ubm import UBM, Statistics, run_em


def drawn(utterances=300, components=12, frame_dim=6, dim=5, frames=200, seed=0):
    """Statistics from a known total-variability model, and its loadings."""
    rng = np.random.default_rng(seed)
    loadings = np.random.default_rng(7).normal(0, 0.2, (components, frame_dim, dim))
    counts = frames * rng.dirichlet(np.ones(components), utterances)
    means = np.einsum("cfr,ur->ucf", loadings, rng.normal(size=(utterances, dim)))
    sums = counts[..., None] * means + np.sqrt(counts)[..., None] * rng.normal(size=means.shape)
    return Statistics(counts.astype(np.float32), sums.astype(np.float32), np.zeros(utterances)), loadings


def naive_posterior(loadings, counts, sums):
    loadings = loadings.astype(float)
    rows = loadings.reshape(-1, loadings.shape[2])
    covariance = np.linalg.inv(np.eye(rows.shape[1]) + (rows.T * counts.repeat(loadings.shape[1])) @ rows)
    return covariance @ rows.T @ sums.ravel(), covariance


def relative_error(ours, exact):
    return np.linalg.norm(ours - exact) / np.linalg.norm(exact)


@pytest.fixture(scope="module")
def speech(voices):
    paths = sorted(voices.rglob("*.wav"))
    frames = [FrontEnd(detector="energy").extract(read_audio(path, sample_rate=8000)) for path in paths]
    return frames, np.array([path.parts[-3] for path in paths]), UBM(32).fit(frames)


@pytest.mark.parametrize("dim", [1, 6, 7, 131])
@pytest.mark.parametrize("frames", [0.5, 200, 2e6])
def test_ivectors_equal_the_naive_float64_ones(dim, frames, device):
    extractor = IVectorExtractor(dim=dim, device=device).fit(drawn(components=70)[0])
    tests = drawn(4, components=70, frames=frames, seed=1)[0]
    for vector, counts, sums in zip(extractor.transform(tests), tests.counts, tests.sums, strict=True):
        assert relative_error(vector, naive_posterior(extractor.loadings_, counts, sums)[0]) < 1e-3


@pytest.mark.parametrize("joined", [1, 180])
def test_ivectors_from_speech_frames_equal_the_naive_float64_ones(speech, joined):
    frames, _, ubm = speech
    extractor, test = IVectorExtractor(ubm, dim=20).fit(frames), np.concatenate(frames[:joined])
    counts, sums, _ = naive_statistics(ubm.mixture_, test.astype(float))
    assert relative_error(extractor.transform([test])[0], naive_posterior(extractor.loadings_, counts, sums)[0]) < 1e-3


@pytest.mark.parametrize("dim", [5, 16, 24, 33])
def test_an_exact_iteration_equals_the_naive_one_up_to_a_rotation(dim, device):
    statistics, _ = drawn(600)
    extractor = IVectorExtractor(dim=dim, iterations=1, device=device).start(12, 6)
    pairs = zip(statistics.counts, statistics.sums, strict=True)
    vectors, covariances = map(
        np.array, zip(*(naive_posterior(extractor.loadings_, *pair) for pair in pairs), strict=True)
    )
    moments = covariances + vectors[:, :, None] * vectors[:, None]
    expected = np.einsum("ucf,ur->cfr", statistics.sums, vectors) @ np.linalg.inv(
        np.einsum("uc,urs->crs", statistics.counts, moments)
    )
    expected = (expected @ np.linalg.cholesky(moments.mean(axis=0))).reshape(-1, dim)
    linear = np.einsum("ucf,cfr->ur", statistics.sums, extractor.loadings_)
    objective = ((vectors * linear).sum(axis=1) + np.linalg.slogdet(covariances)[1]).mean() / 2
    run_em(extractor, [statistics[:250], statistics[250:]])
    assert extractor.objective_ == pytest.approx([objective], rel=1e-5)
    ours = extractor.loadings_.reshape(-1, dim)
    assert relative_error(ours @ ours.T, expected @ expected.T) < 1e-4


def test_em_objective_never_falls():
    objective = IVectorExtractor(dim=4, iterations=10, exact_iterations=10).fit(drawn()[0]).objective_
    assert np.diff(objective).min() > -1e-3
    assert objective[-1] > objective[0] + 10


@pytest.mark.parametrize("exact_iterations", [0, 1, 5])
def test_training_recovers_the_subspace(exact_iterations):
    statistics, loadings = drawn(2000)
    learned = IVectorExtractor(dim=5, exact_iterations=exact_iterations).fit(statistics).loadings_
    assert subspace_angles(learned.reshape(-1, 5), loadings.reshape(-1, 5)).max() < 0.1
    assert np.linalg.norm(learned) == pytest.approx(np.linalg.norm(loadings), rel=0.25)


def test_pooled_sessions_give_the_ivector_of_the_concatenated_frames(speech):
    frames, _, ubm = speech
    extractor = IVectorExtractor(ubm, dim=20).fit(frames)
    pooled = extractor.transform(ubm.statistics(frames[:4]).pool())
    assert relative_error(pooled, extractor.transform([np.concatenate(frames[:4])])) < 1e-4


def test_the_number_of_threads_changes_no_bit():
    statistics = drawn(600, components=70)[0]
    one, three = (IVectorExtractor(dim=130, jobs=jobs).fit_transform(statistics) for jobs in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_few_utterances_and_an_unused_component_give_finite_vectors():
    statistics = drawn(8)[0]
    statistics.counts[:, 3], statistics.sums[:, 3] = 0, 0
    assert np.isfinite(IVectorExtractor(dim=20).fit(statistics).transform(drawn(seed=1)[0])).all()


def test_extractor_and_back_end_cross_validate_in_a_pipeline(speech):
    frames, speakers, ubm = speech
    pipeline = Pipeline([("ivectors", IVectorExtractor(ubm, dim=20)), ("backend", Backend(shrinkage=0.3))])
    folds = {"groups": speakers, "cv": GroupKFold(2), "error_score": "raise"}
    from_statistics = cross_val_score(clone(pipeline), ubm.statistics(frames), speakers, **folds)
    assert from_statistics.min() > 0.6
    np.testing.assert_allclose(cross_val_score(pipeline, frames, speakers, **folds), from_statistics, atol=0.01)


def test_a_grid_over_the_ubm_trains_copies_and_leaves_the_users_alone(speech):
    frames, speakers, ubm = speech
    mixture = ubm.mixture_
    pipeline = Pipeline([("ivectors", IVectorExtractor(ubm, dim=20)), ("backend", Backend(shrinkage=0.3))])
    search = GridSearchCV(pipeline, {"ivectors__ubm__components": [1, 8]}, cv=GroupKFold(2), error_score="raise")
    search.fit(frames, speakers, groups=speakers)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert len(search.best_estimator_[0].ubm_.mixture_.weights) == search.best_params_["ivectors__ubm__components"]
    assert ubm.components == 32 and ubm.mixture_ is mixture and pipeline[0].ubm is ubm
    with pytest.raises(InputError, match="Give lists of frames"):
        search.fit(ubm.statistics(frames), speakers, groups=speakers)


def test_ubm_and_extractor_are_steps_of_a_pipeline(speech):
    pipeline = clone(Pipeline([("ubm", UBM(4)), ("ivectors", IVectorExtractor(dim=3))])).set_params(ubm__components=2)
    assert pipeline.fit(speech[0][:9]).transform(speech[0][:2]).shape == (2, 3)
    assert "UBM(components=2)" in repr(pipeline) and "UBM" in pipeline._repr_html_()


@pytest.mark.parametrize("fault", [np.nan, -1e6])
def test_impossible_statistics_are_named(fault, device):
    statistics = drawn(20)[0]
    extractor = IVectorExtractor(dim=3, device=device).fit(statistics)
    statistics.counts[4] = fault
    with pytest.raises(InputError, match="negative counts or are not finite"):
        extractor.transform(statistics)


def test_impossible_sizes_are_named():
    with pytest.raises(InputError, match="from 1 to 72"):
        IVectorExtractor(dim=100).fit(drawn()[0])
    with pytest.raises(InputError, match=r"\(13, 6\), but the extractor was trained on \(12, 6\)"):
        IVectorExtractor(dim=3).fit(drawn()[0]).transform(drawn(components=13)[0])
