"""All the metrics of one set of trials."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .checks import as_trials
from .metrics import known_nontargets
from .points import OperatingPoint, Points, as_points
from .resampling import DRAWS, MIN_SPEAKERS, SpeakerDraws, Speakers, percentile_interval
from .table import Tally, figures


@dataclass(frozen=True)
class Metrics:
    """What `measure` found: `eer_percent`, `min_dcf`, `act_dcf`, `cllr` and `min_cllr`, as attributes and in `values`.

    `intervals` maps the same names to the ends of their 95 % intervals.
    """

    values: dict[str, float]
    targets: int
    nontargets: int
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    points: tuple[OperatingPoint, ...] = (OperatingPoint(0.01),)

    def __getattr__(self, name: str) -> float:
        if name not in figures():
            raise AttributeError(f"there is no metric {name!r}. Choose from {', '.join(figures())}.")
        return self.values[name]

    def as_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        result: dict[str, Any] = self.values | {"targets": self.targets, "nontargets": self.nontargets}
        if self.intervals:
            result["intervals"] = {key: list(ends) for key, ends in self.intervals.items()}
        return result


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
    exact = Tally(scores, labels, points, None if known is None else known_nontargets(labels, known, p_known), p_known)
    values = {key: row.scale * row.compute(exact).item() for key, row in figures().items()}

    intervals = {}
    if speakers is not None and (resampled := SpeakerDraws([speakers], draws, seed)).speakers >= MIN_SPEAKERS:
        drawn = replace(exact, draws=(resampled, speakers))
        for key, row in figures().items():
            value, low, high = percentile_interval(values[key], row.scale * row.compute(drawn))
            if math.isfinite(high):
                intervals[key] = (max(low, 0.0), min(high, max(value, float(row.scale * row.ceiling))))
    targets = int(np.count_nonzero(labels))
    return Metrics(values, targets, len(labels) - targets, intervals, points)
