"""What the recipes that reproduce a paper share: a system for each sex, and writing out the findings."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import polars as pl

from ..errors import InputError
from .corpora import with_role
from .experiment import Experiment
from .formats.atomic import replacing
from .formats.quoting import examples
from .reports import Report, Table, Verdict
from .system import System, prepare

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POOLED = "all"
_NUMBER = re.compile(r"(?<![\d.])[-+]?\d+(?:,\d{3})*(?:\.\d+)?")


def systems_by_sex(
    experiment: Experiment, table: pl.DataFrame, *, pool: bool, quality: bool = False, setting: str = "pool_sexes"
) -> dict[str, System]:
    """Prepared systems under "m" and "f", for the sexes that `table` has, or with `pool` one system under "all".

    `setting` is the recipe's own name for `pool`, which messages offer as the remedy.
    """
    parts = {POOLED: table}
    if not pool:
        remedy = f"or use one system for everyone with --set {setting}=true."
        if len(unknown := table.filter(pl.col("sex").is_null())["speaker"].unique().sort()):
            raise InputError(
                f"This recipe trains a system for each sex, but the corpus gives none for {len(unknown):,} speakers "
                f"({examples(unknown)}). Add a sex column or a spk2gender file, {remedy}"
            )
        parts = {sex: rows for sex in ("m", "f") if (rows := table.filter(sex=sex)).height}
        for sex, rows in parts.items():
            if with_role(rows, "ubm").is_empty():
                raise InputError(f"No speaker of the sex '{sex}' is left to train on. Add some, {remedy}")
    systems = {sex: System(experiment, rows, quality=quality) for sex, rows in parts.items()}
    prepare(*systems.values())
    return systems


def publish(
    experiment: Experiment,
    title: str,
    tables: Sequence[tuple[Table, Table | None]],
    verdicts: Sequence[Verdict],
    figures: Sequence[tuple[str, "Figure", str]] = (),
) -> None:
    """Write `tables/`, `figures/`, `results.json` and `report.html`, and print the tables and verdicts.

    `tables` pairs each of ours with the published one, if any. `figures` has each one's name, figure and caption.
    """
    with experiment.stage("report"):
        report = Report(title)
        if verdicts:
            report.add_verdicts(verdicts)
        for table, published in tables:
            experiment.write_table(table)
            report.add_table(table, published)
        for name, figure, caption in figures:
            for suffix in ("png", "pdf"):
                with replacing(experiment.output(f"figures/{name}.{suffix}")) as partial:
                    figure.savefig(partial, format=suffix, dpi=110)
            report.add_figure(figure, caption)
        results = {
            "format": 1,
            "tables": {table.name: _record(table) for table, _ in tables},
            "verdicts": [asdict(verdict) for verdict in verdicts],
            "notes": experiment.notes,
            "seconds": experiment.seconds,
            "settings": experiment.settings.flat(),
        }
        with replacing(experiment.output("results.json")) as partial:
            partial.write_text(json.dumps(results, indent=2) + "\n")
        print(*(table.text() for table, _ in tables), "\n".join(map(str, verdicts)), sep="\n\n")
        experiment.write_report(report)


def _record(table: Table) -> dict[str, Any]:
    """The table with `numbers` shaped like its rows: [1.32, 0.17] for "1.32 (0.17)", and nothing for a label."""
    numeric = table.numeric
    numbers = [
        [
            [float(number.replace(",", "")) for number in _NUMBER.findall(cell)] if figures else []
            for cell, figures in zip(row, numeric, strict=True)
        ]
        for row in table.rows
    ]
    return asdict(table) | {"numbers": numbers}
