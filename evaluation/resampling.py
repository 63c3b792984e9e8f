"""Drawing speakers with replacement, as weights on the trials.

Trials that share a speaker are far from independent, so resampling trials gives intervals that are much too narrow.
Here a trial between speakers drawn i and j times counts i * j times, and a trial within one speaker i times.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .histogram import Histogram, pool_classes
from .points import OperatingPoint

DRAWS = 500
MIN_SPEAKERS = 3
# More speakers than this are drawn in as many fixed groups, which leaves the variance the same and bounds the work.
MAX_GROUPS = 2048

_TARGET_EDGES = 48
_NONTARGET_EDGES = 16
_BLOCK_ROWS = 2048

Speakers = tuple[ArrayLike, ArrayLike]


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


class SpeakerDraws:
    """One set of draws from all the speakers in `sets`, each a pair of (trials,) codes for model and test.

    Results have a first row in which every speaker counts once, and then a row per draw.
    """

    def __init__(self, sets: Iterable[Speakers], draws: int, seed: int) -> None:
        if draws < 20:
            raise InputError(f"{draws} draws are too few for a 95 % interval. Use at least 20, and better {DRAWS}.")
        present = np.zeros(0, bool)
        for side in (_as_codes(side) for pair in sets for side in pair):
            present = np.pad(present, (0, max(0, int(side.max()) + 1 - len(present))))
            present[side] = True
        self.speakers = int(present.sum())
        self._groups = min(self.speakers, MAX_GROUPS)
        self._group_of = ((np.cumsum(present) - 1) % self._groups).astype(np.int32)
        # (groups + 1, draws + 1). The last row stays 1: it is the second weight of a trial within one speaker.
        self._weights = np.ones((self._groups + 1, draws + 1), np.float32)
        chances = np.full(self._groups, 1 / self._groups)
        self._weights[:-1, 1:] = np.random.default_rng(seed).multinomial(self._groups, chances, draws).T

    def histogram(
        self,
        scores: np.ndarray,
        labels: np.ndarray,
        speakers: Speakers,
        points: Sequence[OperatingPoint] = (),
        known: np.ndarray | None = None,
        p_known: float = 0.5,
    ) -> tuple[Histogram, np.ndarray]:
        """The histogram of the rows that drew every class of trial that counts, and the mask of those rows."""
        edges = np.union1d(_edges(scores, labels), [point.threshold for point in points])
        bins, classes = len(edges) + 1, 2 if known is None else 3
        cells = edges.searchsorted(scores, side="right").astype(np.int32)
        cells[labels] += bins
        if known is not None:
            cells[known] += 2 * bins
        counts = self._sums(np.ones(len(scores), np.float32), cells, classes * bins, speakers)
        counts = counts.reshape(classes, bins, -1).transpose(0, 2, 1)
        needed = [True, True] if known is None else [p_known < 1, True, p_known > 0]
        usable = counts[needed].sum(axis=2).min(axis=0) > 0
        return pool_classes(edges, counts[:, usable], p_known), usable

    def balanced_mean(self, losses: np.ndarray, labels: np.ndarray, speakers: Speakers) -> np.ndarray:
        """Each row's mean of (trials,) `losses`, with both classes weighted equally; NaN where it lacks a class."""
        cells = labels.astype(np.int32)
        sums = self._sums(losses.astype(np.float32), cells, 2, speakers)
        counts = self._sums(np.ones(len(losses), np.float32), cells, 2, speakers)
        return (sums / np.where(counts > 0, counts, np.nan)).mean(axis=0)

    def _sums(self, values: np.ndarray, cells: np.ndarray, size: int, speakers: Speakers) -> np.ndarray:
        """(size, draws + 1): the weighted sum of the trials' `values` in each cell."""
        from scipy.sparse import csr_array  # Imported late, since scoring and calibration do without it.

        groups = self._groups
        rows, columns = (self._group_of[np.asarray(side)] for side in speakers)
        if not len(rows) == len(columns) == len(values):
            raise InputError(f"there are {len(values):,} scores, but speakers for {len(rows):,} and {len(columns):,}.")
        columns[rows == columns] = groups
        rows += cells * groups
        # Summed by cell and pair of speakers once, the trials meet all draws in one product.
        table = csr_array((values, (rows, columns)), shape=(size * groups, groups + 1))
        sums, step = [], max(1, _BLOCK_ROWS // groups)
        for start in range(0, size, step):
            by_model = table[start * groups : min(start + step, size) * groups] @ self._weights
            sums.append(np.einsum("cgd,gd->cd", by_model.reshape(-1, groups, by_model.shape[1]), self._weights[:-1]))
        return np.concatenate(sums, dtype=np.float64)


def _as_codes(speakers: ArrayLike) -> np.ndarray:
    codes = np.asarray(speakers)
    if codes.ndim != 1 or codes.dtype.kind not in "iu" or not codes.size or not 0 <= codes.min() <= codes.max() < 1e8:
        raise InputError(
            "speakers must be one integer code from 0 to 100 million per trial. "
            "numpy.unique(names, return_inverse=True) makes such codes."
        )
    return codes


def _edges(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Some dozens of thresholds, spread evenly along the DET curve."""
    targets, nontargets = np.sort(scores[labels]), np.sort(scores[~labels])
    reach = np.log(2 * len(targets))
    miss = 1 / (1 + np.exp(np.linspace(reach, -reach, _TARGET_EDGES)))
    false_alarms = np.geomspace(1, len(nontargets), _NONTARGET_EDGES).astype(int)
    # The best threshold for a given number of false alarms lies at the next target score up.
    ranks = np.concatenate([miss * len(targets), targets.searchsorted(nontargets[-false_alarms], side="right")])
    return targets[np.minimum(ranks.astype(int), len(targets) - 1)]
