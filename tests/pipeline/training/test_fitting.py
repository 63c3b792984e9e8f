"""The steps that fit a calibration, on trials whose true likelihood ratio is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ivkit.evaluation import cllr
from ivkit.pipeline.model.reference import Reference
from ivkit.pipeline.training import fitting
from ivkit.pipeline.training.fitting import Earlier, fit_calibration
from ivkit.pipeline.training.held_out import CLEAN, DIFFERENT, SHARED, HeldOut

GAP = 3.0
HARMLESS, HARMFUL = 1, 2


def draw(speakers=60, seed=0, *, shift=0.0, count=6000):
    """Scores are normal around 0 for strangers and `GAP` for targets. Strangers who share a tone score high."""
    rng = np.random.default_rng(seed)
    first, labels = rng.integers(speakers, size=count), rng.random(count) < 0.3
    second = np.where(labels, first, (first + 3 * rng.integers(1, speakers // 3, count)) % speakers)
    kinds = rng.choice([CLEAN, SHARED, DIFFERENT], count, p=[0.6, 0.3, 0.1])
    conditions = np.where(kinds == CLEAN, 0, rng.choice([HARMLESS, HARMFUL], count))
    misled = (kinds == SHARED) & (conditions == HARMFUL)
    scores = rng.normal(size=count) + GAP * (labels | misled) + shift
    distance = np.where(kinds == CLEAN, 0, 6.0)
    tone = 20.0 * misled
    side = np.column_stack([np.ones(count), np.full(count, 8.0), np.full(count, -30.0), tone, distance, distance])
    return HeldOut(
        scores, np.zeros((count, 1)), side, side, np.column_stack([first, second]), first % 3, kinds, conditions
    )


def fit(trials, earlier=None):
    return fit_calibration(trials, Reference({}, 20.0), "", earlier=earlier)


@cache
def known_map():
    return fit(draw()).mapping


def clean(trials):
    return trials.take(trials.kinds == CLEAN)


def test_the_fitted_map_gives_the_true_ratio_on_familiar_trials():
    trials = clean(draw(seed=1))
    middle = trials.take(np.abs(trials.scores - GAP / 2) < 1)
    np.testing.assert_allclose(known_map().transform(middle.scored), GAP * (middle.scores - GAP / 2), atol=0.4)


def test_strangers_who_share_a_harmful_condition_get_no_strong_ratio():
    trials = draw(seed=1)
    misled = trials.take((trials.kinds == SHARED) & (trials.conditions == HARMFUL) & ~trials.labels)
    assert np.mean(GAP * (misled.scores - GAP / 2) > np.log(10)) > 0.7
    assert np.mean(known_map().transform(misled.scored) > np.log(10)) < 0.05


def test_each_kind_of_trial_has_its_share_of_each_class():
    trials = draw()
    weights = fitting.balanced(trials)
    for label in (True, False):
        own = trials.labels == label
        np.testing.assert_allclose(np.bincount(trials.kinds[own], weights[own]), fitting.SHARES)


def test_a_condition_without_a_tone_keeps_the_strength_of_its_ratios():
    trials = draw(seed=1)
    harmless = trials.take((trials.kinds == SHARED) & (trials.conditions == HARMLESS))
    assert cllr(known_map().transform(harmless.scored), harmless.labels) < 0.35  # The true ratio gives 0.24.


def test_a_misleading_condition_weighs_more_only_where_the_measures_barely_show_it():
    obvious = draw()
    side = obvious.known * [1, 1, 1, 0, 0.5, 0.5]
    subtle, shared = replace(obvious, known=side, questioned=side), obvious.kinds == SHARED
    weights = fitting.weigh_by_harm(subtle, known_map())
    harmless, harmful = (weights[shared & (subtle.conditions == each)].mean() for each in (HARMLESS, HARMFUL))
    assert harmful > 2 * harmless
    np.testing.assert_allclose(weights[~shared], fitting.balanced(subtle)[~shared])
    np.testing.assert_allclose(fitting.weigh_by_harm(obvious, known_map()), fitting.balanced(obvious))


def test_cross_validation_judges_each_clean_trial_by_a_map_that_heard_none_of_its_speakers():
    trials = draw()

    class Witness:
        def __init__(self, part, weights):
            self.heard = np.unique(part.speakers)

        def transform(self, scored):
            rows = np.isin(trials.scores, scored.scores)
            return np.isin(trials.speakers[rows], self.heard).sum(axis=1)

    heard, labels = fitting.cross_validate(trials, np.ones(len(trials.scores)), Witness)
    assert (len(heard), labels.sum(), heard.max()) == (len(clean(trials).scores), clean(trials).labels.sum(), 0)


@pytest.mark.parametrize(("factor", "expected"), [(2, 0.5), (4, 0.25), (1, 1), (0.5, 1)])
def test_the_scale_undoes_overconfidence_and_never_makes_a_ratio_bolder(factor, expected):
    trials = clean(draw(count=60_000))
    assert fitting.safe_scale(factor * GAP * (trials.scores - GAP / 2), trials.labels) == pytest.approx(
        expected, abs=0.06
    )


def test_no_ratio_exceeds_the_pairs_of_strangers_however_many_trials_they_give():
    trials = clean(draw(speakers=9))
    low, high = fitting.bounds(np.where(trials.labels, 20.0, -20.0), trials.labels, trials)
    assert high == pytest.approx(np.log(1 + 9)) and low < -5  # Three folds of three people.


def test_dealing_the_speakers_again_does_not_widen_the_lower_bound():
    once = clean(draw(count=200))
    often = HeldOut.concat([replace(once, folds=once.folds + 3 * deal) for deal in range(6)])
    lows = [fitting.bounds(np.where(each.labels, 20.0, -20.0), each.labels, each)[0] for each in (once, often)]
    assert lows[1] == pytest.approx(lows[0], abs=0.05)


def test_the_reach_is_what_nearly_all_recordings_lie_within():
    trials = draw()
    trials.known[0] = [1, 0.5, -30, 0, 50, 50]
    assert fitting.reach(trials) == pytest.approx((6, 8), abs=0.01)


def test_scores_that_say_nothing_give_no_calibration():
    trials = draw()
    assert fit(replace(trials, scores=-trials.scores)) is None
    assert fit(trials.take(trials.labels)) is None


def test_a_few_speakers_who_happen_to_be_easy_leave_a_familiar_map_as_it_is():
    few, others = draw(21, seed=2), clean(draw(seed=3))
    few = replace(few, scores=few.scores + 0.5 * few.labels)
    held, followed = (fit(few, Earlier(known_map(), 1.0, familiar)).mapping for familiar in (True, False))
    before, after, moved = (each.transform(others.scored) for each in (known_map(), held, followed))
    assert np.abs(after - before).mean() < 0.1 < 0.5 < np.abs(moved - before).mean()


def test_a_map_follows_speakers_who_show_that_it_is_wrong_even_if_they_sound_familiar():
    others = clean(draw(seed=3, shift=2))
    moved = fit(draw(21, seed=2, shift=2), Earlier(known_map(), 1.0, True)).mapping
    before, after = (cllr(each.transform(others.scored), others.labels) for each in (known_map(), moved))
    assert before > 1 and after < 0.3


def test_a_held_map_keeps_the_scale_that_made_it_safe():
    assert fit(draw(21, seed=2), Earlier(known_map(), 0.8, True)).scale == 0.8


def test_a_calibration_knows_whether_it_met_simulated_conditions():
    assert (fit(draw()).simulated, fit(clean(draw())).simulated) == (True, False)
