"""Overlaps between training, enrolment and test that make results look better than they are."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..formats.quoting import examples
from .corpus import Protocol
from .table import TRAINING_ROLES, among, has_role

SLICE_TRIALS = 500_000
OPTIMISTIC = "results may be optimistic"
NO_FAIR_TEST = "their plain scores are too good, and a likelihood ratio can rest only on the model's other recordings"


def overlap_notes(
    table: pl.DataFrame, protocol: Protocol, audio: Sequence[str] | np.ndarray | None = None
) -> list[str]:
    """One sentence for each kind of overlap.

    `audio` has one key per row, equal where the audio is. By default that means the same stretch of the same
    path; keys made from the files' contents also find copies.
    """
    clip = pl.struct("path", "side", "start", "end", "parts").rank("dense")
    table = table.with_columns((clip if audio is None else pl.Series(audio)).alias("audio"))
    enrollments = protocol.enrollments()
    enrolled = enrollments.join(table, on="id", suffix="_of_row")
    tests = table.filter(among("id", protocol.trials["test"].unique()))
    evaluation = table.filter(among("id", tests["id"]) | among("id", enrollments["id"]))
    training = table.filter(has_role(*TRAINING_ROLES))

    def trials_sharing(column: str) -> pl.DataFrame:
        pairs = enrolled.select("model", column).unique().join(tests.select(column, test="id"), on=column)
        # In slices, as a join needs several times the memory of its keys.
        slices = protocol.trials.iter_slices(max(SLICE_TRIALS, pairs.height)) if pairs.height else []
        shared = [part.join(pairs, on=["model", "test"], how="semi", maintain_order="left") for part in slices]
        return pl.concat([protocol.trials.clear(), *shared])

    speakers = evaluation.join(training, on="speaker", how="semi")["speaker"].unique().sort()
    files = evaluation.join(training, on="audio", how="semi")["id"].sort()
    same_audio = trials_sharing("audio")
    same_session = trials_sharing("session").join(same_audio, on=["model", "test"], how="anti", maintain_order="left")
    findings = [
        ("Training and evaluation share speakers", speakers, OPTIMISTIC),
        ("Training and evaluation share audio", files, OPTIMISTIC),
        ("Some trials test a recording that their model was enrolled on", _names(same_audio), NO_FAIR_TEST),
        ("Some target trials stay within one session", _names(same_session.filter("target")), OPTIMISTIC),
    ]
    return [
        f"{finding} ({len(items):,}: {examples(items)}), so {consequence}."
        for finding, items, consequence in findings
        if len(items)
    ]


def _names(trials: pl.DataFrame) -> pl.Series:
    return trials["model"] + " " + trials["test"]
