"""Metrics as a table, with a row for each set of trials."""

from collections.abc import Mapping

from ...evaluation import Metrics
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
