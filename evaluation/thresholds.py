"""The thresholds at which the EER and the minimum cost are reached."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .checks import as_trials
from .metrics import exact_histogram, known_nontargets
from .points import Points, as_points


class Thresholds(NamedTuple):
    """A trial is accepted when its score is at least the threshold, so infinity rejects them all.

    `raw_eer` is the fraction at which the ROC itself, with straight lines through tied scores, crosses the diagonal.
    It is never below the EER of the convex hull. `eer` is the threshold nearest to that crossing, and `min_dcf` has
    the best threshold for each operating point.
    """

    raw_eer: float
    eer: float
    min_dcf: tuple[float, ...]


def find_thresholds(
    scores: ArrayLike, labels: ArrayLike, point: Points = 0.01, known: ArrayLike | None = None, p_known: float = 0.5
) -> Thresholds:
    """The raw-curve EER that challenges publish, and the best thresholds. `known` is as in `primary_cost`.

    Each threshold lies halfway between two neighbouring scores, so that rounding it seldom changes a decision.

    >>> find_thresholds([1, 3, 0, 2], [True, True, False, False])
    Thresholds(raw_eer=0.5, eer=1.5, min_dcf=(2.5,))
    """
    scores, labels = as_trials(scores, labels)
    ordered, targets = np.sort(scores), np.sort(scores[labels])

    def rates(threshold: float) -> tuple[float, float]:
        misses, rejected = (int(each.searchsorted(threshold)) for each in (targets, ordered))
        return misses / len(targets), 1 - (rejected - misses) / (len(ordered) - len(targets))

    def halfway_below(score: float) -> float:
        below = ordered.searchsorted(score)
        if not 0 < below < len(ordered):
            return float(score)
        return float(max((ordered[below - 1] + score) / 2, np.nextafter(ordered[below - 1], score)))

    crossing = bisect_right(ordered, 0, key=lambda score: np.subtract(*rates(score)))
    ends = ordered[crossing - 1], ordered[crossing] if crossing < len(ordered) else math.inf
    (miss, false_alarm), (next_miss, next_false_alarm) = map(rates, ends)
    share = (false_alarm - miss) / (false_alarm - miss + next_miss - next_false_alarm)

    known = None if known is None else known_nontargets(labels, known, p_known)
    histogram = exact_histogram(scores, labels, (), known, p_known)
    best = tuple(halfway_below(histogram.best_threshold(each).item()) for each in as_points(point))
    return Thresholds(miss + share * (next_miss - miss), halfway_below(ends[share > 0.5]), best)
