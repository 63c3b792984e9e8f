"""Metrics as a table, with a row for each set of trials."""

from collections.abc import Mapping

from ...evaluation import Metrics
from .tables import Numbers, Table

_COLUMNS = {
    "eer_percent": ("EER %", 2),
    "min_dcf": ("min DCF", 3),
    "act_dcf": ("act DCF", 3),
    "cllr": ("Cllr", 3),
    "min_cllr": ("min Cllr", 3),
}


def metrics_table(results: Mapping[str, Metrics]) -> Table:
    """A row of figures for each result, and below it a row of intervals if it has them."""
    rows = []
    for name, metrics in results.items():
        figures = [
            Numbers([getattr(metrics, key)], f"{{:.{digits}f}}", [metrics.intervals.get(key)])
            for key, (_, digits) in _COLUMNS.items()
        ]
        rows.append([name, *figures, metrics.targets, metrics.nontargets])
    costs = dict.fromkeys(
        ("averaged over " if len(metrics.points) > 1 else "at ") + " and ".join(map(str, metrics.points))
        for metrics in results.values()
    )
    columns = ["Trials", *(heading for heading, _ in _COLUMNS.values()), "Targets", "Non-targets"]
    return Table("metrics", "", columns, rows, source=f"DCF is normalised, {'; '.join(costs)}.")


def format_metrics(results: Mapping[str, Metrics]) -> str:
    """The results as aligned text, for standard output."""
    return metrics_table(results).text()
