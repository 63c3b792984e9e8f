import numpy as np
import pytest
from numpy.testing import assert_allclose
from plda_reference import draw, equal_error_rate, log_likelihood, random_model

from ivkit.errors import InputError
from ivkit.plda import PLDA, Backend, ConditionDetector

RAW = {"center": False, "whiten": False, "length_norm": False, "shrinkage": 0, "within_shrinkage": 0}


def train(vectors, speakers, channels=None, **settings):
    return Backend(**RAW | settings).fit(vectors, speakers, channels).trained_.plda


def total_likelihood(model, vectors, speakers, channels):
    return sum(log_likelihood(model, vectors[speakers == i], channels[speakers == i]) for i in np.unique(speakers))


def naive_round(model, vectors, speakers, weights, pseudo_count=0, prior=0):
    """EM and minimum divergence in the full space, speaker by speaker, with the Kronecker system built."""
    loading, (dim, rank) = model.loading, model.loading.shape
    precisions, moments, factors = np.linalg.inv(model.covariances), [], []
    for speaker in np.unique(speakers):
        precision, linear = np.eye(rank), np.zeros(rank)
        for vector, row in zip(vectors[speakers == speaker], weights[speakers == speaker], strict=True):
            for weight, mean, within in zip(row, model.means, precisions, strict=True):
                precision += weight * loading.T @ within @ loading
                linear += weight * loading.T @ within @ (vector - mean)
        factors.append(np.linalg.solve(precision, linear))
        moments.append(np.linalg.inv(precision) + np.outer(factors[-1], factors[-1]))
    factors, moments = np.array(factors), np.array(moments)
    parts = []
    for z in weights.T:
        x, y = np.average(vectors, 0, z), np.average(factors[speakers], 0, z)
        second = np.tensordot(z, moments[speakers], 1) - z.sum() * np.outer(y, y)
        weighted = (vectors - x).T * z
        parts.append((x, y, second, weighted @ factors[speakers], weighted @ (vectors - x), z.sum()))
    system = sum(np.kron(part[2], within) for part, within in zip(parts, precisions, strict=True))
    right = sum(within @ part[3] for part, within in zip(parts, precisions, strict=True))
    v = np.linalg.solve(system, right.ravel("F")).reshape((dim, rank), order="F")
    centre = factors.mean(axis=0)
    means = [x - v @ y + v @ centre for x, y, *_ in parts]
    covariances = [
        (s - c @ v.T - v @ c.T + v @ r @ v.T + pseudo_count * prior) / (n + pseudo_count) for _, _, r, c, s, n in parts
    ]
    root = np.linalg.cholesky(moments.mean(axis=0) - np.outer(centre, centre))
    return PLDA(np.array(means), v @ root, np.array(covariances), model.priors)


def assert_same_model(model, other, atol):
    for name in ("means", "between", "covariances"):
        assert_allclose(getattr(model, name), getattr(other, name), rtol=0, atol=atol, err_msg=name)


@pytest.mark.parametrize(("count", "rank"), [(4, None), (4, 2), (20, None), (20, 3)])
def test_training_in_the_speaker_subspace_equals_naive_em(count, rank):
    rng = np.random.default_rng(count)
    vectors, speakers, _ = draw(rng, random_model(rng, 7, 4), [1, *rng.integers(6, 12, count - 1)])
    expected = train(vectors, speakers, rank=rank, iterations=0)
    for _ in range(3):
        expected = naive_round(expected, vectors, speakers, np.ones((len(vectors), 1)))
    assert_same_model(train(vectors, speakers, rank=rank, iterations=3), expected, 1e-9)


def test_multichannel_round_with_soft_labels_equals_naive_em():
    rng = np.random.default_rng(0)
    vectors, speakers, channels = draw(rng, random_model(rng, 4, 2, channels=3), [8] * 20)
    weights = 0.7 * np.eye(3)[channels] + 0.3 * rng.dirichlet(np.ones(3), len(channels))
    plain = train(vectors, speakers, rank=2, iterations=1)
    start = PLDA(plain.means[[0, 0, 0]], plain.loading, plain.covariances[[0, 0, 0]], np.ones(3))
    expected = naive_round(start, vectors, speakers, weights, pseudo_count=1, prior=plain.covariances[0])
    assert_same_model(train(vectors, speakers, weights, rank=2, iterations=1), expected, 1e-6)


@pytest.mark.parametrize("count", [1, 3])
def test_em_objective_never_falls(count):
    rng = np.random.default_rng(1)
    vectors, speakers, channels = draw(rng, random_model(rng, 4, 3, count), rng.integers(1, 9, 40))
    models = [train(vectors, speakers, channels, rank=2, iterations=n) for n in range(6)]
    gains = np.diff([total_likelihood(model, vectors, speakers, channels) for model in models])
    assert gains[0] > 0
    assert (gains > -1e-9).all()


@pytest.mark.parametrize("progressive", [False, True])
def test_multichannel_training_recovers_the_model_and_beats_plain_plda(progressive):
    rng = np.random.default_rng(2)
    truth = random_model(rng, 6, 3, channels=6)
    vectors, speakers, channels = draw(rng, truth, [24] * 1000)
    backend = Backend(**RAW, rank=3, progressive=progressive).fit(vectors, speakers, channels)
    for name in ("means", "between", "covariances"):
        found, true = getattr(backend.trained_.plda, name), getattr(truth, name)
        assert np.linalg.norm(found - true) < 0.1 * np.linalg.norm(true), name

    new, who, where = draw(rng, truth, [2] * 400)
    targets = who[::2, None] == who[1::2]
    plain = equal_error_rate(Backend(**RAW, rank=3).fit(vectors, speakers).score_matrix(new[::2], new[1::2]), targets)
    labelled = backend.score_matrix(new[::2], new[1::2], enroll_channels=where[::2], test_channels=where[1::2])
    assert equal_error_rate(labelled, targets) < 0.9 * plain
    assert equal_error_rate(backend.score_matrix(new[::2], new[1::2]), targets) < plain


def test_one_channel_equals_plain_plda():
    rng = np.random.default_rng(3)
    vectors, speakers, channels = draw(rng, random_model(rng, 5, 3), [10] * 100)
    plain = train(vectors, speakers, rank=3, iterations=50)
    assert_same_model(train(vectors, speakers, channels, rank=3, iterations=50), plain, 1e-12)
    # Two channels that share every vector equally go through the multi-channel code, and must stay at that optimum.
    halves = train(vectors, speakers, np.full((len(vectors), 2), 0.5), rank=3, iterations=50)
    assert_same_model(PLDA.plain(halves.means[1], halves.loading, halves.covariances[1]), plain, 1e-5)


def test_progressive_training_keeps_what_clean_telephone_speech_gave():
    rng = np.random.default_rng(4)
    vectors, speakers, channels = draw(rng, random_model(rng, 4, 2, channels=6), [20] * 30)
    model, clean = train(vectors, speakers, channels, progressive=True), channels == 0
    kept = PLDA.plain(model.means[0], model.loading, model.covariances[0])
    assert_same_model(kept, train(vectors[clean], speakers[clean]), 1e-8)
    with pytest.raises(InputError, match="channel 0"):
        train(vectors, speakers, np.maximum(channels, 1), progressive=True)


@pytest.mark.parametrize("progressive", [False, True])
def test_empty_and_tiny_channels_are_regularised_and_reported(progressive):
    rng = np.random.default_rng(5)
    vectors, speakers, _ = draw(rng, random_model(rng, 20, 5), [10] * 8)
    channels = np.zeros(80, int)
    channels[:2], channels[-1] = 1, 5
    backend = Backend(progressive=progressive).fit(vectors, speakers, channels)
    assert "channel 1 has 2, channel 2 has 0" in " ".join(backend.notes_)
    assert np.isfinite(backend.score_matrix(vectors[:3], vectors[:6], test_channels=np.arange(6))).all()


def test_shrinkage_moves_covariances_towards_a_scaled_identity():
    rng = np.random.default_rng(6)
    vectors, speakers, _ = draw(rng, random_model(rng, 6, 6), [10] * 4)
    plain, shrunk = train(vectors, speakers), train(vectors, speakers, shrinkage=0.3, within_shrinkage=0.6)
    between, within = plain.between, plain.covariances[0]
    assert_allclose(shrunk.between, 0.7 * between + 0.3 * np.trace(between) / 6 * np.eye(6), atol=1e-10)
    assert_allclose(shrunk.covariances[0], 0.4 * within + 0.6 * np.trace(within) / 6 * np.eye(6), atol=1e-10)


def test_condition_detector_finds_channels_and_obeys_known_types():
    rng = np.random.default_rng(7)
    channels = rng.integers(6, size=1200)
    measures = 4 * rng.normal(size=(6, 4))[channels] + rng.normal(size=(1200, 4))
    detector = ConditionDetector.from_state(ConditionDetector().fit(measures[:600], channels[:600]).state())
    assert detector.score(measures[600:], channels[600:]) > 0.9
    probabilities = detector.predict_proba(measures[:3], types=[0, 1, -1])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[0, 3:].sum() == probabilities[1, :3].sum() == 0
    assert_allclose(probabilities[2], detector.predict_proba(measures[:3])[2])


def test_condition_detector_gives_its_priors_when_measures_say_nothing():
    detector = ConditionDetector().fit(np.ones((30, 4)), np.arange(30) % 3)
    assert_allclose(detector.predict_proba(np.ones((1, 4))), [[0.5, 0.25, 0.25]])
    with pytest.raises(InputError, match="no channel of type 1"):
        detector.predict_proba(np.ones((1, 4)), types=[1])
