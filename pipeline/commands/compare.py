"""`ivkit compare`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from .evaluate import AsJson, Missing, PKnown, Point, PTarget, ReportFile, Speakers, operating_point


def compare(
    systems: Annotated[
        list[Path], typer.Argument(metavar="RUN_OR_SCORES...", help="Folders of finished runs, or score files.")
    ],
    trials: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The labelled trials.  [default: those of the first run]")
    ] = None,
    p_target: PTarget = None,
    point: Point = None,
    p_known: PKnown = 0.5,
    utt2spk: Speakers = None,
    missing: Missing = "error",
    as_json: AsJson = False,
    report: ReportFile = None,
) -> None:
    """Compare systems with the first one, on the same trials."""
    from ..reports.compare import compare_systems

    comparison = compare_systems(
        systems,
        trials,
        point=operating_point(point, p_target),
        p_known=p_known,
        utt2spk=utt2spk,
        skip_missing=missing == "skip",
        report=report,
    )
    print(json.dumps(comparison.as_dict(), indent=2) if as_json else comparison)
