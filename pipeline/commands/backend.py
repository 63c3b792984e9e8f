"""`ivkit backend`: PLDA and cosine scoring for embeddings of any origin."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_args

import typer
from typer import Argument, Option

from ...errors import InputError
from ...plda.options import AUTOMATIC, Options

app = typer.Typer(help="Train, adapt, score and export a back end for any embeddings.", no_args_is_help=True)

Model = Annotated[Path, Argument(help="A back end, a run's model.npz, Kaldi's plda or its folder, or 'cosine'.")]
Vectors = Annotated[Path, Argument(help="Vectors: .npz, .npy or a folder of them, Kaldi .ark or .scp, .csv or .txt.")]
Missing = Annotated[Literal["error", "skip"], Option(help="What to do about an utterance with no usable vector.")]


def _report(notes: list[str], output: Path) -> None:
    """The output itself may be going down a pipe or to /dev/stdout, and the notes must stay out of it."""
    typer.echo("\n".join(notes), err=output.is_symlink() or not output.is_file())


def _share(text: str) -> float | str:
    return text if text == "auto" else float(text)


def _with_backend_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Options` in place of the command's `**options`."""
    *parameters, _ = inspect.signature(command).parameters.values()
    for field in fields(Options):
        (kind, text), default = get_args(field.type), field.default
        more: dict[str, Any] = {}
        if field.name == "whiten":  # A pair of flags, of which neither means "auto".
            kind, default, more = bool | None, None, {"show_default": "auto"}
        elif field.name in AUTOMATIC:
            kind, more = str, {"parser": _share, "metavar": "SHARE|auto"}
        annotation = Annotated[kind, Option(help=text, **more)]
        parameters.append(
            inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    cast(Any, command).__signature__ = inspect.Signature(parameters)
    return command


@app.command()
@_with_backend_options
def train(
    vectors: Vectors,
    utt2spk: Annotated[Path, Argument(help="Lines of 'utterance speaker'. Other vectors are left out.")],
    model: Annotated[Path, Argument(help="The back end to write (.npz).")],
    utt2session: Annotated[Path | None, Option(help="Lines of 'utterance session', for the automatic choice.")] = None,
    cohort: Annotated[Path | None, Option(help="Vectors to normalise against; by default the training ones.")] = None,
    missing: Missing = "error",
    whiten_share: Annotated[float | None, Option(help="From 0 (--no-whiten) to 1 (--whiten).")] = None,
    **options: Any,
) -> None:
    """Train a back end on labelled vectors. It chooses the whitening and shrinkage that you do not give."""
    from ..embeddings import train_backend

    if whiten_share is not None and options["whiten"] is not None:
        raise InputError("--whiten-share takes the place of --whiten and --no-whiten. Give only one.")
    options["whiten"] = next(value for value in (whiten_share, options["whiten"], "auto") if value is not None)
    options |= {"utt2session": utt2session, "cohort": cohort, "skip_missing": missing == "skip"}
    _report(train_backend(vectors, utt2spk, model, **options), model)


@app.command()
def score(
    model: Model,
    vectors: Vectors,
    trials: Annotated[Path, Argument(help="A Kaldi, VoxCeleb or NIST trial list, or unlabelled pairs.")],
    scores: Annotated[Path, Argument(help="The list of 'model test score' to write.")],
    enroll: Annotated[Path | None, Option(help="Lines of 'model utterance utterance ...'.")] = None,
    rule: Annotated[
        str | None,
        Option(help="ivector-average, multi-session, score-average, max-score or stats-scaling. Default: the model's."),
    ] = None,
    missing: Missing = "error",
    kaldi_length_norm: Annotated[bool, Option(help="For a Kaldi model: Kaldi's --normalize-length.")] = True,
) -> None:
    """Score a list of trials."""
    from ...plda import Rule
    from ..embeddings import score_trials

    notes = score_trials(
        model,
        vectors,
        trials,
        scores,
        enroll=enroll,
        rule=cast(Rule | None, rule),
        skip_missing=missing == "skip",
        kaldi_length_norm=kaldi_length_norm,
    )
    _report(notes, scores)


@app.command()
def adapt(
    model: Model,
    vectors: Vectors,
    adapted: Annotated[Path, Argument(help="The adapted back end to write (.npz).")],
    within_share: Annotated[float, Option(help="Share of the new variance that is within speakers.")] = 0.75,
    between_share: Annotated[float, Option(help="Share of the new variance that is between speakers.")] = 0.25,
    missing: Missing = "error",
) -> None:
    """Adapt a back end to unlabelled vectors of a new domain."""
    from ..embeddings import adapt_backend

    shares = {"within_share": within_share, "between_share": between_share}
    _report(adapt_backend(model, vectors, adapted, skip_missing=missing == "skip", **shares), adapted)


@app.command()
def export(
    model: Model,
    folder: Annotated[Path, Argument(help="Where to write the files.")],
    to: Annotated[Literal["kaldi", "pyannote"], Option(help="Kaldi's programs, or pyannote's VBx diarisation.")],
) -> None:
    """Write a back end in another toolkit's format."""
    from ..embeddings import export_backend

    print(*export_backend(model, folder, to=to), sep="\n")
