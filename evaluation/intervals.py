"""95 % intervals, and paired comparisons of systems."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..errors import InputError
from .checks import as_trials
from .resampling import DRAWS, MIN_SPEAKERS, SpeakerDraws
from .trials import ScoredTrials

Metric = Literal["eer", "cllr"]


class Interval(NamedTuple):
    """An estimate and the ends of its 95 % interval."""

    estimate: float
    low: float
    high: float


def percentile_interval(estimate: float, rows: np.ndarray) -> Interval:
    """The interval from a metric's rows under `SpeakerDraws`; unbounded if most draws were of no use (NaN).

    The rows come from coarse bins, so their changes from the first row are applied to the exact `estimate`.
    """
    changes = rows[1:][~np.isnan(rows[1:])] - rows[0]
    if 2 * len(changes) < len(rows) - 1:
        return Interval(estimate, -math.inf, math.inf)
    low, high = np.quantile(changes, [0.025, 0.975]).tolist()
    return Interval(estimate, estimate + min(low, 0), estimate + max(high, 0))


def spread(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Put the `values` of the usable rows back in their places, with NaN between."""
    rows = np.full(len(usable), np.nan)
    rows[usable] = values
    return rows


def paired_difference(
    first: Sequence[ScoredTrials],
    second: Sequence[ScoredTrials],
    metric: Metric = "eer",
    *,
    draws: int = DRAWS,
    seed: int = 0,
) -> Interval:
    """The mean of a metric over the sets in `first`, minus its mean over those in `second`. EER is a fraction.

    Every set is weighted by the same draws of speakers, so what is only a hard or easy speaker cancels. The sets may
    hold different trials. With fewer than three speakers the interval is unbounded.
    """
    if metric not in ("eer", "cllr"):
        raise InputError(f"the metric is {metric!r}, but must be 'eer' or 'cllr'.")
    if not (first and second):
        raise InputError(f"a comparison needs trials on both sides, but has {len(first)} and {len(second)} sets.")
    cells = [*first, *second]

    def difference(values: np.ndarray) -> np.ndarray:
        return values[: len(first)].mean(axis=0) - values[len(first) :].mean(axis=0)

    estimate = difference(np.array([cell.eer() if metric == "eer" else cell.cllr() for cell in cells])).item()
    resampled = SpeakerDraws([(cell.model_speakers, cell.test_speakers) for cell in cells], draws, seed)
    if resampled.speakers < MIN_SPEAKERS:
        return Interval(estimate, -math.inf, math.inf)
    return percentile_interval(estimate, difference(np.array([_rows(resampled, cell, metric) for cell in cells])))


def _rows(resampled: SpeakerDraws, cell: ScoredTrials, metric: Metric) -> np.ndarray:
    scores, labels = as_trials(cell.scores, cell.labels)
    speakers = (cell.model_speakers, cell.test_speakers)
    if metric == "cllr":
        return resampled.cllr(scores, labels, speakers)
    histogram, usable = resampled.histogram(scores, labels, speakers)
    return spread(histogram.eer(), usable)
