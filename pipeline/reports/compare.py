"""Comparing runs or score files on the same trials: what `ivkit compare` does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...evaluation import OPERATING_POINTS, Interval, Metrics, ScoredTrials, measure, paired_differences
from ...evaluation.checks import check_p_known
from ...evaluation.points import Points, as_points
from ...evaluation.table import METRICS, figures
from ..formats.keys import read_scored_key
from ..formats.outputs import refuse_overwrite
from ..formats.trial_speakers import find_speakers
from .metrics import metrics_table, score_notes
from .page import Report
from .tables import Cell, Numbers, Table

File = Path | str


@dataclass(frozen=True)
class Comparison:
    """`results` has each system's metrics, and `differences` each later system's minus the first's, in their units."""

    results: dict[str, Metrics]
    differences: dict[str, dict[str, Interval]]
    notes: list[str]

    def table(self) -> Table:
        """A row for each system, followed by its paired difference from the first."""
        plain, rows, width = metrics_table(self.results), [], 1 + len(METRICS)
        for name, row in zip(self.results, plain.rows, strict=True):
            rows.append([*row[:width], ""])
            if name in self.differences:
                rows.append(_difference_row(self.differences[name]))
        first = next(iter(self.results.values()))
        source = (
            f"{first.targets:,} targets and {first.nontargets:,} non-targets. {plain.source} Lower is better.\n"
            "A system is better or worse than the first where the paired interval leaves out zero."
        )
        return Table("comparison", "", ["System", *plain.columns[1:width], "Against the first"], rows, source)

    def as_dict(self) -> dict[str, Any]:
        """Each system's figures under "systems", with its differences as [estimate, low, high]."""
        systems = {name: metrics.as_dict() for name, metrics in self.results.items()}
        for name, differences in self.differences.items():
            systems[name]["differences"] = {
                key: [value if math.isfinite(value) else None for value in each] for key, each in differences.items()
            }
        return {"systems": systems, "notes": self.notes}

    def __str__(self) -> str:
        return "\n".join([self.table().text(), *self.notes])


def compare_systems(
    systems: Sequence[File] | Mapping[str, File],
    trials: File | None = None,
    *,
    point: Points = 0.01,
    p_known: float = 0.5,
    utt2spk: File | None = None,
    skip_missing: bool = False,
    report: File | None = None,
) -> Comparison:
    """Measure runs' folders or score files on the same trials, and compare each with the first.

    A mapping gives the systems their names. `trials` defaults to the list of the first run among them. With
    `skip_missing`, the trials that every system scored are used. `report` is an HTML page with one DET plot.
    """
    points = as_points(point)
    check_p_known(p_known)
    named = systems if isinstance(systems, Mapping) else {str(path): path for path in systems}
    if len(named) < max(len(systems), 2):
        raise InputError(
            "a comparison needs two or more runs or score files, each given once. For one, use ivkit eval."
        )
    files = [_score_file(Path(path)) for path in named.values()]
    run = next(
        (file.parent for file in files if file.name == "scores.txt" and file.with_name("trials.txt").exists()), None
    )
    trials = trials or (run and run / "trials.txt")
    if not trials:
        raise InputError("score files do not say which trials are targets. Pass --trials with the labelled list.")
    if report is not None:
        refuse_overwrite(report, [*files, trials, utt2spk], "comparison report")

    key = read_scored_key(files, trials, skip_missing=skip_missing)
    *speakers, speaker_note = find_speakers(key.trials, utt2spk, run and run / "utterances.csv")
    known = key.trials["known"].to_numpy() if points == OPERATING_POINTS["sre12"] and "known" in key.trials else None
    first = ScoredTrials(key.scores[:, 0], key.trials["target"].to_numpy(), speakers[0], speakers[1], known)
    scored = {name: first.with_scores(column.copy()) for name, column in zip(named, key.scores.T, strict=True)}
    split, notes, results, differences = first.known_among_unknown(), list(key.notes), {}, {}
    for name, each in scored.items():
        if results:
            found = paired_differences([each], [first], p_target=points, p_known=p_known).values()
            differences[name] = {
                figure: Interval(*(row.scale * value for value in interval))
                for (figure, row), interval in zip(figures().items(), found, strict=True)
            }
        results[name] = measure(
            each.scores, each.labels, p_target=points, speakers=(speakers[0], speakers[1]), known=split, p_known=p_known
        )
        notes += [f"{name}: {note}" for note in score_notes(each, results[name])]
    if split is not None:
        notes.append(f"DCF is SRE12's primary cost, with P_known {p_known:g}.")
    notes.append(speaker_note if results[next(iter(named))].intervals else "There are too few speakers for intervals.")
    if len(named) > 2:
        notes.append("The best of several systems looks better than it is. Confirm a choice on other speakers.")
    comparison = Comparison(results, differences, notes)

    if report is not None:
        from ...evaluation.plots import plot_det

        page = Report(f"Comparison of {len(named)} systems", notes)
        page.add_table(replace(comparison.table(), caption="Results"))
        page.add_figure(plot_det(scored), "DET curves: lower and further left is better. A dot marks the EER.")
        page.add_facts("Scores", dict(zip(named, files, strict=True)))
        page.add_facts("Inputs", {"Trials": trials} | ({"Speakers": utt2spk} if utt2spk else {}))
        page.write(report)
    return comparison


def _score_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if not (path / "scores.txt").exists():
        inside = [str(file.parent) for file in sorted(path.glob("*/scores.txt")) if file.parent.name != "previous"]
        remedy = f"Give runs within it, such as {inside[0]}" if inside else "Give a finished run of one system"
        raise InputError(f"{path} holds no scores.txt. {remedy}, or a score file.")
    return path / "scores.txt"


def _difference_row(differences: Mapping[str, Interval]) -> list[Cell]:
    cells: list[Cell] = []
    findings: dict[str, list[str]] = {"better": [], "worse": []}
    for key, row in figures().items():
        estimate, low, high = differences[key]
        cells.append(Numbers([estimate], f"{{:+.{row.digits}f}}", [(low, high) if math.isfinite(high) else None]))
        if not low <= 0 <= high:
            findings["better" if high < 0 else "worse"].append(row.label)
    clear = (
        f"{word} in {'all' if len(labels) == len(METRICS) else ', '.join(labels)}"
        for word, labels in findings.items()
        if labels
    )
    return ["  minus the first", *cells, "; ".join(clear) or "too close to call"]
