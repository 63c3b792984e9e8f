import numpy as np
import pytest

from ivkit.plda import TrainedBackend
from ivkit.plda.preprocessing import Preprocessing


def moved(speaker_means, center=True):
    """The new mean of a back end at the origin. The first speaker has more vectors, which must not matter."""
    backend = TrainedBackend(preprocessing=Preprocessing(np.zeros(2), np.eye(2), True), plda=None, center=center)
    speakers = np.r_[0, 0, 0, np.arange(len(speaker_means))]
    return backend.recenter(np.array(speaker_means, float)[speakers], speakers).preprocessing.mean


def test_the_mean_moves_by_the_share_that_chance_does_not_explain():
    # The shift is (2, 0), with a square of 4. The variance of the mean of two speakers is 2 / 2.
    assert moved([[1, 0], [3, 0]]) == pytest.approx([2 * (1 - 1 / 4), 0])
    assert moved([[3, 4], [3, 4]]) == pytest.approx([3, 4])


def test_a_shift_within_chance_or_a_back_end_without_centring_stays():
    assert moved([[-2, 0], [3, 0]]) == pytest.approx([0, 0])
    assert moved([[3, 4], [3, 4]], center=False) == pytest.approx([0, 0])
