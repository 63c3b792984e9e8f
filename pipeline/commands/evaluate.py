"""`ivkit eval`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...errors import InputError

Missing = Annotated[
    Literal["error", "skip"], typer.Option(help="Stop at a trial that has no score, or skip it and count it.")
]
PTarget = Annotated[float | None, typer.Option(metavar="P", help="The target prior of the DCF.  [default: 0.01]")]
Point = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A named operating point: sre08, sre10, sre12, sre16, voxceleb or voxsrc."),
]
PKnown = Annotated[float, typer.Option(metavar="P", help="With --point sre12, the weight of known non-targets.")]
Speakers = Annotated[
    Path | None, typer.Option(help="Speakers for the intervals. Without it they are inferred from target trials.")
]
Utterances = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]FILE", help="Add columns from a per-utterance file: utt2dur, utt2lang or a CSV table."
    ),
]
Enroll = Annotated[Path | None, typer.Option(help="Each model's utterances, for the models' side of --utterances.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
ReportFile = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with plots.")]


def operating_point(point: str | None, p_target: float | None) -> str | float:
    """What --point or --p-target asks for."""
    if point is not None and p_target is not None:
        raise InputError("--point and --p-target both set the operating point. Give one of them.")
    return point or (0.01 if p_target is None else p_target)


def evaluate(
    scores: Annotated[Path, typer.Argument(help="Lines of 'model test score', or a NIST score file.")],
    trials: Annotated[
        Path | None,
        typer.Argument(help="A Kaldi, VoxCeleb or NIST key, or a table with a header."),
    ] = None,
    p_target: PTarget = None,
    point: Point = None,
    p_known: PKnown = 0.5,
    utt2spk: Speakers = None,
    utterances: Utterances = None,
    enroll: Enroll = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Give rows for this column.  [default: every column]")
    ] = None,
    distances: Annotated[bool, typer.Option("--distances", help="Lower scores mean the same speaker.")] = False,
    missing: Missing = "error",
    as_json: AsJson = False,
    report: ReportFile = None,
) -> None:
    """Measure EER, DCF and Cllr of a score file, with intervals.

    A file of 'score label' lines needs no TRIALS. Two files with one number a line are the scores of the targets and
    of the non-targets.
    """
    from ..evaluate_files import evaluate_files

    evaluation = evaluate_files(
        scores,
        trials,
        point=operating_point(point, p_target),
        p_known=p_known,
        utt2spk=utt2spk,
        utterances=utterances or (),
        enroll=enroll,
        by=by or (),
        distances=distances,
        skip_missing=missing == "skip",
        report=report,
    )
    print(json.dumps(evaluation.as_dict(), indent=2) if as_json else evaluation)
