import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

from ivkit.evaluation import eer, find_thresholds, min_dcf


@pytest.mark.parametrize("seed", range(24))
def test_raw_eer_is_the_challenges_and_the_thresholds_give_their_figures(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(rng.integers(12, 400)) < 10 + seed % 2
    scores = rng.normal(seed % 4 * labels).round(seed % 3 * 3)
    found = find_thresholds(scores, labels, 0.2)
    false_alarms, hits, _ = roc_curve(labels, scores)
    assert found.raw_eer == pytest.approx(brentq(lambda x: 1 - x - np.interp(x, false_alarms, hits), 0, 1), abs=1e-9)
    assert found.raw_eer >= eer(scores, labels) - 1e-12

    def rates(threshold):
        return np.mean(scores[labels] < threshold), np.mean(scores[~labels] >= threshold)

    assert np.dot(rates(found.min_dcf[0]), [1, 4]) == pytest.approx(min_dcf(scores, labels, 0.2))
    assert np.ptp(rates(found.eer)) == pytest.approx(min(np.ptp(rates(score)) for score in [*scores, np.inf]))


def test_tied_and_separated_scores():
    assert find_thresholds([1, 1], [True, False]) == (0.5, 1, (np.inf,))
    assert find_thresholds([3, 1], [True, False]) == (0, 2, (2,))
