"""Metrics as a table, with a row for each set of trials."""

from collections.abc import Mapping

import numpy as np

from ...evaluation import Metrics, ScoredTrials, eer
from ...evaluation.table import figures
from .tables import Numbers, Table


def metrics_table(results: Mapping[str, Metrics]) -> Table:
    """A row of figures for each result, and below it a row of intervals if it has them."""
    rows = []
    for name, metrics in results.items():
        cells = [
            Numbers([metrics.values[key]], f"{{:.{row.digits}f}}", [metrics.intervals.get(key)])
            for key, row in figures().items()
        ]
        rows.append([name, *cells, metrics.targets, metrics.nontargets])
    costs = dict.fromkeys(
        ("averaged over " if len(metrics.points) > 1 else "at ") + " and ".join(map(str, metrics.points))
        for metrics in results.values()
    )
    columns = ["Trials", *(row.heading for row in figures().values()), "Targets", "Non-targets"]
    return Table("metrics", "", columns, rows, source=f"DCF is normalised, {'; '.join(costs)}.")


def format_metrics(results: Mapping[str, Metrics]) -> str:
    """The results as aligned text, for standard output."""
    return metrics_table(results).text()


def score_notes(trials: ScoredTrials, metrics: Metrics) -> list[str]:
    """What makes the figures of a score file misleading: reversed, uncalibrated or suspiciously perfect scores."""
    if metrics.eer_percent > 40 and (negated := 100 * eer(-trials.scores, trials.labels)) < 40:
        return [
            f"Targets score lower than non-targets: negated, these scores have an EER of {negated:.2f} %. If they are "
            "distances, negate them (ivkit eval --distances). If not, check the labels and the order of the files."
        ]
    notes = []
    if metrics.cllr > max(1, 2 * metrics.min_cllr) or np.abs(trials.scores).max() <= 1:
        notes.append("The scores do not look like calibrated LLRs, which act DCF and Cllr assume. See ivkit calibrate.")
    if metrics.eer_percent == 0:
        notes.append("No trial is wrong. Check that the scores are not the labels, and that no test was enrolled.")
    return notes
