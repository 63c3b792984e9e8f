import numpy as np
import pytest

from ivkit.errors import InputError
from ivkit.evaluation import open_set_probabilities


def test_probabilities_follow_bayes_rule():
    speakers, stranger = open_set_probabilities(np.log([[6.0], [2.0]]))
    np.testing.assert_allclose([*speakers[:, 0], *stranger], [0.6, 0.2, 0.2])
    speakers, stranger = open_set_probabilities([[2000.0, -2000.0], [2000.0, -2000.0]], p_stranger=0)
    np.testing.assert_allclose([*speakers.ravel(), *stranger], [0.5, 0.5, 0.5, 0.5, 0, 0])


@pytest.mark.parametrize(("size", "p_stranger"), [(1, 0.5), (30, 0.5), (200, 0.2)])
def test_true_likelihood_ratios_give_probabilities_that_come_true(size, p_stranger):
    rng, tests = np.random.default_rng(size), 10_000
    llrs = rng.normal(-8, 4, (size, tests))  # The variance is twice the mean's size, as for any Gaussian LLR.
    truth = np.where(rng.random(tests) < p_stranger, -1, rng.integers(size, size=tests))
    llrs[truth[truth >= 0], np.flatnonzero(truth >= 0)] += 16
    speakers, _ = open_set_probabilities(llrs, p_stranger)
    best, right = speakers.max(axis=0), speakers.argmax(axis=0) == truth
    for low, high in [(0, 0.1), (0.1, 0.9), (0.9, 1)]:
        chosen = (low < best) & (best <= high)
        assert right[chosen].mean() == pytest.approx(best[chosen].mean(), abs=0.04)


@pytest.mark.parametrize("p_stranger", [-0.1, 1, float("nan")])
def test_an_impossible_prior_is_refused(p_stranger):
    with pytest.raises(InputError, match="prior of a stranger"):
        open_set_probabilities([[0.0]], p_stranger)
