"""Whether a published claim holds on the data at hand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple, Self

import numpy as np

from ...evaluation import Interval, ScoredTrials, measure, paired_difference
from ...evaluation.points import Points, as_points

Outcome = Literal["holds", "reversed", "too close to call", "not testable on this corpus"]
Cells = Sequence[ScoredTrials]

MIN_FALSE_ALARMS = 30
"""Doddington's rule of 30: an error rate is known to about 30 % only once 30 errors have been counted."""

LEGEND = (
    "Each claim compares the mean errors of two sets of cells, with a paired 95 % interval from resampling speakers.",
    "A claim that one is lower holds if the whole interval is below zero, and is reversed if it is above zero.",
    "A claim that two are close has a margin, which is taken from the paper. It holds if the whole interval is within "
    "the margin, and is reversed if it is beyond the margin. An interval that merely includes zero shows nothing.",
    "A claim with several parts holds only if each of them does, and is reversed if one is.",
    "Any other interval makes a claim too close to call.",
    "A claim is not testable here if the corpus lacks its trials or has too few speakers for an interval; if it is "
    f"judged on a detection cost that rests on fewer than {MIN_FALSE_ALARMS} false alarms; or if its margin would also "
    "pass its control, which is a difference that the paper found to be real.",
)


@dataclass(frozen=True)
class Cost:
    """The normalised detection cost as a measure for verdicts: its minimum, or the `actual` one.

    `p_target` is a prior, operating points or a name such as "sre12". With `p_known`, false alarms from known and
    unknown non-targets are weighted as in SRE12.
    """

    p_target: Points = 0.01
    actual: bool = False
    p_known: float | None = None

    def of(self, trials: ScoredTrials) -> float:
        """The cost of these trials. Where all non-targets are known, or none is, they weigh alike."""
        if self.p_known is None or (known := trials.known_among_unknown()) is None:
            return (trials.act_dcf if self.actual else trials.min_dcf)(self.p_target)
        found = measure(trials.scores, trials.labels, p_target=self.p_target, known=known, p_known=self.p_known)
        return found.act_dcf if self.actual else found.min_dcf

    def false_alarms(self, trials: ScoredTrials) -> float:
        """The number of false alarms at the best threshold, averaged over the operating points."""
        targets, nontargets = np.sort(trials.scores[trials.labels]), np.sort(trials.scores[~trials.labels])
        alarms = np.append(len(nontargets) - nontargets.searchsorted(targets), 0)
        misses = np.linspace(0, 1, len(alarms))
        return fmean(
            alarms[np.argmin(misses + point.beta * alarms / len(nontargets))] for point in as_points(self.p_target)
        )


Measure = Literal["eer", "cllr"] | Cost


class Margin(NamedTuple):
    """The largest difference that counts as small, as a `share` of the error, and the `reason` for that share."""

    share: float
    reason: str

    @classmethod
    def half_of(cls, worse: Sequence[float], better: Sequence[float], effect: str) -> Margin:
        """Half of an `effect` that the paper found to be real, from its published errors on each side of it."""
        share = 1 - fmean(better) / fmean(worse)
        return cls(share / 2, f"half of the {100 * share:.0f} % that the paper gains from {effect}")


@dataclass(frozen=True)
class Verdict:
    """A published `claim`, its `outcome` on the data at hand, and the figures behind that."""

    claim: str
    outcome: Outcome
    evidence: str

    @classmethod
    def lower(cls, claim: str, better: Cells, worse: Cells, metric: Measure = "eer") -> Self:
        """Judge a claim that the metric's mean over `better` is lower than its mean over `worse`.

        It holds, or is reversed, only if the paired 95 % interval over speakers leaves out zero.
        """
        found = _Comparison(better, worse, metric)
        if found.obstacle:
            return cls.untestable(claim, found.obstacle)
        _, low, high = found.difference
        return cls(claim, "holds" if high < 0 else "reversed" if low > 0 else "too close to call", str(found))

    @classmethod
    def close(
        cls,
        claim: str,
        cells: Cells,
        rivals: Cells,
        margin: Margin,
        metric: Measure = "eer",
        *,
        either_way: bool = False,
        control: tuple[Cells, Cells] | None = None,
    ) -> Self:
        """Judge a claim that `rivals` gain little over `cells`: at most the margin's share of the error in `cells`.

        With `either_way`, they may not lose more than that either. `control` is a pair (cells, rivals) in which the
        paper found a real gain. If the same rule calls that gain small too, it shows nothing about the claim.
        """
        found = _Comparison(cells, rivals, metric)
        if found.obstacle:
            return cls.untestable(claim, found.obstacle)
        outcome, limit = found.against(margin.share, either_way), found.shown(margin.share * found.first)
        evidence = (
            f"{found} The margin is {'±' if either_way else '+'}{limit}, or {100 * margin.share:.0f} %: "
            f"{margin.reason}."
        )
        if outcome == "holds" and control:
            check = _Comparison(*control, metric)
            if check.obstacle or check.against(margin.share, either_way) == "holds":
                fault = check.obstacle or f"The paper's real gain would pass for a small one too. {check}"
                return cls.untestable(claim, f"{evidence} The control does not tell them apart. {fault}")
        return cls(claim, outcome, evidence)

    @classmethod
    def every(cls, claim: str, parts: Sequence[Verdict]) -> Self:
        """A claim that holds only if all its `parts` do, and is reversed if any of them is."""
        outcomes = {part.outcome for part in parts}
        order: list[Outcome] = ["reversed", "not testable on this corpus", "too close to call", "holds"]
        return cls(claim, next(filter(outcomes.__contains__, order)), " ".join(map(str, parts)))

    @classmethod
    def untestable(cls, claim: str, reason: str) -> Self:
        """A claim that this corpus cannot decide."""
        return cls(claim, "not testable on this corpus", reason)

    def __str__(self) -> str:
        return f"{self.outcome.capitalize()}: {self.claim} {self.evidence}"


class _Comparison:
    """The mean over `first`, its difference from the mean over `second`, and any reason not to judge on them."""

    def __init__(self, first: Cells, second: Cells, metric: Measure) -> None:
        self.metric, self.cells, self.obstacle = metric, len(first) + len(second), ""
        if not (first and second):
            self.obstacle = "The corpus has no such trials."
            return
        if isinstance(metric, Cost):
            alarms = min(fmean(map(metric.false_alarms, side)) for side in (first, second))
            if alarms < MIN_FALSE_ALARMS:
                self.obstacle = (
                    f"The detection cost rests on {alarms:.0f} false alarms in a cell, and needs {MIN_FALSE_ALARMS}."
                )
                return
        self.first, self.difference = _measure(first, second, metric)
        if math.isinf(self.difference.high):
            self.obstacle = "There are too few speakers for an interval."

    def against(self, share: float, either_way: bool) -> Outcome:
        _, low, high = self.difference
        if either_way:
            low, high = max(low, -high), max(high, -low)
        limit = share * self.first
        return "holds" if high <= limit else "reversed" if low > limit else "too close to call"

    def shown(self, value: float, sign: str = "") -> str:
        return f"{100 * value:{sign}.2f}" if self.metric == "eer" else f"{value:{sign}.3f}"

    def __str__(self) -> str:
        if isinstance(self.metric, Cost):
            name, unit = f"{'actual' if self.metric.actual else 'minimum'} DCF", ""
        else:
            name, unit = ("EER", " %") if self.metric == "eer" else ("Cllr", "")
        name = f"Mean {name}" if self.cells > 2 else name[0].upper() + name[1:]
        change, start, end = (self.shown(value, "+") for value in self.difference)
        return (
            f"{name} {self.shown(self.first)}{unit} against {self.shown(self.first - self.difference.estimate)}{unit}: "
            f"a difference of {change} (95 % interval {start} to {end})."
        )


def _measure(first: Cells, second: Cells, metric: Measure) -> tuple[float, Interval]:
    if isinstance(metric, Cost):
        name = "act_dcf" if metric.actual else "min_dcf"
        difference = paired_difference(first, second, name, p_target=metric.p_target, p_known=metric.p_known)
        return fmean(map(metric.of, first)), difference
    return fmean(getattr(cell, metric)() for cell in first), paired_difference(first, second, metric)
