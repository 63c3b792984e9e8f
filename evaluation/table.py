"""The table of metrics. A new row here appears in `measure`, `paired_difference`, `ivkit eval` and the reports."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .histogram import Histogram
from .metrics import exact_histogram, log_loss_bits
from .points import OperatingPoint
from .resampling import SpeakerDraws, Speakers


@dataclass(frozen=True)
class Tally:
    """Checked trials, counted once, or once for each row of `draws`. Its methods give one value per row."""

    scores: np.ndarray
    labels: np.ndarray
    points: Sequence[OperatingPoint]
    known: np.ndarray | None = None
    p_known: float = 0.5
    draws: tuple[SpeakerDraws, Speakers] | None = None

    def over_thresholds(self, metric: Callable[[Histogram], np.ndarray]) -> np.ndarray:
        """A metric of the error rates; NaN for a draw that lacks a class of trials."""
        histogram, usable = self._histogram
        rows = np.full(len(usable), np.nan)
        rows[usable] = metric(histogram)
        return rows

    def over_trials(self, loss: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """The mean of `loss(scores, labels)`, with targets and non-targets weighted equally."""
        losses = loss(self.scores, self.labels)
        if self.draws is None:
            return np.array([losses[self.labels].mean() + losses[~self.labels].mean()]) / 2
        return self.draws[0].balanced_mean(losses, self.labels, self.draws[1])

    @cached_property
    def _histogram(self) -> tuple[Histogram, np.ndarray]:
        if self.draws is None:
            return exact_histogram(self.scores, self.labels, self.points, self.known, self.p_known), np.ones(1, bool)
        return self.draws[0].histogram(self.scores, self.labels, self.draws[1], self.points, self.known, self.p_known)


class MetricRow(NamedTuple):
    """How a metric is computed and shown. With `percent`, tables hold 100 times its value, as NAME_percent."""

    label: str
    compute: Callable[[Tally], np.ndarray]
    ceiling: float = math.inf
    percent: bool = False

    @property
    def heading(self) -> str:
        return f"{self.label} %" if self.percent else self.label

    @property
    def scale(self) -> int:
        return 100 if self.percent else 1

    @property
    def digits(self) -> int:
        return 2 if self.percent else 3


METRICS = {
    "eer": MetricRow("EER", lambda tally: tally.over_thresholds(Histogram.eer), 0.5, percent=True),
    "min_dcf": MetricRow("min DCF", lambda tally: tally.over_thresholds(lambda rates: rates.min_dcf(tally.points)), 1),
    "act_dcf": MetricRow("act DCF", lambda tally: tally.over_thresholds(lambda rates: rates.act_dcf(tally.points))),
    "cllr": MetricRow("Cllr", lambda tally: tally.over_trials(log_loss_bits)),
    "min_cllr": MetricRow("min Cllr", lambda tally: tally.over_thresholds(Histogram.min_cllr), 1),
}


def figures() -> dict[str, MetricRow]:
    """The table's rows under the names that their figures have in `Metrics` and in JSON."""
    return {f"{name}_percent" if row.percent else name: row for name, row in METRICS.items()}
