import numpy as np
import pytest
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from scipy.stats import norm

from ivkit.errors import InputError
from ivkit.evaluation import (
    OPERATING_POINTS,
    OperatingPoint,
    act_dcf,
    cllr,
    compound_llr,
    eer,
    measure,
    min_cllr,
    min_dcf,
    primary_cost,
)

TARGETS, NONTARGETS = [8, 6, 5, 3, -1], [7, 2, -2, 4.8, 0, -3, -4, -6]
KNOWN = np.isin(np.arange(13), [5, 6, 7])


def trials(targets, nontargets):
    return np.concatenate([targets, nontargets]), np.arange(len(targets) + len(nontargets)) < len(targets)


@pytest.mark.parametrize(
    ("targets", "nontargets", "expected"),
    [
        ([1], [0], (0, 0.725971, 0)),
        ([0], [1], (0.5, 1.447318, 1)),
        ([0, 0], [0, 0], (0.5, 1, 1)),
        ([1, 3], [0, 2], (0.25, 1.147637, 0.5)),
        (TARGETS, NONTARGETS, (0.230769, 1.534624, 0.587056)),
        (np.linspace(-2, 10, 1000), np.linspace(-10, 2, 1000), (0.1665, 0.423567, 0.333805)),
    ],
)
def test_known_answers(targets, nontargets, expected):
    scores, labels = trials(targets, nontargets)
    assert [metric(scores, labels) for metric in (eer, cllr, min_cllr)] == pytest.approx(expected, abs=1e-6)


def test_calibrated_gaussians_give_the_analytic_answers():
    spread = norm.ppf((np.arange(200_000) + 0.5) / 200_000, scale=4)
    metrics = measure(*trials(8 + spread, -8 + spread))
    assert metrics.eer_percent == pytest.approx(2.2750, abs=1e-3)
    assert (metrics.cllr, metrics.min_cllr) == pytest.approx((0.087178, 0.087178), abs=2e-4)
    assert metrics.act_dcf == pytest.approx(metrics.min_dcf, abs=1e-3)


@pytest.mark.parametrize("seed", range(30))
def test_metrics_agree_with_llreval_and_brute_force_with_ties(seed):
    rng = np.random.default_rng(seed)
    targets, nontargets = (rng.normal(mean, 2, rng.integers(1, 300)).round(seed % 3) for mean in (seed % 5, 0))
    scores, labels = trials(targets, nontargets)
    order = rng.permutation(len(scores))
    scores, labels = scores[order], labels[order]
    ours = [metric(scores, labels) for metric in (eer, cllr, min_cllr)]
    assert ours == pytest.approx(tarnon_2_eer_cllr_mincllr(targets, nontargets), abs=1e-5)

    for point in (OperatingPoint(0.01, c_miss=10), OperatingPoint(0.5), OperatingPoint(0.9, c_fa=2)):
        miss, alarm = point.c_miss * point.p_target, point.c_fa * (1 - point.p_target)
        costs = [
            (miss * np.mean(targets < threshold) + alarm * np.mean(nontargets >= threshold)) / min(miss, alarm)
            for threshold in (np.log(alarm / miss), np.inf, *np.unique(scores))
        ]
        assert (act_dcf(scores, labels, point), min_dcf(scores, labels, point)) == pytest.approx((costs[0], min(costs)))


def test_named_operating_points_have_the_published_thresholds():
    published = {"sre08": [2.2925], "sre10": [6.9068], "sre12": [4.5951, 6.9068], "sre16": [4.5951, 5.2933]}
    thresholds = {name: [round(point.threshold, 4) for point in points] for name, points in OPERATING_POINTS.items()}
    assert thresholds == published | {"voxceleb": [4.5951], "voxsrc": [2.9444]}


@pytest.mark.parametrize(
    ("p_known", "each", "expected"),
    [(0, (20.2, 0.8), (0.4, 10.5)), (0.5, (26.8, 167.3), (0.8, 97.05)), (1, (33.4, 333.8), (0.8, 183.6))],
)
def test_primary_cost_known_answers(p_known, each, expected):
    scores, labels = trials(TARGETS, NONTARGETS)
    assert primary_cost(scores, labels, KNOWN, p_known) == pytest.approx(expected)
    assert primary_cost(scores, labels, KNOWN | labels, p_known) == pytest.approx(expected)
    actual = [measure(scores, labels, p_target=p, known=KNOWN, p_known=p_known).act_dcf for p in (0.01, 0.001)]
    assert actual == pytest.approx(each)


def test_an_empty_class_of_nontargets_is_named_only_if_it_has_weight():
    scores, labels = trials(TARGETS, NONTARGETS)
    with pytest.raises(InputError, match=r"no known non-targets.*set p_known to 0"):
        primary_cost(scores, labels, np.zeros(13, bool))
    assert primary_cost(scores, labels, np.zeros(13, bool), 0)[1] == pytest.approx(act_dcf(scores, labels, "sre12"))


@pytest.mark.parametrize(
    ("p_known", "expected"),
    [(0, [5, 2, -1]), (0.5, [4.108316, -1.629534, -4.675048]), (1, [3.644560, -2.309329, -5.355440])],
)
def test_compound_llr_known_answers(p_known, expected):
    assert compound_llr([[5], [2], [-1]], p_known)[:, 0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("scale", [1, 30, 1000])
@pytest.mark.parametrize("models", [2, 7])
def test_compound_llr_keeps_its_precision_when_one_model_dominates(scale, models):
    llrs = np.random.default_rng(0).normal(0, scale, (models, 40))
    llrs[1, :5] = llrs[0, :5]
    others = np.array([np.logaddexp.reduce(np.delete(llrs, model, 0)) for model in range(models)])
    np.testing.assert_allclose(compound_llr(llrs, 1), llrs - others + np.log(models - 1), atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eer([1, 2], [True, True]), "no non-targets"),
        (lambda: eer([1, 2], [0, 0]), "no targets"),
        (lambda: eer([1, np.nan], [True, False]), "not finite.*index 1"),
        (lambda: cllr([1, -np.inf], [True, False]), "not finite"),
        (lambda: eer([1, 2], ["target", "nontarget"]), "True and False"),
        (lambda: eer([1, 2], [1, -1]), "True and False"),
        (lambda: eer([1, 2, 3], [True, False]), "one for each trial"),
        (lambda: min_dcf([1, 2], [True, False], 1.0), "between 0 and 1"),
        (lambda: min_dcf([1, 2], [True, False], "sre99"), "Choose from sre08"),
        (lambda: compound_llr([1, 2]), "models, tests"),
        (lambda: compound_llr([[1], [2]], 2), "p_known is 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
