import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ivkit.errors import InputError
from ivkit.evaluation import (
    Calibration,
    GroupedCalibration,
    IterativeCalibration,
    QualityCalibration,
    cllr,
    elub_bounds,
)


def simulate(seed, count=8000, lowest=0.3):
    """Scores whose true LLR is gap * (score - shift), with the gap and the shift as measures."""
    rng = np.random.default_rng(seed)
    labels, gap, shift = rng.random(count) < 0.3, rng.uniform(lowest, 3, count), rng.normal(0, 0.2, count)
    scores = rng.normal(np.where(labels, gap, -gap) / 2 + shift)
    return scores, labels, np.column_stack([gap, shift]), gap * (scores - shift)


def test_measures_recover_the_true_llrs_on_new_trials():
    calibration = QualityCalibration().fit(*simulate(0)[:3])
    scores, labels, measures, truth = simulate(1)
    llrs = calibration.transform(scores, measures)
    assert cllr(llrs, labels) < cllr(truth, labels) + 0.005 < cllr(calibration.plain_.transform(scores), labels) - 0.02
    np.testing.assert_array_equal(QualityCalibration.from_state(calibration.state()).transform(scores, measures), llrs)


def test_without_a_penalty_it_is_logistic_regression_with_products():
    scores, labels, measures, _ = simulate(0, lowest=1)
    weights = np.random.default_rng(0).uniform(0, 2, len(scores))
    terms = np.column_stack([scores, measures, scores[:, None] * measures])
    balanced = 1e4 * weights * np.where(labels, 0.1 / (weights @ labels), 0.9 / (weights @ ~labels))
    peer = LogisticRegression(alpha=1e-12, solver="newton-cholesky", tol=1e-10).fit(terms, labels, balanced)
    ours = QualityCalibration(0.1, 0).fit(scores, labels, measures, weights).transform(scores, measures)
    np.testing.assert_allclose(ours, peer.decision_function(terms) - np.log(0.1 / 0.9), atol=1e-5)


def test_a_large_penalty_or_a_constant_measure_gives_the_plain_calibration():
    scores, labels, measures, _ = simulate(0, 1000)
    plain = Calibration().fit(scores, labels).transform(scores)
    for penalty, given in ((1e9, measures), (0, np.full(1000, 0.1))):
        llrs = QualityCalibration(penalty=penalty).fit(scores, labels, given).transform(scores, given + 1)
        np.testing.assert_allclose(llrs, plain, atol=1e-5)


def test_units_do_not_matter_and_measures_are_not_extrapolated():
    scores, labels, measures, _ = simulate(0, 1000)
    first = QualityCalibration().fit(scores, labels, measures)
    second = QualityCalibration().fit(50 * scores + 7, labels, 1e3 * measures - 4)
    expected = first.transform(scores, measures)
    np.testing.assert_allclose(second.transform(50 * scores + 7, 1e3 * measures - 4), expected, atol=1e-6)
    assert first.transform([1], [[99, -99]]) == first.transform([1], [[measures[:, 0].max(), measures[:, 1].min()]])


def test_the_slope_stops_at_zero_where_the_scores_turn_around():
    scores, labels, measures, _ = simulate(0, lowest=-1.5)
    calibration = QualityCalibration().fit(scores, labels, measures)
    low, high = (calibration.transform(np.full(len(scores), score), measures) for score in (-2, 2))
    assert (high >= low).all() and (high == low).mean() > 0.2
    assert np.abs(high[high == low]).max() < 1


def test_separated_trials_give_moderate_llrs():
    scores, labels, measures, _ = simulate(0, 60)
    llrs = QualityCalibration(penalty=0).fit(scores + 100 * labels, labels, measures)
    assert np.abs(llrs.transform(scores + 100 * labels, measures)).max() < 6


def test_bad_measures_and_damaged_states_are_named():
    scores, labels, measures, _ = simulate(0, 100)
    calibration = QualityCalibration().fit(scores, labels, measures)
    for wrong, message in ((measures[:, 0], "2 quality"), (measures[1:], "shape"), (measures * np.nan, "not finite")):
        with pytest.raises(InputError, match=message):
            calibration.transform(scores, wrong)
    for key in calibration.state().keys() - {"weights"}:
        with pytest.raises(InputError, match="damaged"):
            QualityCalibration.from_state(calibration.state() | {key: np.ones(7)})


def test_scikit_learn_can_clone_and_chain_calibrations_but_is_not_imported_by_them():
    for kind in (Calibration, GroupedCalibration, IterativeCalibration, QualityCalibration):
        assert clone(kind(prior=0.2)).get_params() == kind().set_params(prior=0.2).get_params()
    scores, labels, _, _ = simulate(0, 100)
    chained = make_pipeline(StandardScaler(), Calibration()).fit(scores[:, None], labels).transform(scores[:, None])
    np.testing.assert_allclose(chained, Calibration().fit(scores, labels).transform(scores), atol=1e-6)
    code = (
        "import sys; from ivkit.evaluation import QualityCalibration as Q; s = [1, 3, 0, 2]; "
        "Q().fit(s, [1, 1, 0, 0], s).transform(s, s); assert not {'sklearn', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("gain", "shift"), [(1, 0), (4, 0), (0.2, 0), (1, 3), (-1, 0)])
def test_elub_bounds_enclose_the_thresholds_at_which_the_llrs_do_no_harm(gain, shift):
    _, labels, _, truth = simulate(0, 500)
    llrs = gain * truth + shift

    def harmful(threshold):
        miss, false_alarm = np.mean([*(llrs[labels] <= threshold), 1]), np.mean([*(llrs[~labels] > threshold), 1])
        return miss + np.exp(threshold) * false_alarm > min(1, np.exp(threshold))

    step = np.log(10) / 100
    low, high = elub_bounds(llrs, labels)
    assert -np.log(labels.sum() + 1) < low <= 0 <= high < np.log((~labels).sum() + 1)
    assert low == high or not any(map(harmful, np.arange(low, high + step / 2, step)))
    assert harmful(low - step) or low <= llrs.min() or harmful(0)
    assert harmful(high + step) or high >= llrs.max() or harmful(0)
