from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plda_reference import as_backend, draw, joint_llr, random_model, weighted_llr

from ivkit.errors import InputError
from ivkit.plda import PLDA, tiles

SIGMA, LOADING = np.array([[1, 0.2], [0.2, 0.5]]), np.array([[1], [0.5]])
ENROLL, TEST = np.array([[1, 0.5], [0.8, 0.2], [1.2, 0.9]]), np.array([[0.9, 0.4]])
PLAIN = as_backend(PLDA.plain(np.zeros(2), LOADING, SIGMA))
TWO_CHANNELS = as_backend(PLDA(np.array([[0, 0], [0.5, -0.5]]), LOADING, np.stack([SIGMA, 2 * SIGMA]), np.ones(2) / 2))
VECTOR_RULES = ["multi-session", "ivector-average", "score-average", "max-score", "stats-scaling"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("multi-session", 0.482024623),
        ("ivector-average", 0.344045154),
        ("score-average", 0.335368910),
        ("max-score", 0.376695932),
    ],
)
def test_known_answer_for_each_rule(rule, expected):
    assert_allclose(PLAIN.score_matrix([ENROLL], TEST, rule=rule), [[expected]], atol=1e-9)


def test_known_answers_for_single_vectors():
    scores = PLAIN.score_matrix(ENROLL, TEST, rule="pooled-session")
    assert_allclose(scores[:, 0], [0.341567837, 0.287842962, 0.376695932], atol=1e-9)


def test_known_answers_for_two_channels():
    def llr(vectors, weights, test, channel):
        labels = {"enroll_channels": [weights], "test_channels": [channel]}
        return TWO_CHANNELS.score_matrix([vectors], [test], rule="multi-session", **labels).item()

    channels = [0, 0, 1]
    hard = np.eye(2)[channels]
    assert llr(ENROLL, hard, TEST[0], 1) == pytest.approx(0.277001753, abs=1e-9)
    # The answer for fractional counts (0.25, 0.75) of the test vector: by the chain rule, with it on the enrolled side.
    vectors, weights = np.vstack([TEST, ENROLL]), np.vstack([[0.25, 0.75], hard])
    with_test = sum(llr(vectors[: j + 1], weights[: j + 1], ENROLL[j], channels[j]) for j in range(3))
    without = sum(llr(ENROLL[:j], hard[:j], ENROLL[j], channels[j]) for j in (1, 2))
    assert with_test - without == pytest.approx(0.331747920, abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_every_rule_equals_the_joint_gaussian_ratio_for_mixed_counts(seed):
    rng = np.random.default_rng(seed)
    dim = rng.integers(2, 7)
    model = random_model(rng, dim, rng.integers(1, dim + 1))
    enrollments, tests = [rng.normal(size=(n, dim)) for n in (3, 1, 6, 3)], rng.normal(size=(3, dim))
    naive = {
        "multi-session": lambda own, test: joint_llr(model, own, test),
        "ivector-average": lambda own, test: joint_llr(model, [own.mean(axis=0)], test),
        "score-average": lambda own, test: np.mean([joint_llr(model, [vector], test) for vector in own]),
        "max-score": lambda own, test: max(joint_llr(model, [vector], test) for vector in own),
        "stats-scaling": lambda own, test: joint_llr(model, [own.mean(axis=0)] * 2, test),
    }
    for rule, llr in naive.items():
        expected = [[llr(own, test) for test in tests] for own in enrollments]
        assert_allclose(as_backend(model).score_matrix(enrollments, tests, rule=rule), expected, rtol=0, atol=1e-8)


def test_stats_scaling_gives_each_channel_type_two_vectors_in_plain_plda():
    scores = PLAIN.score_matrix([ENROLL], TEST, rule="stats-scaling", enroll_channels=[[0, 4, 2]])
    balanced = [ENROLL[[0, 2]].mean(axis=0)] * 2 + [ENROLL[1]] * 2
    assert scores.item() == pytest.approx(joint_llr(PLAIN.plda, balanced, TEST[0]), abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_multichannel_score_equals_the_joint_gaussian_ratio_for_hard_soft_and_absent_test_labels(seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng, 4, 1 + seed, channels=3)
    channels = [[0, 2, 2], [1], [2, 0, 2]]
    enrollments, tests = [rng.normal(size=(len(own), 4)) for own in channels], rng.normal(size=(3, 4))
    soft = np.array([[0.2, 0.3, 0.5], [0, 1, 0], [0.9, 0, 0.1]])
    for labels, weights in (([2, 0, 0], np.eye(3)[[2, 0, 0]]), (soft, soft), (None, [model.priors] * 3)):
        expected = [
            [joint_llr(model, own, test, kinds, row) for test, row in zip(tests, weights, strict=True)]
            for own, kinds in zip(enrollments, channels, strict=True)
        ]
        scores = as_backend(model).score_matrix(
            enrollments, tests, rule="multi-session", enroll_channels=channels, test_channels=labels
        )
        assert_allclose(scores, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("rule", VECTOR_RULES)
def test_multichannel_rules_with_soft_enrolment_labels(rule):
    rng = np.random.default_rng(0)
    model, own, test = random_model(rng, 5, 3, channels=6), rng.normal(size=(4, 5)), rng.normal(size=5)
    weights = np.zeros((4, 6))
    weights[:3, :3], weights[3, 3:] = rng.dirichlet(np.ones(3), 3), rng.dirichlet(np.ones(3))
    singles = [weighted_llr(model, own[[j]], weights[[j]], test, 4) for j in range(4)]
    expected = {
        "multi-session": weighted_llr(model, own, weights, test, 4),
        "ivector-average": weighted_llr(model, own, weights / 4, test, 4),
        "stats-scaling": weighted_llr(model, own, weights * np.array([[2 / 3], [2 / 3], [2 / 3], [2]]), test, 4),
        "score-average": np.mean(singles),
        "max-score": max(singles),
    }
    scores = as_backend(model).score_matrix([own], [test], rule=rule, enroll_channels=[weights], test_channels=[4])
    assert scores.item() == pytest.approx(expected[rule], abs=1e-8)


def test_cosine_scores():
    unit = ENROLL / np.linalg.norm(ENROLL, axis=1, keepdims=True)
    test, mean = TEST[0] / np.linalg.norm(TEST), ENROLL.mean(axis=0)
    expected = {
        "ivector-average": mean @ test / np.linalg.norm(mean),
        "score-average": np.mean(unit @ test),
        "max-score": np.max(unit @ test),
    }
    for rule, value in expected.items():
        assert as_backend(None, 2).score_matrix([ENROLL], TEST, rule=rule).item() == pytest.approx(value)
    assert as_backend(None, 2).score_matrix([[0, 0]], TEST).item() == 0


def test_renormalising_restores_the_length_of_the_average():
    unit = ENROLL / np.linalg.norm(ENROLL, axis=1, keepdims=True)
    expected = PLAIN.score_matrix([unit.sum(axis=0) / np.linalg.norm(unit.sum(axis=0))], TEST)
    assert_allclose(replace(PLAIN, renormalize=True).score_matrix([unit], TEST), expected)


@pytest.mark.parametrize("top", [0, 5])
@pytest.mark.parametrize("rule", ["multi-session", "max-score"])
def test_s_norm_equals_its_definition(top, rule):
    rng = np.random.default_rng(0)
    raw = as_backend(random_model(rng, 4, 3))
    enrollments, tests, cohort = [rng.normal(size=(n, 4)) for n in (2, 1, 3)], *rng.normal(size=(2, 30, 4))
    scores = raw.score_matrix(enrollments, tests, rule=rule)
    by_model = np.sort(raw.score_matrix(enrollments, cohort, rule=rule), axis=1)[:, -top:]
    by_test = np.sort(raw.score_matrix(cohort, tests), axis=0)[-top:]
    expected = (scores - by_model.mean(axis=1)[:, None]) / by_model.std(axis=1)[:, None] / 2
    expected += (scores - by_test.mean(axis=0)) / by_test.std(axis=0) / 2
    assert_allclose(replace(raw, cohort=cohort, cohort_top=top).score_matrix(enrollments, tests, rule=rule), expected)


@pytest.mark.parametrize("rule", VECTOR_RULES)
@pytest.mark.parametrize(("channels", "normalized"), [(1, False), (1, True), (2, True)])
def test_dense_and_sparse_lists_in_small_tiles_equal_the_matrix(monkeypatch, rule, channels, normalized):
    rng = np.random.default_rng(1)
    model = random_model(rng, 4, 3, channels)
    backend = as_backend(model, cohort=draw(rng, model, [1] * 9)[0] if normalized else None)
    enrollments, tests = [rng.normal(size=(n, 4)) for n in rng.integers(1, 5, 12)], rng.normal(size=(25, 4))
    matrix = backend.score_matrix(enrollments, tests, rule=rule)
    for name, value in {"TILE_SCORES": 64, "DENSE_HEIGHT": 8, "SPARSE_HEIGHT": 4}.items():
        monkeypatch.setattr(tiles, name, value)
    assert_allclose(backend.score_matrix(enrollments, tests, rule=rule), matrix, atol=1e-10)
    for trials in (10, 400):
        rows, columns = rng.integers(12, size=trials), rng.integers(25, size=trials)
        scores = backend.score_pairs(enrollments, tests, rows, columns, rule=rule)
        assert_allclose(scores, matrix[rows, columns], atol=1e-10)


def test_nothing_to_score_gives_empty_results():
    assert PLAIN.score_matrix([], TEST).shape == (0, 1)
    assert PLAIN.score_matrix([ENROLL], np.empty((0, 2))).shape == (1, 0)
    assert PLAIN.score_pairs([ENROLL], TEST, [], []).shape == (0,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PLAIN.score_matrix([ENROLL], TEST, rule="pooled-session"), "Baum-Welch"),
        (lambda: PLAIN.score_matrix([ENROLL], TEST, rule="mean"), "Choose one of multi-session"),
        (lambda: PLAIN.score_matrix([ENROLL], [[1, 2, 3]]), "3 dimensions, but the model was trained on 2"),
        (lambda: PLAIN.score_matrix([ENROLL, [[1, np.nan]]], TEST), "row 0 of the enrolment vectors of model 1"),
        (lambda: PLAIN.score_matrix([ENROLL, ENROLL[:0]], TEST), "model 1 has no enrolment"),
        (lambda: PLAIN.score_pairs([ENROLL], TEST, [-1], [0]), "model_index"),
        (lambda: PLAIN.score_pairs([ENROLL], TEST, [0, 0], [0]), "2 entries"),
        (lambda: TWO_CHANNELS.score_matrix([ENROLL], TEST, test_channels=[4]), "channel 4.*channels 0 to 1"),
        (lambda: TWO_CHANNELS.score_matrix([ENROLL], TEST, test_channels=[[0.2, 0.2]]), "sum to 1"),
        (lambda: TWO_CHANNELS.score_matrix([ENROLL], TEST, enroll_channels=[[0, 1]]), "2 channel labels for 3"),
    ],
)
def test_bad_scoring_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
