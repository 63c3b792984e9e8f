import numpy as np
import pytest

from ivkit.errors import InputError
from ivkit.evaluation.familiarity import Familiarity


def draw(seed, count, seconds):
    """Correlated measures whose variance is 1 + 4 / seconds times that of a very long recording."""
    mixing = np.eye(8) + 0.3 * np.random.default_rng(0).normal(size=(8, 8))
    return 5 + np.random.default_rng(seed).normal(size=(count, 8)) @ mixing * np.sqrt(1 + 4 / seconds)[:, None]


@pytest.fixture(scope="module")
def usual():
    seconds = np.geomspace(1, 30, 4000)
    return Familiarity.fit(draw(1, 4000, seconds), seconds)


@pytest.mark.parametrize("length", [1.0, 30.0])
def test_new_recordings_like_the_reference_have_standard_distances_at_any_length(usual, length):
    seconds = np.full(2000, length)
    distances = usual.distances(draw(2, 2000, seconds), seconds)
    assert distances.mean() == pytest.approx(0, abs=0.25)
    assert distances.std() == pytest.approx(1, abs=0.25)
    assert usual.distances(draw(2, 2000, seconds) + 25, seconds).min() > 4


def test_distances_follow_the_formula():
    known = Familiarity(np.array([1.0, 0]), np.diag([0.5, 2]), np.array([1.0, 4, 0.5]))
    assert known.distances(np.array([[5.0, 1]]), np.array([2.0])) == pytest.approx(np.log((4 + 1) / 3) / 0.5)


def test_few_recordings_and_constant_measures_give_finite_distances():
    values, seconds = np.column_stack([draw(3, 4, np.ones(4)), np.ones(4)]), np.ones(4)
    for reference in (values, np.ones((4, 9))):
        assert np.isfinite(Familiarity.fit(reference, seconds).distances(values + 1, seconds)).all()


def test_a_damaged_state_is_refused(usual):
    np.testing.assert_array_equal(Familiarity.from_state(usual.state()).whitener, usual.whitener)
    with pytest.raises(InputError, match="damaged"):
        Familiarity.from_state(usual.state() | {"usual": np.zeros(3)})
