"""All the metrics of one set of trials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .checks import as_trials
from .histogram import Histogram
from .intervals import percentile_interval, spread
from .metrics import cllr, exact_histogram, known_nontargets
from .points import OperatingPoint, Points, as_points
from .resampling import DRAWS, MIN_SPEAKERS, SpeakerDraws, Speakers

_KEYS = ("eer_percent", "min_dcf", "act_dcf", "cllr", "min_cllr", "targets", "nontargets")
_CEILINGS = {"eer_percent": 50.0, "min_dcf": 1.0, "min_cllr": 1.0}


@dataclass(frozen=True)
class Metrics:
    """What `measure` found. `intervals` maps a metric's name to the ends of its 95 % interval."""

    eer_percent: float
    min_dcf: float
    act_dcf: float
    cllr: float
    min_cllr: float
    targets: int
    nontargets: int
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    points: tuple[OperatingPoint, ...] = (OperatingPoint(0.01),)

    def as_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        figures = {key: getattr(self, key) for key in _KEYS}
        if self.intervals:
            figures["intervals"] = {key: list(ends) for key, ends in self.intervals.items()}
        return figures


def measure(
    scores: ArrayLike,
    labels: ArrayLike,
    *,
    p_target: Points = 0.01,
    speakers: Speakers | None = None,
    known: ArrayLike | None = None,
    p_known: float = 0.5,
    draws: int = DRAWS,
    seed: int = 0,
) -> Metrics:
    """EER, minimum and actual DCF, Cllr and minimum Cllr of (trials,) scores.

    `p_target` is a prior, one or more operating points, or a name such as "sre12". With `known`, the costs weigh known
    and unknown non-targets as `primary_cost` does. `speakers` holds each trial's model speaker and test speaker as
    integer codes; it adds intervals if there are at least three speakers. Where only the model's speaker is known,
    pass it twice.
    """
    scores, labels = as_trials(scores, labels)
    points = as_points(p_target)
    known = None if known is None else known_nontargets(labels, known, p_known)
    exact = _threshold_metrics(exact_histogram(scores, labels, points, known, p_known), points)
    values = {key: row.item() for key, row in exact.items()} | {"cllr": cllr(scores, labels)}

    intervals = {}
    if speakers is not None and (resampled := SpeakerDraws([speakers], draws, seed)).speakers >= MIN_SPEAKERS:
        histogram, usable = resampled.histogram(scores, labels, speakers, points, known, p_known)
        rows = {key: spread(row, usable) for key, row in _threshold_metrics(histogram, points).items()}
        rows["cllr"] = resampled.cllr(scores, labels, speakers)
        for key, value in values.items():
            _, low, high = percentile_interval(value, rows[key])
            if math.isfinite(high):
                intervals[key] = (max(low, 0.0), min(high, max(value, _CEILINGS.get(key, math.inf))))
    targets = int(np.count_nonzero(labels))
    return Metrics(**values, targets=targets, nontargets=len(labels) - targets, intervals=intervals, points=points)


def _threshold_metrics(histogram: Histogram, points: Sequence[OperatingPoint]) -> dict[str, np.ndarray]:
    return {
        "eer_percent": 100 * histogram.eer(),
        "min_dcf": histogram.min_dcf(points),
        "act_dcf": histogram.act_dcf(points),
        "min_cllr": histogram.min_cllr(),
    }
