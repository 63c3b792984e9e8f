"""Whether a published claim holds on the data at hand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, Self

from ...evaluation import ScoredTrials, paired_difference
from ...evaluation.intervals import Metric

Outcome = Literal["holds", "reversed", "too close to call", "not testable on this corpus"]


@dataclass(frozen=True)
class Verdict:
    claim: str
    outcome: Outcome
    evidence: str

    @classmethod
    def lower(
        cls, claim: str, better: Sequence[ScoredTrials], worse: Sequence[ScoredTrials], metric: Metric = "eer"
    ) -> Self:
        """Judge a claim that the metric's mean over `better` is lower than its mean over `worse`.

        It holds, or is reversed, only if the paired 95 % interval over speakers leaves out zero.
        """
        difference, low, high = paired_difference(better, worse, metric)
        if math.isinf(high):
            return cls.untestable(claim, "There are too few speakers for an interval.")
        name, scale, digits, unit = ("EER", 100, 2, " %") if metric == "eer" else ("Cllr", 1, 3, "")
        first = fmean(getattr(cell, metric)() for cell in better)
        means = f"{scale * first:.{digits}f}{unit} against {scale * (first - difference):.{digits}f}{unit}"
        change, start, end = (f"{scale * value:+.{digits}f}" for value in (difference, low, high))
        evidence = (
            f"{'Mean ' * (len(better) + len(worse) > 2)}{name} {means}: "
            f"a difference of {change} (95 % interval {start} to {end})."
        )
        return cls(claim, "holds" if high < 0 else "reversed" if low > 0 else "too close to call", evidence)

    @classmethod
    def untestable(cls, claim: str, reason: str) -> Self:
        return cls(claim, "not testable on this corpus", reason)

    def __str__(self) -> str:
        return f"{self.outcome.capitalize()}: {self.claim} {self.evidence}"
