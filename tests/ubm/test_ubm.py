import numpy as np
import pytest
from scipy.special import logsumexp
from ubm_reference import naive_joint, naive_statistics

from ivkit.errors import InputError
from ivkit.ubm import UBM, AdaptedModels
from ivkit.ubm.diagonal import DiagonalMixture
from ivkit.ubm.kernels import CpuFrameKernels
from ivkit.ubm.model import thin

KINDS = ["diagonal", "full"]


def utterances(count=12, frames=400, dim=5, seed=0, offset=0.0):
    rng = np.random.default_rng(seed)
    centres, mixing = np.random.default_rng(9).normal(0, 2, (6, dim)), np.eye(dim) + 0.3 * np.eye(dim, k=1)
    return [
        (centres[rng.integers(6, size=frames)] + rng.normal(size=(frames, dim)) @ mixing + offset).astype(np.float32)
        for _ in range(count)
    ]


@pytest.mark.parametrize("covariance", KINDS)
@pytest.mark.parametrize(("frames", "offset"), [(300, 0), (300, 1000), (40_000, 0)])
def test_statistics_equal_the_naive_float64_ones(covariance, frames, offset, device):
    ubm = UBM(13, covariance=covariance, device=device).fit(utterances(offset=offset))
    tests = utterances(3, frames, seed=1, offset=offset)
    statistics = ubm.statistics(tests)
    for row, test in enumerate(tests):
        counts, sums, log_likelihood = naive_statistics(ubm.mixture_, test.astype(float))
        assert np.linalg.norm(statistics.counts[row] - counts) < 1e-4 * np.linalg.norm(counts)
        assert np.linalg.norm(statistics.sums[row] - sums) < 1e-3 * np.linalg.norm(sums)
        assert statistics.log_likelihoods[row] == pytest.approx(log_likelihood, rel=1e-5)


@pytest.mark.parametrize("covariance", KINDS)
def test_em_objective_never_falls_at_full_size(covariance):
    ubm = UBM(8, covariance=covariance, iterations=10).fit(utterances(30))
    assert np.diff(ubm.objective_[-12:]).min() > -1e-4


def test_training_recovers_a_known_mixture():
    rng = np.random.default_rng(0)
    means, spreads = np.array([[-6.0, 0], [0, 6], [6, 0]]), np.array([[1, 0.5], [0.7, 1], [1.2, 1.2]])
    chosen = rng.choice(3, 30_000, p=[0.2, 0.3, 0.5])
    frames = means[chosen] + spreads[chosen] * rng.normal(size=(30_000, 2))
    mixture = UBM(3, iterations=40, frames_per_component=None).fit([frames]).mixture_
    order = np.argsort(mixture.means[:, 0])
    np.testing.assert_allclose(mixture.means[order], means, atol=0.05)
    np.testing.assert_allclose(mixture.covariances[order], spreads**2, rtol=0.06)
    np.testing.assert_allclose(mixture.weights[order], [0.2, 0.3, 0.5], atol=0.01)


def test_full_covariances_fit_correlated_frames_better():
    diagonal, full = (UBM(6, covariance=kind).fit(utterances()) for kind in KINDS)
    held_out = utterances(seed=2)
    assert full.statistics(held_out).log_likelihoods.sum() > diagonal.statistics(held_out).log_likelihoods.sum()


@pytest.mark.parametrize("covariance", KINDS)
def test_degenerate_frames_leave_no_dead_or_collapsed_component(covariance):
    frames = np.concatenate(utterances())
    frames[:2000], frames[:, 1], frames[-1] = frames[0], 3.0, 500
    ubm = UBM(32, covariance=covariance).fit([frames])
    assert len(ubm.mixture_.weights) == 32
    assert ubm.mixture_.weights.min() > 0.005 / 32
    assert ubm.mixture_.variances[:, 0].min() > 0.009 * frames[:, 0].var()
    assert np.isfinite(ubm.statistics([frames]).sums).all()


def test_statistics_add_as_their_frames_join():
    ubm, (first, second) = UBM(8).fit(utterances()), utterances(2, seed=3)
    joined = ubm.statistics([np.concatenate([first, second])])
    for pooled in (ubm.statistics([first]) + ubm.statistics([second]), ubm.statistics([first, second]).pool()):
        np.testing.assert_allclose(pooled.counts, joined.counts, rtol=1e-4)
        np.testing.assert_allclose(pooled.sums, joined.sums, atol=2e-3)


def test_the_number_of_threads_changes_no_bit():
    one, three = (UBM(16, jobs=jobs).fit(utterances(40, 1000)).state() for jobs in (1, 3))
    assert all(np.array_equal(one[name], three[name]) for name in one)


@pytest.mark.parametrize("components", [3, 7, 37, 64, 200])
def test_shortlist_is_the_best_components_even_among_ties(components):
    rng = np.random.default_rng(components)
    means = rng.normal(size=(components, 2)).round()  # Many components are the same.
    mixture = DiagonalMixture(np.full(components, 1 / components), means, np.ones_like(means))
    frames = rng.normal(size=(70, 2)) * rng.choice([1, 30], (70, 1))
    selection, joint = CpuFrameKernels(mixture).shortlist(frames, 7)[1], naive_joint(mixture, frames)
    chosen, scores = selection.components.reshape(70, -1), selection.weights.reshape(70, -1)
    assert np.diff(np.sort(chosen)).all()
    np.testing.assert_allclose(scores, np.take_along_axis(joint, chosen, 1), rtol=1e-5)
    np.testing.assert_allclose(np.sort(scores), np.sort(joint)[:, -7:], rtol=1e-5)


@pytest.mark.parametrize("dim", [1, 16, 17, 60])
def test_a_shortlist_gives_the_naive_statistics_of_its_own_components(dim, device):
    ubm, test = UBM(40, covariance="full", iterations=1).fit(utterances(dim=dim)), utterances(1, 1100, dim, seed=1)[0]
    statistics = ubm.set_params(device=device).statistics([test])
    counts, sums, _ = naive_statistics(ubm.mixture_, test.astype(float), shortlist=20)
    assert np.linalg.norm(statistics.counts[0] - counts) < 1e-3 * np.linalg.norm(counts)
    assert np.linalg.norm(statistics.sums[0] - sums) < 2e-3 * np.linalg.norm(sums)


@pytest.mark.parametrize("length", [1, 9, 60, 99, 150, 1999, 2099])
def test_thinning_takes_a_fair_share_of_utterances_of_any_length(length):
    clips = np.random.default_rng(length).uniform(1, 2, (min(20_000, 400_000 // length), length, 2))
    taken = sum(len(thin(clip, 100)) for clip in clips)
    assert taken == pytest.approx(len(clips) * length / 100, rel=0.15 if length < 10 else 0.05)


def test_short_utterances_are_not_lost_beside_a_long_one():
    rng = np.random.default_rng(0)
    short, long = rng.normal(10, 1, (2000, 20, 2)), rng.normal(-10, 1, (40_000, 2))
    for frames in ([*short, long], [long, *short[::-1]]):
        mixture = UBM(2, frames_per_component=400, iterations=20).fit(frames).mixture_
        assert mixture.weights[mixture.means[:, 0] > 0].sum() == pytest.approx(0.5, abs=0.05)
    assert UBM(1, frames_per_component=400).fit(list(short)).mixture_.means == pytest.approx(10, abs=0.2)


def test_a_sample_with_no_frame_is_named():
    with pytest.raises(InputError, match="sample of frames is empty"):
        UBM(1, frames_per_component=1).fit([np.ones((1, 2))] * 1000)


@pytest.mark.parametrize("covariance", KINDS)
def test_map_scores_equal_the_naive_likelihood_ratio(covariance):
    ubm = UBM(5, covariance=covariance).fit(utterances())  # No more components than a frame is scored on.
    mixture, enrollments, tests = ubm.mixture_, utterances(2, 80, seed=4, offset=0.3), utterances(3, 60, seed=5)
    scores = AdaptedModels(mixture, ubm.statistics(enrollments), relevance=4).score(tests)
    for row, frames in enumerate(enrollments):
        joint = naive_joint(mixture, frames)
        posteriors = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
        means = (posteriors.T @ frames + 4 * mixture.means) / (posteriors.sum(axis=0)[:, None] + 4)
        expected = [
            (
                logsumexp(naive_joint(mixture, test, means), axis=1) - logsumexp(naive_joint(mixture, test), axis=1)
            ).mean()
            for test in tests
        ]
        np.testing.assert_allclose(scores[row], expected, atol=1e-4)


def test_more_components_than_the_frames_support_is_named_with_a_size_that_fits():
    with pytest.raises(InputError, match="4800 training frames support at most 192"):
        UBM(1024).fit(utterances())


def test_bad_frames_are_named():
    frames = utterances()
    with pytest.raises(InputError, match="re-iterable"):
        UBM(4).fit(iter(frames))
    with pytest.raises(InputError, match=r"Utterance 0 has shape \(10, 3\)"):
        UBM(4).fit(frames).statistics([np.zeros((10, 3))])
    frames[7][3, 0] = np.nan
    with pytest.raises(InputError, match="Utterance 7 has NaN"):
        UBM(4).fit(frames)
