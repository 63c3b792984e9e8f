"""`ivkit eval`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...errors import InputError

Missing = Annotated[
    Literal["error", "skip"], typer.Option(help="Stop at a trial that has no score, or skip it and count it.")
]


def evaluate(
    scores: Annotated[Path, typer.Argument(help="Lines of 'model test score', or a NIST score file.")],
    trials: Annotated[Path, typer.Argument(help="A Kaldi, VoxCeleb or NIST key, or a table with a header.")],
    p_target: Annotated[
        float | None, typer.Option(metavar="P", help="The target prior of the DCF.  [default: 0.01]")
    ] = None,
    point: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A named operating point: sre08, sre10, sre12, sre16, voxceleb or voxsrc."),
    ] = None,
    p_known: Annotated[
        float, typer.Option(metavar="P", help="With --point sre12, the weight of known non-targets.")
    ] = 0.5,
    utt2spk: Annotated[
        Path | None, typer.Option(help="Speakers for the intervals. Without it they are inferred from target trials.")
    ] = None,
    missing: Missing = "error",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
) -> None:
    """Measure EER, DCF and Cllr of a score file, with intervals."""
    from ..evaluate_files import evaluate_files
    from ..reports import format_metrics

    if point is not None and p_target is not None:
        raise InputError("--point and --p-target both set the operating point. Give one of them.")
    evaluation = evaluate_files(
        scores,
        trials,
        point=point or (0.01 if p_target is None else p_target),
        p_known=p_known,
        utt2spk=utt2spk,
        skip_missing=missing == "skip",
        report=report,
    )
    if as_json:
        print(json.dumps(evaluation.as_dict(), indent=2))
    else:
        print(format_metrics(evaluation.results), *evaluation.notes, sep="\n")
