"""Paired comparisons of systems."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ..errors import InputError
from .checks import as_trials, check_p_known
from .points import Points, as_points
from .resampling import DRAWS, MIN_SPEAKERS, Interval, SpeakerDraws, percentile_interval
from .table import METRICS, Tally
from .trials import ScoredTrials

# A key of METRICS.
Metric = str


def paired_difference(
    first: Sequence[ScoredTrials],
    second: Sequence[ScoredTrials],
    metric: Metric = "eer",
    *,
    p_target: Points = 0.01,
    p_known: float | None = None,
    draws: int = DRAWS,
    seed: int = 0,
) -> Interval:
    """The mean of a metric over the sets in `first`, minus its mean over those in `second`, with a 95 % interval.

    `metric` is "eer" (a fraction), "min_dcf", "act_dcf", "cllr" or "min_cllr". The costs are taken at `p_target`.
    With `p_known` they weigh known and unknown non-targets as `primary_cost` does, in each set that has both kinds.

    Every set is weighted by the same draws of speakers, so what is only a hard or easy speaker cancels. The sets may
    hold different trials. With fewer than three speakers the interval is unbounded.
    """
    if metric not in METRICS:
        raise InputError(f"the metric is {metric!r}, but must be one of {', '.join(map(repr, METRICS))}.")
    return _differences(first, second, [metric], p_target, p_known, draws, seed)[metric]


def paired_differences(
    first: Sequence[ScoredTrials],
    second: Sequence[ScoredTrials],
    *,
    p_target: Points = 0.01,
    p_known: float | None = None,
    draws: int = DRAWS,
    seed: int = 0,
) -> dict[str, Interval]:
    """`paired_difference` for every metric at once, which is quicker than one by one."""
    return _differences(first, second, list(METRICS), p_target, p_known, draws, seed)


def _differences(
    first: Sequence[ScoredTrials],
    second: Sequence[ScoredTrials],
    metrics: list[Metric],
    p_target: Points,
    p_known: float | None,
    draws: int,
    seed: int,
) -> dict[str, Interval]:
    if not (first and second):
        raise InputError(f"a comparison needs trials on both sides, but has {len(first)} and {len(second)} sets.")
    # A lazy sequence may build each large set as it is asked for, so only one is held at a time.
    resampled = SpeakerDraws(((cell.model_speakers, cell.test_speakers) for cell in chain(first, second)), draws, seed)
    enough = resampled.speakers >= MIN_SPEAKERS

    def rows(cell: ScoredTrials) -> np.ndarray:
        """For each metric, the exact value and then the rows of the draws."""
        exact = _tally(cell, p_target, p_known)
        drawn = [replace(exact, draws=(resampled, (cell.model_speakers, cell.test_speakers)))] if enough else []
        return np.hstack([[METRICS[metric].compute(tally) for metric in metrics] for tally in (exact, *drawn)])

    difference = np.mean(list(map(rows, first)), axis=0) - np.mean(list(map(rows, second)), axis=0)
    return {
        metric: percentile_interval(float(row[0]), row[1:]) if enough else Interval(float(row[0]), -math.inf, math.inf)
        for metric, row in zip(metrics, difference, strict=True)
    }


def _tally(cell: ScoredTrials, point: Points, p_known: float | None) -> Tally:
    scores, labels = as_trials(cell.scores, cell.labels)
    if p_known is None or (known := cell.known_among_unknown()) is None:
        return Tally(scores, labels, as_points(point))
    check_p_known(p_known)
    return Tally(scores, labels, as_points(point), known, p_known)
