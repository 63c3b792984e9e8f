"""`ivkit calibrate train` and `ivkit calibrate apply`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from .evaluate import Enroll, Missing, Utterances

app = typer.Typer(help="Turn scores into calibrated LLRs, or fuse systems.", no_args_is_help=True)

Scores = Annotated[list[Path], typer.Argument(help="A score file for each system. Several are fused.")]


@app.command()
def train(
    scores: Scores,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL.npz", help="Where to store the result.")],
    trials: Annotated[
        Path | None, typer.Option(help="The labelled trials to learn from, unless the one score file has the labels.")
    ] = None,
    prior: Annotated[float, typer.Option(metavar="P", help="The target prior near which LLRs matter most.")] = 0.5,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Calibrate by this column of the trials. Repeat it, from coarse to fine."),
    ] = None,
    quality: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Let the slope and offset depend on this column of numbers, such as dur."),
    ] = None,
    utterances: Utterances = None,
    enroll: Enroll = None,
    min_targets: Annotated[int, typer.Option(min=1, help="A smaller cell uses its parent's function.")] = 100,
    missing: Missing = "error",
) -> None:
    """Learn a calibration or fusion by logistic regression."""
    from ..calibrate_files import train_calibration

    lines = train_calibration(
        scores,
        trials,
        output,
        prior=prior,
        by=by or (),
        quality=quality or (),
        utterances=utterances or (),
        enroll=enroll,
        min_targets=min_targets,
        skip_missing=missing == "skip",
    )
    print(*lines, sep="\n")


@app.command()
def apply(
    model: Annotated[Path, typer.Argument(help="What 'ivkit calibrate train' stored.")],
    scores: Scores,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write 'model test LLR' lines.")],
    trials: Annotated[
        Path | None, typer.Option(help="The pairs to write, with any columns of training. Labels are not needed.")
    ] = None,
    utterances: Utterances = None,
    enroll: Enroll = None,
    check_order: Annotated[
        bool, typer.Option(help="Refuse systems whose names or scores show another order than in training.")
    ] = True,
    missing: Missing = "error",
) -> None:
    """Write calibrated LLRs. Give the systems in the order of training."""
    from ..calibrate_files import apply_calibration

    lines = apply_calibration(
        model,
        scores,
        output,
        trials=trials,
        utterances=utterances or (),
        enroll=enroll,
        check_order=check_order,
        skip_missing=missing == "skip",
    )
    print(*lines, sep="\n", file=sys.stderr)
