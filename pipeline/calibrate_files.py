"""Calibrating and fusing score files: what `ivkit calibrate` does."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ..errors import InputError
from ..evaluation import GroupedCalibration, OperatingPoint, QualityCalibration, cllr
from ..evaluation.profile import score_profiles
from .formats.calibrations import StoredCalibration, check_systems, logarithms, read_calibration, write_calibration
from .formats.keys import read_scored_key
from .formats.lists import read_groups
from .formats.outputs import refuse_overwrite
from .formats.scores import read_scores, read_scores_for, write_scores
from .formats.trial_columns import class_columns, measure_columns
from .formats.trials import read_trials
from .formats.utterance_columns import add_utterance_columns, utterance_paths

File = Path | str


def train_calibration(
    scores: Sequence[File],
    trials: File | None,
    model: File,
    *,
    prior: float = 0.5,
    by: Sequence[str] = (),
    quality: Sequence[str] = (),
    utterances: Sequence[File] = (),
    enroll: File | None = None,
    min_targets: int = 100,
    skip_missing: bool = False,
) -> list[str]:
    """Learn to calibrate one score file, or to fuse several, and store that in `model`. Returns lines that describe it.

    `by` names condition columns, from coarse to fine, whose cells get functions of their own. `quality` names columns
    of numbers, such as a duration, on which the slope and the offset then depend; `NAME` brings `model_NAME` with it.
    Columns come from the trial list and from the per-utterance files `utterances`; `enroll` lists each model's
    utterances.
    """
    OperatingPoint(prior)  # Refuses an impossible prior before any file is read.
    refuse_overwrite(model, [*scores, trials, enroll, *utterance_paths(utterances)], "calibration")
    if (utterances or enroll) and not (by or quality):
        raise InputError("--utterances and --enroll only add columns. Name those to use with --by or --quality.")
    enrolled = read_groups(enroll) if enroll else None
    key = read_scored_key(scores, trials, skip_missing=skip_missing, groups=enrolled)
    table, by = add_utterance_columns(key.trials, utterances, enrolled), [name.lower() for name in by]
    labels, groups = table["target"].to_numpy(), class_columns(table, by)
    grouped = GroupedCalibration(prior, min_targets).fit(key.scores, labels, groups)
    calibration = StoredCalibration(grouped, by, list(map(str, scores)), score_profiles(key.scores, labels))

    lines = [f"Trained on {labels.sum():,} targets and {(~labels).sum():,} non-targets at a prior of {prior:g}."]
    lines += _describe_cells(calibration)
    llrs = grouped.transform(key.scores, groups)
    if quality:
        sides = (
            [each for each in (name, f"model_{name}") if each in table] or [name] for name in map(str.lower, quality)
        )
        calibration.measures = list(dict.fromkeys(name for names in sides for name in names))
        measures = measure_columns(table, calibration.measures)
        calibration.logs = np.array([_is_better_as_logarithm(column) for column in measures.T])
        measures, before = logarithms(measures, calibration.logs), cllr(llrs, labels)
        # Each coefficient has a standard normal prior, whose weight falls as the rarer class grows.
        penalty = 1 / min(labels.sum(), (~labels).sum())
        calibration.quality = QualityCalibration(prior, penalty).fit(llrs, labels, measures)
        llrs = calibration.quality.transform(llrs, measures)
        names = (
            f"log {name}" if log else name for name, log in zip(calibration.measures, calibration.logs, strict=True)
        )
        lines.append(f"The slope and the offset then depend on {', '.join(names)}. Without that, Cllr is {before:.3f}.")
    write_calibration(model, calibration)
    cost = cllr(llrs, labels)
    return [*lines, *key.notes, f"Cllr on these trials is {cost:.3f}, which is optimistic: judge it on other trials."]


def apply_calibration(
    model: File,
    scores: Sequence[File],
    output: File,
    *,
    trials: File | None = None,
    utterances: Sequence[File] = (),
    enroll: File | None = None,
    check_order: bool = True,
    skip_missing: bool = False,
) -> list[str]:
    """Write calibrated LLRs for the pairs in `trials`, or else in the first score file. Returns lines that count them.

    `scores` are the systems in the order of training; with `check_order`, names or scores that show another order are
    refused. The model's conditions and quality measures come from `trials`, `utterances` and `enroll`, as in training.
    """
    refuse_overwrite(output, [model, *scores, trials, enroll, *utterance_paths(utterances)], "scores")
    calibration = read_calibration(model)
    if len(scores) != (systems := len(calibration.grouped.cells_[()].weights_)):
        raise InputError(
            f"{model} was trained on {systems} score file(s), but got {len(scores)}. Give the same systems, in order."
        )
    pairs = read_trials(trials) if trials else read_scores(scores[0])
    columns = [] if trials else [pairs["score"].to_numpy()]
    lines = []
    for path in scores[len(columns) :]:
        column, unused = read_scores_for(pairs, trials or scores[0], path, skip_missing=skip_missing)
        columns.append(column)
        if unused:
            lines.append(f"{unused:,} scores in {path} belong to no trial in {trials or scores[0]} and were not used.")
    matrix = np.column_stack(columns)
    if not (whole := ~np.isnan(matrix.sum(axis=1))).any():
        raise InputError("no trial has a score in every file. Give the scores of the same trials.")
    if not whole.all():
        lines.append(f"{(~whole).sum():,} trials without a score were skipped.")
        pairs, matrix = pairs.filter(pl.Series(whole)), matrix[whole]
    if check_order:
        lines += check_systems(calibration, list(map(str, scores)), matrix)
    table = add_utterance_columns(pairs, utterances, read_groups(enroll) if enroll else None)
    llrs = _transform(calibration, table, matrix, lines)
    write_scores(output, pairs.with_columns(score=pl.Series(llrs)))
    return [*lines, f"Wrote {pairs.height:,} LLRs to {output}."]


def _transform(calibration: StoredCalibration, table: pl.DataFrame, scores: np.ndarray, notes: list[str]) -> np.ndarray:
    by, cells = calibration.by, calibration.grouped.cells_
    groups = class_columns(table, by)
    if by and (others := [value for value in np.unique(groups[:, 0]).tolist() if (value,) not in cells]):
        notes.append(f"{by[0]} {', '.join(map(repr, others))}: no function of its own, so that of all trials was used.")
    llrs = calibration.grouped.transform(scores, groups)
    if (quality := calibration.quality) is None:
        return llrs
    measures = logarithms(measure_columns(table, calibration.measures), calibration.logs)
    for name, count in zip(
        calibration.measures, ((measures < quality.low_) | (measures > quality.high_)).sum(axis=0), strict=True
    ):
        if count:
            notes.append(
                f"{count:,} trials have a {name} outside the range of training, and were treated as at its end."
            )
    return quality.transform(llrs, measures)


def _describe_cells(calibration: StoredCalibration) -> list[str]:
    lines, grouped = [], calibration.grouped
    for cell, function in grouped.cells_.items():
        name = ", ".join(f"{column}={value}" for column, value in zip(calibration.by, cell, strict=False)) or "all"
        terms = (f"{weight:+.6g} * {path}" for weight, path in zip(function.weights_, calibration.files, strict=True))
        lines.append(f"{name}: LLR = {function.offset_:.6g} {' '.join(terms)}")
        if function.separable_:
            lines.append(f"{name}: these trials have no errors, so the scale is a cautious guess. Add harder trials.")
        if function.weights_.max() < 0:
            lines.append(f"{name}: targets score lower than non-targets. Unless these are distances, check the labels.")
    if calibration.by:
        lines.append(
            f"Any other cell has under {grouped.min_targets} targets or non-targets, and uses its parent's function."
        )
    return lines


def _is_better_as_logarithm(values: np.ndarray) -> bool:
    """Whether a measure is positive and less skewed as a logarithm, as durations and counts usually are."""
    if not 0 < values.min() < values.max():
        return False
    plain, logged = (abs(np.mean(((each - each.mean()) / each.std()) ** 3)) for each in (values, np.log(values)))
    return bool(logged < plain)
