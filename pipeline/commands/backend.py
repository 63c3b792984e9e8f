"""`ivkit backend`: PLDA and cosine scoring for embeddings of any origin."""

from pathlib import Path
from typing import Annotated, Literal, cast

import typer
from typer import Argument, Option

app = typer.Typer(help="Train, adapt, score and export a back end for any embeddings.", no_args_is_help=True)

Model = Annotated[Path, Argument(help="A back end, a run's model.npz, or a Kaldi PLDA model.")]
Vectors = Annotated[Path, Argument(help="Vectors: .npz with 'ids' and 'vectors', Kaldi .ark or .scp, or .csv.")]
Missing = Annotated[Literal["error", "skip"], Option(help="What to do about an utterance that has no vector.")]


@app.command()
def train(
    vectors: Vectors,
    utt2spk: Annotated[Path, Argument(help="Lines of 'utterance speaker'. Other vectors are left out.")],
    model: Annotated[Path, Argument(help="The back end to write (.npz).")],
    scorer: Annotated[Literal["plda", "cosine"], Option(help="How to compare vectors.")] = "plda",
    center: Annotated[bool, Option(help="Subtract the training mean.")] = True,
    whiten: Annotated[bool, Option(help="Make the training covariance the identity.")] = True,
    length_norm: Annotated[bool, Option(help="Scale each vector to unit length.")] = True,
    lda_dim: Annotated[int | None, Option(help="Reduce to this dimension by LDA.")] = None,
    reduce_dim: Annotated[int | None, Option(help="Reduce to this dimension by PLDA.")] = None,
    rank: Annotated[int | None, Option(help="Of the speaker subspace; by default as high as possible.")] = None,
    iterations: Annotated[int, Option(help="Rounds of EM.")] = 10,
    shrinkage: Annotated[float, Option(help="0 to 1, of the between-speaker covariance. For few speakers.")] = 0.0,
    within_shrinkage: Annotated[float, Option(help="0 to 1, of the within-speaker covariance.")] = 0.0,
    renormalize: Annotated[bool, Option(help="Restore the length of an averaged enrolment vector.")] = False,
    normalization: Annotated[Literal["none", "s-norm", "adaptive"], Option(help="Of the scores.")] = "none",
    cohort: Annotated[Path | None, Option(help="Vectors to normalise against; by default the training ones.")] = None,
    cohort_top: Annotated[int, Option(help="The highest cohort scores that adaptive S-norm uses.")] = 200,
    missing: Missing = "error",
) -> None:
    """Train a back end on labelled vectors."""
    from ..embeddings import train_backend

    notes = train_backend(
        vectors,
        utt2spk,
        model,
        cohort=cohort,
        skip_missing=missing == "skip",
        scorer=scorer,
        center=center,
        whiten=whiten,
        length_norm=length_norm,
        lda_dim=lda_dim,
        reduce_dim=reduce_dim,
        rank=rank,
        iterations=iterations,
        shrinkage=shrinkage,
        within_shrinkage=within_shrinkage,
        renormalize=renormalize,
        normalization=normalization,
        cohort_top=cohort_top,
    )
    print(*notes, sep="\n")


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
    # The scores themselves may be going down a pipe or to /dev/stdout.
    typer.echo("\n".join(notes), err=scores.is_symlink() or not scores.is_file())


@app.command()
def adapt(
    model: Model,
    vectors: Vectors,
    adapted: Annotated[Path, Argument(help="The adapted back end to write (.npz).")],
    within_share: Annotated[float, Option(help="Share of the new variance that is within speakers.")] = 0.75,
    between_share: Annotated[float, Option(help="Share of the new variance that is between speakers.")] = 0.25,
) -> None:
    """Adapt a back end to unlabelled vectors of a new domain."""
    from ..embeddings import adapt_backend

    print(*adapt_backend(model, vectors, adapted, within_share=within_share, between_share=between_share), sep="\n")


@app.command()
def export(
    model: Model,
    folder: Annotated[Path, Argument(help="Where to write the files.")],
    to: Annotated[Literal["kaldi", "pyannote"], Option(help="Kaldi's programs, or pyannote's VBx diarisation.")],
) -> None:
    """Write a back end in another toolkit's format."""
    from ..embeddings import export_backend

    print(*export_backend(model, folder, to=to), sep="\n")
