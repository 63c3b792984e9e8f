"""From cells of trials to the tables and verdicts of the recipe for Villalba et al. (2013)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING

from ivkit.evaluation import Calibration, ScoredTrials, paired_difference
from ivkit.evaluation.intervals import Metric
from ivkit.pipeline.reports import Table, Verdict

from .published import TABLES
from .study import Cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rows = Mapping[tuple[str, ...], Sequence[Cell]]
"""Each row's labels, and its cells."""

MARGIN = 0.1


@dataclass
class Findings:
    """What `publish` takes. `source` names the data, and a verdict is headed by the paper's table before it."""

    source: str
    tables: list[tuple[Table, Table | None]] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    _heading: str = ""

    def paper_table(self, number: int, rows: Rows) -> None:
        """One of the paper's tables in primary cost, beside the published one, and its companion in EER and Cllr."""
        paper, self._heading = TABLES[number], f"Table {number}. "
        both = "/" in paper.rows[0][-2]
        caption = f"{paper.caption} ({'minimum/actual' if both else 'actual'} primary cost)"
        ours = _texts(rows, lambda cell: "/".join(f"{cost:.2f}" for cost in _primary_cost(cell)[not both :]))
        self.table(paper.name, caption, paper.columns, ours, replace(paper, caption=caption))
        companion = _texts(rows, lambda cell: f"{100 * cell.eer():.1f} ({cell.cllr():.2f})")
        self.table(f"{paper.name}_eer", f"Table {number} in EER % (Cllr)", paper.columns, companion)

    def calibration_table(self, columns: Sequence[str], rows: Rows) -> None:
        """How much of Cllr is lost to calibration."""
        texts = _texts(
            rows, lambda cell: f"{cell.min_cllr():.3f}/{cell.cllr():.3f} ({cell.cllr() - cell.min_cllr():.3f})"
        )
        self.table("calibration", "Minimum/actual Cllr (gap) after condition-independent calibration", columns, texts)

    def table(
        self, name: str, caption: str, columns: Sequence[str], rows: list[list[str]], published: Table | None = None
    ) -> None:
        self.tables.append((Table(name, caption, list(columns), rows, self.source), published))

    def lower(self, claim: str, better: Sequence[Cell], worse: Sequence[Cell]) -> None:
        """Judge a claim that EER is lower in `better` than in `worse`, whose cells correspond."""
        self._add(_compare(claim, *_paired(better, worse), "eer"))

    def near(
        self,
        claim: str,
        cells: Sequence[Cell],
        rivals: Sequence[Cell],
        *,
        metric: Metric = "eer",
        margin: float = MARGIN,
        either_way: bool = False,
    ) -> None:
        """Judge a claim that the metric in `cells` exceeds that in `rivals` by no more than the share `margin` of it.

        A wide interval around zero does not show that, so the whole interval must lie on one side of the margin.
        """
        first, second = _paired(cells, rivals)
        verdict = _compare(claim, first, second, metric)
        if verdict.outcome != "not testable on this corpus":
            _, low, high = paired_difference(first, second, metric)
            if either_way:
                low, high = max(low, -high), max(high, -low)
            limit = margin * fmean(getattr(cell, metric)() for cell in second)
            outcome = "holds" if high <= limit else "reversed" if low > limit else "too close to call"
            shown = ("within ±" if either_way else "below +") + (
                f"{100 * limit:.2f}" if metric == "eer" else f"{limit:.3f}"
            )
            verdict = Verdict(claim, outcome, f"{verdict.evidence} The claim needs the interval {shown}.")
        self._add(verdict)

    def _add(self, verdict: Verdict) -> None:
        self.verdicts.append(replace(verdict, claim=self._heading + verdict.claim))


def recalibrated(cells: Sequence[Cell]) -> list[Cell]:
    """Each cell after its own best affine map: a bound to compare a calibration with, never a result."""
    return [
        cell and cell.with_scores(Calibration().fit(cell.scores, cell.labels).transform(cell.scores)) for cell in cells
    ]


def det_figure(cells: Mapping[str, Cell]) -> "Figure":
    """A DET curve for each cell."""
    from ivkit.evaluation.plots import ErrorCurves, plot_det

    return plot_det({name: ErrorCurves(cell.scores, cell.labels) for name, cell in cells.items() if cell})


def _primary_cost(cell: ScoredTrials) -> tuple[float, float]:
    """P_known is 0.5, or 0 or 1 in a cell with one kind of non-target."""
    known = cell.select(~cell.labels).known
    return cell.primary_cost(0.0 if known is None else (int(known.any()) + int(known.all())) / 2)


def _texts(rows: Rows, text: Callable[[ScoredTrials], str]) -> list[list[str]]:
    return [[*labels, *(text(cell) if cell else "n/a" for cell in cells)] for labels, cells in rows.items()]


def _paired(first: Sequence[Cell], second: Sequence[Cell]) -> tuple[list[ScoredTrials], list[ScoredTrials]]:
    pairs = [(one, other) for one, other in zip(first, second, strict=True) if one and other]
    return [one for one, _ in pairs], [other for _, other in pairs]


def _compare(claim: str, first: list[ScoredTrials], second: list[ScoredTrials], metric: Metric) -> Verdict:
    if not first:
        return Verdict.untestable(claim, "The corpus has no such trials.")
    return Verdict.lower(claim, first, second, metric)
