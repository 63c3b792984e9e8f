"""A labelled trial list joined to the scores of one or more systems."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ...errors import InputError
from .atomic import same_file
from .lists import Groups
from .quoting import quoted
from .scores import BARE, NAMELESS_LAYOUTS, read_scores_for
from .trials import TRIAL_LAYOUTS, read_labelled, trial_notes

# Files that hold both the scores and their labels.
_LABELLED_SCORES = (
    ("model", "test", "score", "label"),
    ("model", "test", "label", "score"),
    ("label", "model", "test", "score"),
    ("model", "test", "score"),  # Recognised only to say that it needs a key.
    *NAMELESS_LAYOUTS,
)


@dataclass(frozen=True)
class ScoredKey:
    """The trials that every system scored, their `scores` (trials, systems), and what was left out.

    `trials` has `model` and `test` only if the files name the trials.
    """

    trials: pl.DataFrame
    scores: np.ndarray
    skipped: int
    notes: list[str]


def read_scored_key(
    score_paths: Sequence[Path | str],
    trials_path: Path | str | None,
    *,
    skip_missing: bool = False,
    groups: Groups | None = None,
) -> ScoredKey:
    """Read a key and its scores. Among the trials returned are both targets and non-targets.

    One system needs no key if its file holds the labels too. It may also be two files of bare scores: those of the
    targets, and in place of the key those of the non-targets.
    `groups`, from an enrolment list, shows the tests that are in their own model.
    """
    if trials_path is None:
        return _read_alone(score_paths, groups)
    trials = read_labelled(trials_path, (*TRIAL_LAYOUTS, BARE), with_scores=False)
    if "score" in trials:
        return _join_classes(score_paths, trials_path, trials)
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
            notes.append(f"{unused:,} scores in {path} belong to no trial and were not used.")
    scores = np.column_stack(systems)
    missing = np.isnan(scores.sum(axis=1))
    if skipped := int(missing.sum()):
        targets = trials["target"].filter(pl.Series(missing)).sum()
        notes.append(f"{skipped:,} trials without a score were skipped, {targets:,} of them targets.")
        trials, scores = trials.filter(pl.Series(~missing)), scores[~missing]
        _require_both_classes(trials, f"without the {skipped:,} trials that lack a score, {trials_path} has")
    return ScoredKey(trials, scores, skipped, notes + _notes(trials, groups))


def _read_alone(paths: Sequence[Path | str], groups: Groups | None) -> ScoredKey:
    trials = read_labelled(paths[0], _LABELLED_SCORES, with_scores=True)
    if len(paths) > 1 or not {"score", "target"} <= set(trials.columns):
        raise InputError(
            f"{paths[0]} needs a trial list with labels. Only a single file with both scores and labels, "
            "such as 'score target|nontarget' lines, needs none."
        )
    _require_both_classes(trials, f"{paths[0]} has")
    return ScoredKey(trials.drop("score"), trials["score"].to_numpy()[:, None], 0, _notes(trials, groups))


def _join_classes(paths: Sequence[Path | str], nontargets_path: Path | str, nontargets: pl.DataFrame) -> ScoredKey:
    targets = read_labelled(paths[0], _LABELLED_SCORES, with_scores=True)
    if len(paths) > 1 or targets.columns != nontargets.columns or same_file(paths[0], nontargets_path):
        raise InputError(
            f"{nontargets_path} holds one number a line, so it names no trials. Give a list of "
            "'model test target|nontarget' lines, or two files of bare scores: the targets', then the non-targets'."
        )
    if targets.height == nontargets.height > 2 and set(nontargets["score"].unique()) in ({0, 1}, {-1, 1}):
        raise InputError(f"{nontargets_path} seems to hold labels. Put each beside its score, as 'score label' lines.")
    trials = pl.concat([targets.with_columns(target=True), nontargets.with_columns(target=False)])
    note = (
        f"{Path(paths[0]).name} was read as the targets' scores, and {Path(nontargets_path).name} as the non-targets'."
    )
    return ScoredKey(trials.drop("score"), trials["score"].to_numpy()[:, None], 0, [note])


def _notes(trials: pl.DataFrame, groups: Groups | None) -> list[str]:
    if "model" not in trials:
        return []
    if groups is None:
        own = trials.filter(pl.col("model") == pl.col("test"))
        finding = "have the same name on both sides, such as {}. If a recording is compared with itself there, the"
    else:
        members = [(model, name) for model, names in groups.items() for name in names]
        enrolled = pl.DataFrame(members, {"model": pl.Categorical, "test": pl.Categorical}, orient="row")
        own = trials.join(enrolled, on=["model", "test"], how="semi")
        finding = "test an utterance that is in the model's own enrolment, such as {}, so the"
    found = (
        [f"{own.height:,} trials {finding.format(quoted(own['test'][0]))} results are too good."] if own.height else []
    )
    return trial_notes(trials) + found


def _require_both_classes(trials: pl.DataFrame, subject: str) -> None:
    if trials["target"].all() or not trials["target"].any():
        lacking = "non-targets" if trials["target"].any() else "targets"
        raise InputError(f"{subject} no {lacking} among its {trials.height:,} trials. Both kinds of trial are needed.")
