"""Fitting a calibration to held-out trials, and finding by cross-validation how far it can be trusted."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...evaluation import cllr, eer, elub_bounds
from ...ubm.threads import thread_map
from ..model.calibration import GuardedCalibration, within
from ..model.reference import Reference, Sides
from ..model.score_map import FAMILIAR, ScoreMap
from .held_out import CLEAN, SHARED, HeldOut

SHARES = (0.5, 0.4, 0.1)
"""Of the weight, for each kind of trial."""

SUBTLE = 5.0
"""Within this distance, the measures cannot tell a harmful condition from a harmless one."""

HARMLESS = 0.2
"""A subtle condition weighs this much, plus the cost in bits of its strangers."""

MIN_BOUND = 0.1
"""With a bound nearer to 0, every LLR on that side would be a silent zero."""

SCALES = np.linspace(0.2, 1, 17).tolist()

HOLD, FOLLOW = (100.0, 100.0), (3.0, 0.1)
"""Over the number of speakers: two pairs of penalties for moving an earlier map's measures, and its level."""

CHANCE_GAIN = 0.25
"""Over the root of the number of speakers: the Cllr that following them gains by chance, as they are easy or hard."""

Fit = Callable[[HeldOut, np.ndarray], ScoreMap]
"""From trials and their weights."""


class Validated(NamedTuple):
    """A map; the cross-validated LLRs of the way in which it was fitted, with their labels; and their safe scale."""

    mapping: ScoreMap
    llrs: np.ndarray
    labels: np.ndarray
    scale: float

    def cllr(self) -> float:
        return cllr(self.scale * self.llrs, self.labels)


class Earlier(NamedTuple):
    """The map that a model already has, with its scale, and whether the new speech is `familiar` to it."""

    mapping: ScoreMap
    scale: float
    familiar: bool


def fit_calibration(
    trials: HeldOut, reference: Reference, basis: str, *, adapted: bool = False, earlier: Earlier | None = None
) -> GuardedCalibration | None:
    """None if the trials support no ratio in favour of one of the two answers."""
    clean = trials.take(trials.kinds == CLEAN)
    if not has_both_classes(clean) or eer(clean.scores, clean.labels) >= 0.5:
        return None
    if not (found := from_earlier(trials, earlier) if earlier else afresh(trials)):
        return None
    mapping, llrs, labels, scale = found
    low, high = bounds(scale * llrs, labels, trials)
    if min(-low, high) < MIN_BOUND:
        return None
    validation = within(scale * llrs, low, high).astype(np.float32)
    limits, simulated = ((low, high), reach(trials)), bool((trials.kinds != CLEAN).any())
    return GuardedCalibration(reference, mapping, scale, *limits, validation, labels, basis, adapted, simulated)


def afresh(trials: HeldOut) -> Validated | None:
    """A new map. The more speakers and conditions give target trials, the more the measures may say."""
    targets = trials.take(trials.labels)
    cases = len(np.unique(np.column_stack([targets.speakers[:, 0], targets.conditions]), axis=0))

    def fit(part: HeldOut, weights: np.ndarray) -> ScoreMap:
        return ScoreMap.fit(part.scored, part.labels, part.kinds == CLEAN, weights, 1 / cases)

    return validate(trials, fit)


def from_earlier(trials: HeldOut, earlier: Earlier) -> Validated | None:
    """The earlier map, moved towards the trials.

    On familiar speech it is held nearly as it is, unless following the speakers gains more than chance explains. On
    other speech it always follows: the back end has moved too, and the map must learn what misleads it now.
    """
    speakers = len(np.unique(trials.speakers[trials.labels]))

    def refit(penalties: tuple[float, float], part: HeldOut, weights: np.ndarray) -> ScoreMap:
        measures, level = (each / speakers for each in penalties)
        return earlier.mapping.refit(part.scored, part.labels, part.kinds == CLEAN, weights, measures, level)

    followed = validate(trials, partial(refit, FOLLOW))
    if followed and earlier.familiar and (held := validate(trials, partial(refit, HOLD))):
        held = held._replace(scale=earlier.scale)
        gain = held.cllr() - followed.cllr()
        return followed if gain > CHANCE_GAIN / np.sqrt(speakers) else held
    return followed


def validate(trials: HeldOut, fit: Fit) -> Validated | None:
    """Weigh the trials, fit, and cross-validate; None if too few folds are left to judge with both classes."""
    weights = weigh_by_harm(trials, fit(trials, balanced(trials)))
    llrs, labels = cross_validate(trials, weights, fit)
    if len(np.unique(labels)) < 2:
        return None
    return Validated(fit(trials, weights), llrs, labels, safe_scale(llrs, labels))


def has_both_classes(trials: HeldOut) -> bool:
    return len(np.unique(trials.labels[trials.kinds == CLEAN])) == 2


def balanced(trials: HeldOut, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """`weights`, scaled so that each kind of trial has its share of each class."""
    cells, weights = 2 * trials.kinds + trials.labels, np.broadcast_to(weights, trials.scores.shape)
    return weights / np.bincount(cells, weights)[cells] * np.array(SHARES)[trials.kinds]


def weigh_by_harm(trials: HeldOut, first: ScoreMap) -> np.ndarray:
    """Among the subtle conditions, more weight for those whose strangers mislead a `first` map.

    There the map must lean towards the harmful. Further out that would only make it timid.
    """
    shared, weights = trials.kinds == SHARED, np.ones(len(trials.scores))
    if (subtle := shared & (trials.scored.unusual < SUBTLE)).any():
        costs, strangers = np.logaddexp(0, first.cautiously(trials.scored)) / np.log(2), shared & ~trials.labels
        total, count = np.bincount(trials.conditions, costs * strangers), np.bincount(trials.conditions, strangers)
        harm = (HARMLESS + total / np.maximum(count, 1))[trials.conditions[subtle]]
        weights[subtle] = harm / harm.mean()
    return balanced(trials, weights)


def cross_validate(trials: HeldOut, weights: np.ndarray, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """LLRs and labels of the trials as they were recorded, each from a map that saw none of its fold's speakers."""

    def judge(fold: int) -> tuple[np.ndarray, np.ndarray]:
        rest = ~np.isin(trials.speakers, trials.speakers[trials.folds == fold]).any(axis=1)
        own = trials.take((trials.folds == fold) & (trials.kinds == CLEAN))
        if not len(own.scores) or not has_both_classes(trials.take(rest)):
            return np.empty(0), np.empty(0, bool)
        return fit(trials.take(rest), weights[rest]).transform(own.scored), own.labels

    llrs, labels = zip(*thread_map(judge, np.unique(trials.folds).tolist()), strict=True)
    return np.concatenate(llrs), np.concatenate(labels)


def safe_scale(llrs: np.ndarray, labels: np.ndarray) -> float:
    """The factor, at most 1, that gives cross-validated LLRs their lowest Cllr."""
    signs, weights = np.where(labels, -1, 1), 1 / np.bincount(labels)[labels.astype(int)]
    return min(SCALES, key=lambda scale: np.logaddexp(0, signs * scale * llrs) @ weights)


def bounds(llrs: np.ndarray, labels: np.ndarray, trials: HeldOut) -> tuple[float, float]:
    """The empirical bounds, which repeats must not widen.

    Trials of the same two people are not independent, so no ratio exceeds their pairs. And each deal of the speakers
    scores the same target trials again, so the lower bound counts those once.
    """
    low, high = elub_bounds(llrs, labels)
    pairs = np.unique(np.sort(trials.speakers[~trials.labels], axis=1), axis=0)
    places = np.unique(np.column_stack([trials.speakers[:, 0], trials.folds]), axis=0)
    deals = len(places) / len(np.unique(places[:, 0]))
    return max(low, -float(np.log1p(labels.sum() / deals))), min(high, float(np.log1p(len(pairs))))


def reach(trials: HeldOut) -> tuple[float, float]:
    """The greatest distance and the shortest length that the map has seen enough of."""
    sides = Sides(*np.vstack([trials.known, trials.questioned]).T)
    return max(float(np.quantile(sides.unseen, 0.99)), 2 * FAMILIAR), float(np.quantile(sides.seconds, 0.01)) + 1e-3
