"""From cells of trials to the tables and verdicts of the recipe for Villalba et al. (2013)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from ivkit.evaluation import Calibration, Metrics, ScoredTrials, measure
from ivkit.pipeline.reports import Cost, Margin, Numbers, Table, Verdict

from .published import SMALL_GAIN, TABLES
from .study import Cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Cells = Sequence[Cell]
Rows = Mapping[tuple[str, ...], Cells]
"""Each row's labels, and its cells."""

Fallback = Literal["eer", "cllr"]
PRIMARY_COST = Cost("sre12", actual=True, p_known=0.5)


@dataclass
class Findings:
    """What `publish` takes. `source` names the data, and a verdict is headed by the paper's table before it.

    A claim is judged on the paper's own measure, the actual primary cost. Where too few false alarms stand behind
    that, the evidence says so, and the claim is judged on EER or another `fallback`.
    """

    source: str
    tables: list[tuple[Table, Table | None]] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    _heading: str = ""

    def paper_table(self, number: int, rows: Rows, remark: str = "") -> None:
        """One of the paper's tables in primary cost, beside the published one, and its companion in EER and Cllr."""
        paper, self._heading = TABLES[number], f"Table {number}. "
        measured = _measured(rows)
        if number in (1, 8):
            kind, costs = "actual", _shown(measured, "{:.2f}", "act_dcf")
        else:
            kind, costs = "minimum/actual", _shown(measured, "{:.2f}/{:.2f}", "min_dcf", "act_dcf")
        caption, source = f"{paper.caption} ({kind} primary cost)", f"{self.source} {remark}".strip()
        errors = _shown(measured, "{:.1f} ({:.2f})", "eer_percent", "cllr")
        self.tables += [
            (Table(paper.name, caption, paper.columns, costs, source), replace(paper, caption=caption)),
            (Table(f"{paper.name}_eer", f"{paper.caption}, in EER % (Cllr)", paper.columns, errors, source), None),
        ]

    def calibration_table(self, columns: Sequence[str], rows: Rows) -> None:
        """How much of Cllr is lost to calibration."""
        cells = _shown(_measured(rows), "{:.2f}/{:.2f}", "min_cllr", "cllr")
        self.table("calibration", "Minimum/actual Cllr after condition-independent calibration", columns, cells)

    def table(
        self, name: str, caption: str, columns: Sequence[str], rows: list[list[Any]], published: Table | None = None
    ) -> None:
        self.tables.append((Table(name, caption, list(columns), rows, self.source), published))

    def lower(self, claim: str, better: Cells, worse: Cells) -> None:
        """Judge a claim that errors are lower in `better` than in `worse`, whose cells correspond."""
        self._judge(lambda metric: Verdict.lower(claim, *_paired(better, worse), metric), "eer")

    def close(
        self,
        claim: str,
        cells: Cells,
        rivals: Cells,
        *,
        fallback: Fallback = "eer",
        margin: Margin = SMALL_GAIN,
        either_way: bool = False,
        control: tuple[Cells, Cells] | None = None,
    ) -> None:
        """Judge a claim that `rivals` gain little over `cells`, as `Verdict.close` does."""
        pair, check = _paired(cells, rivals), control and _paired(*control)
        self._judge(
            lambda metric: Verdict.close(claim, *pair, margin, metric, either_way=either_way, control=check), fallback
        )

    def calibrated(self, claim: str, cells: Cells, margin: Margin) -> None:
        """Judge a claim that the cells are calibrated: that little is gained by each one's own best affine map."""
        self.close(claim, cells, [cell and _recalibrated(cell) for cell in cells], fallback="cllr", margin=margin)

    def _judge(self, judge: Callable[[Cost | Fallback], Verdict], fallback: Fallback) -> None:
        verdict = on_cost = judge(PRIMARY_COST)
        if on_cost.outcome == "not testable on this corpus" and (other := judge(fallback)) != on_cost:
            evidence = f"{other.evidence} On the paper's cost it is not testable here. {on_cost.evidence}"
            verdict = replace(other, evidence=evidence)
        self.verdicts.append(replace(verdict, claim=self._heading + verdict.claim))


def det_figure(cells: Mapping[str, Cell]) -> Figure:
    """A DET curve for each named cell."""
    from ivkit.evaluation.plots import ErrorCurves, plot_det

    made = ((name, cell()) for name, cell in cells.items() if cell)
    return plot_det({name: ErrorCurves(trials.scores, trials.labels) for name, trials in made})


@dataclass(frozen=True)
class _OnDemand(Sequence[ScoredTrials]):
    """The cells' trials, of which only those in use are in memory."""

    cells: Sequence[Callable[[], ScoredTrials]]

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, index: Any) -> Any:
        return self.cells[index]()


def _paired(first: Cells, second: Cells) -> tuple[Sequence[ScoredTrials], Sequence[ScoredTrials]]:
    pairs = [(one, other) for one, other in zip(first, second, strict=True) if one and other]
    return _OnDemand([one for one, _ in pairs]), _OnDemand([other for _, other in pairs])


def _recalibrated(cell: Callable[[], ScoredTrials]) -> Cell:
    """A bound to compare a calibration with, never a result."""
    best = cache(lambda: Calibration().fit((trials := cell()).scores, trials.labels))
    return lambda: (trials := cell()).with_scores(best().transform(trials.scores))


def _measured(rows: Rows) -> dict[tuple[str, ...], list[Metrics | None]]:
    def metrics(trials: ScoredTrials) -> Metrics:
        speakers, known = (trials.model_speakers, trials.test_speakers), trials.known_among_unknown()
        return measure(trials.scores, trials.labels, p_target="sre12", speakers=speakers, known=known)

    return {labels: [metrics(cell()) if cell else None for cell in cells] for labels, cells in rows.items()}


def _shown(rows: Mapping[tuple[str, ...], Sequence[Metrics | None]], form: str, *names: str) -> list[list[Any]]:
    def numbers(metrics: Metrics) -> Numbers:
        return Numbers([metrics.values[name] for name in names], form, [metrics.intervals.get(name) for name in names])

    return [[*labels, *(cell and numbers(cell) for cell in cells)] for labels, cells in rows.items()]
