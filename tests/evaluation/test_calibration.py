import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from ivkit.errors import InputError
from ivkit.evaluation import Calibration, GroupedCalibration, IterativeCalibration, cllr, eer

SCORES, LABELS = np.array([8, 6, 5, 3, -1, 7, 2, -2, 4.8, 0, -3, -4, -6]), np.arange(13) < 5


def true_llrs(seed, count=20_000):
    rng = np.random.default_rng(seed)
    labels = rng.random(count) < 0.3
    return rng.normal(np.where(labels, 2, -2), 2), labels


@pytest.mark.parametrize(("prior", "expected"), [(0.5, (0.289073, -0.619727)), (0.0055, (0.263373, -0.570164))])
def test_known_answers(prior, expected):
    calibration = Calibration(prior).fit(SCORES, LABELS)
    assert (*calibration.weights_, calibration.offset_) == pytest.approx(expected, abs=2e-6)


def test_fusion_equals_weighted_logistic_regression():
    llrs, labels = true_llrs(0, 3000)
    scores = llrs[:, None] * [1, 0.1, 5] + np.random.default_rng(1).normal(3, 2, (len(llrs), 3))
    weights = len(labels) * np.where(labels, 0.1 / labels.sum(), 0.9 / (~labels).sum())
    peer = LogisticRegression(alpha=1e-12, solver="newton-cholesky", tol=1e-10).fit(scores, labels, weights)
    ours = Calibration(0.1).fit(scores, labels).transform(scores)
    np.testing.assert_allclose(ours, peer.decision_function(scores) - np.log(0.1 / 0.9), atol=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 1), (1e6, -1e9), (-1, 0)])
def test_the_scale_of_the_scores_does_not_matter(scale, shift):
    expected = Calibration().fit(SCORES, LABELS).transform(SCORES)
    moved = scale * SCORES + shift
    np.testing.assert_allclose(Calibration().fit(moved, LABELS).transform(moved), expected, atol=1e-6)


def test_a_wild_score_on_the_right_side_changes_little():
    llrs, labels = true_llrs(0, 2000)
    expected = Calibration().fit(llrs, labels).weights_
    assert Calibration().fit([*llrs, -1e9], [*labels, False]).weights_ == pytest.approx(expected, rel=0.01)


def test_constant_and_duplicated_systems_add_nothing():
    scores = np.column_stack([SCORES, SCORES, np.full(13, 0.1)])
    expected = Calibration().fit(SCORES, LABELS).transform(SCORES)
    np.testing.assert_allclose(Calibration().fit(scores, LABELS).transform(scores), expected, atol=1e-6)


@pytest.mark.parametrize("prior", [0.5, 0.0055])
def test_separated_scores_give_moderate_llrs_and_tied_scores_give_zero(prior):
    scores = np.where(LABELS, 100, 0) + SCORES
    calibration = Calibration(prior).fit(scores, LABELS)
    llrs = calibration.transform(scores)
    assert calibration.separable_ and eer(llrs, LABELS) == 0
    assert ((llrs > 0) == LABELS).all() and np.abs(llrs).max() < 5
    assert Calibration(prior).fit(np.full(13, 3.0), LABELS).transform([3.0]) == pytest.approx(0, abs=1e-9)


def test_small_and_unseen_cells_use_their_parents_function():
    llrs, labels = true_llrs(0)
    index = np.arange(len(llrs))
    groups = np.column_stack([np.where(index % 2, "mic", "tel"), np.where(index < 200, "noisy", "clean")])
    scores = np.where(index % 2, 3 * llrs + 4, llrs)
    grouped = GroupedCalibration().fit(scores, labels, groups)
    assert set(grouped.cells_) == {(), ("mic",), ("tel",), ("mic", "clean"), ("tel", "clean")}
    assert cllr(grouped.transform(scores, groups), labels) == pytest.approx(cllr(llrs, labels), abs=0.002)
    expected = [Calibration().fit(scores[rows], labels[rows]).transform([1.0])[0] for rows in (index % 2 == 1, index)]
    assert grouped.transform([1.0, 1.0], [["mic", "noisy"], ["radio", "clean"]]) == pytest.approx(expected)


def test_iterative_calibration_undoes_channel_and_duration_on_new_trials():
    def distorted(seed):
        llrs, labels = true_llrs(seed)
        channels, durations = np.random.default_rng(seed + 10).integers(3, size=(2, len(llrs)))
        return (llrs * (1 + durations) - 2 * durations) * 0.5**channels + 3 * channels, labels, channels, durations

    iterative = IterativeCalibration().fit(*distorted(0))
    scores, labels, channels, durations = distorted(1)
    llrs = iterative.transform(scores, channels, durations)
    assert cllr(llrs, labels) == pytest.approx(cllr(*true_llrs(1)), abs=0.005)
    restored = IterativeCalibration.from_state(iterative.state())
    np.testing.assert_array_equal(restored.transform(scores, channels, durations), llrs)


@pytest.mark.parametrize("damage", [None, np.array(np.nan), np.array(["x"]), np.zeros((2, 2, 2)), np.array([])])
def test_a_damaged_state_is_named(damage):
    groups = np.arange(13) % 2
    for model in (
        Calibration().fit(SCORES, LABELS),
        GroupedCalibration(min_targets=1).fit(SCORES, LABELS, groups),
        IterativeCalibration(rounds=1).fit(SCORES, LABELS, groups, groups),
    ):
        for key in model.state():
            with pytest.raises(InputError, match="damaged"):
                type(model).from_state(model.state() | {key: damage})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Calibration(0).fit(SCORES, LABELS), "between 0 and 1"),
        (lambda: Calibration().fit(SCORES, np.ones(13, bool)), "no non-targets"),
        (lambda: Calibration().fit(SCORES, LABELS).transform(np.ones((4, 2))), "trained on 1 system"),
        (lambda: GroupedCalibration().fit(SCORES, LABELS, SCORES), "class labels"),
        (lambda: GroupedCalibration().fit(SCORES, LABELS, LABELS).transform([1], [[0, 0]]), "1 kind"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
