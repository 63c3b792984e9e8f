"""A labelled trial list joined to the scores of one or more systems."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ...errors import InputError
from .scores import read_scores_for
from .trials import read_trials


@dataclass(frozen=True)
class ScoredKey:
    """The trials that every system scored, their `scores` (trials, systems), and what was left out."""

    trials: pl.DataFrame
    scores: np.ndarray
    skipped: int
    notes: list[str]


def read_scored_key(
    score_paths: Sequence[Path | str], trials_path: Path | str, *, skip_missing: bool = False
) -> ScoredKey:
    """Read a key and its scores. Among the trials returned are both targets and non-targets."""
    trials = read_trials(trials_path)
    if "target" not in trials:
        raise InputError(f"{trials_path} has no labels. Give a list whose lines are 'model test target|nontarget'.")
    notes = []
    if "scored" in trials and not trials["scored"].all():
        notes.append(f"{(~trials['scored']).sum():,} trials that the key marks as not to be scored were left out.")
        trials = trials.filter("scored")
    _require_both_classes(trials, f"{trials_path} has")

    systems = []
    for path in score_paths:
        column, unused = read_scores_for(trials, trials_path, path, skip_missing=skip_missing)
        systems.append(column)
        if unused:
            notes.append(f"{unused:,} scores in {Path(path).name} belong to no trial and were not used.")
    scores = np.column_stack(systems)
    missing = np.isnan(scores.sum(axis=1))
    if skipped := int(missing.sum()):
        targets = trials["target"].filter(pl.Series(missing)).sum()
        notes.append(f"{skipped:,} trials without a score were skipped, {targets:,} of them targets.")
        trials, scores = trials.filter(pl.Series(~missing)), scores[~missing]
        _require_both_classes(trials, f"without the {skipped:,} trials that lack a score, {trials_path} has")
    return ScoredKey(trials, scores, skipped, notes)


def _require_both_classes(trials: pl.DataFrame, subject: str) -> None:
    if trials["target"].all() or not trials["target"].any():
        lacking = "non-targets" if trials["target"].any() else "targets"
        raise InputError(f"{subject} no {lacking} among its {trials.height:,} trials. Both kinds of trial are needed.")
