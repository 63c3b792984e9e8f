"""Every metric that depends on thresholds, from counts of trials in bins of score.

With a bin edge at each target score the results are exact, since no other threshold can be the best one.
With fewer edges and one row per resampling of the speakers, the same code gives the intervals.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .points import OperatingPoint


@dataclass(frozen=True)
class Histogram:
    """Counts of shape (rows, edges + 1); bin b holds the scores with edges[b - 1] <= score < edges[b].

    `false_alarms` is `nontargets` as the cost weighs them, which differs only for known and unknown non-targets.
    Each method returns one value per row.
    """

    edges: np.ndarray
    targets: np.ndarray
    nontargets: np.ndarray
    false_alarms: np.ndarray

    def eer(self) -> np.ndarray:
        """Where the ROC's convex hull crosses the diagonal."""
        row, targets, nontargets = self._hull
        # Each row's shares add up to 1, so subtracting the row's number restarts the running sum.
        miss, rejected = np.cumsum(targets) - row, np.cumsum(nontargets) - row
        crossed = np.flatnonzero(miss + rejected >= 1)
        first = crossed[np.diff(row[crossed], prepend=-1) > 0]
        overshoot = (miss[first] + rejected[first] - 1) / (targets[first] + nontargets[first])
        return np.clip(miss[first] - overshoot * targets[first], 0, 0.5)

    def min_cllr(self) -> np.ndarray:
        """Cllr in bits after the best monotone map of the scores."""
        row, targets, nontargets = self._hull
        total = targets + nontargets
        bits = sum(share * np.log2(total / np.where(share > 0, share, total)) for share in (targets, nontargets))
        return np.bincount(row, bits) / 2

    def min_dcf(self, points: Sequence[OperatingPoint]) -> np.ndarray:
        """Normalised cost at each point's own best threshold, averaged over the points."""
        return np.mean([self._costs(point).min(axis=1) for point in points], axis=0)

    def best_threshold(self, point: OperatingPoint) -> np.ndarray:
        """The edge with the lowest cost, or infinity where rejecting every trial is better."""
        return np.append(self.edges, np.inf)[self._costs(point)[:, 1:].argmin(axis=1)]

    def act_dcf(self, points: Sequence[OperatingPoint]) -> np.ndarray:
        """Normalised cost at each point's Bayes threshold, which must be an edge, averaged over the points."""
        return np.mean(
            [self._costs(point)[:, 1 + self.edges.searchsorted(point.threshold)] for point in points], axis=0
        )

    def _costs(self, point: OperatingPoint) -> np.ndarray:
        """(rows, edges + 2): accepting everything, a threshold at each edge, and rejecting everything."""
        miss, rejected = self._shares_below
        return (miss + point.beta * (1 - rejected)) / min(1, point.beta)

    @cached_property
    def _shares_below(self) -> list[np.ndarray]:
        sums = (np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))) for counts in (self.targets, self.false_alarms))
        return [below / below[:, -1:] for below in sums]

    @cached_property
    def _hull(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pool adjacent violators in all rows at once: each block's row, and its shares of targets and non-targets."""
        filled = self.targets + self.nontargets > 0
        row, targets, nontargets = np.nonzero(filled)[0], self.targets[filled], self.nontargets[filled]
        while True:
            # Violators may be pooled in any order, so each pass pools every run whose target ratio fails to rise.
            rises = (targets[:-1] * nontargets[1:] < targets[1:] * nontargets[:-1]) | (row[:-1] != row[1:])
            if rises.all():
                return row, targets / np.bincount(row, targets)[row], nontargets / np.bincount(row, nontargets)[row]
            starts = np.flatnonzero(np.concatenate([[True], rises]))
            row, targets, nontargets = (
                row[starts],
                np.add.reduceat(targets, starts),
                np.add.reduceat(nontargets, starts),
            )


def pool_classes(edges: np.ndarray, counts: np.ndarray, p_known: float) -> Histogram:
    """The histogram of `counts`, which is (classes, rows, bins): non-targets, targets, and perhaps known non-targets.

    With three classes, the first holds the unknown non-targets, and false alarms are weighted as in SRE12.
    """
    if len(counts) == 2:
        return Histogram(edges, counts[1], counts[0], counts[0])
    unknown, targets, known = counts
    shares = [(1 - p_known, unknown), (p_known, known)]
    weighted = np.sum([prior * part / part.sum(axis=1, keepdims=True) for prior, part in shares if prior], axis=0)
    return Histogram(edges, targets, unknown + known, weighted)
