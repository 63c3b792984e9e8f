"""Writing out the findings of a recipe that reproduces a paper."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from ..formats.atomic import replacing
from ..reports import Report, Table, Verdict
from .experiment import Experiment

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def publish(
    experiment: Experiment,
    title: str,
    tables: Sequence[tuple[Table, Table | None]],
    verdicts: Sequence[Verdict],
    figures: Sequence[tuple[str, "Figure", str]] = (),  # noqa: UP037  Unquoted, it would break inspect.signature.
) -> None:
    """Write `tables/`, `figures/`, `results.json` and `report.html`, and print the tables and verdicts.

    `tables` pairs each of ours with the published one, if any. Such a table is exported twice, as NAME and as
    NAME_with_published. `figures` has each one's name, figure and caption.
    """
    with experiment.stage("report"):
        report = Report(title)
        if verdicts:
            report.add_verdicts(verdicts)
        for table, published in tables:
            for beside in [None, published] if published else [None]:
                paths = [experiment.output(f"tables/{name}") for name in table.files(beside)]
                table.write(paths[0].parent, beside)
            report.add_table(table, published)
        for name, figure, caption in figures:
            for suffix in ("png", "pdf"):
                with replacing(experiment.output(f"figures/{name}.{suffix}")) as partial:
                    figure.savefig(partial, format=suffix, dpi=110)
            report.add_figure(figure, caption)
        results = {
            "format": 1,
            "tables": {table.name: table.record() for table, _ in tables},
            "verdicts": [asdict(verdict) for verdict in verdicts],
            "notes": experiment.notes,
            "seconds": experiment.seconds,
            "settings": experiment.settings.flat(),
        }
        with replacing(experiment.output("results.json")) as partial:
            partial.write_text(json.dumps(results, indent=2) + "\n")
        print(*(table.text() for table, _ in tables), "\n".join(map(str, verdicts)), sep="\n\n")
        experiment.write_report(report)
