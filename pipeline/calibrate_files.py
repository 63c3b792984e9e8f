"""Calibrating and fusing score files: what `ivkit calibrate` does."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ..errors import InputError
from ..evaluation import GroupedCalibration, OperatingPoint, cllr
from ..evaluation.calibration import stored
from .formats.archive import nest, read_arrays, unnest, write_arrays
from .formats.keys import read_scored_key
from .formats.outputs import refuse_overwrite
from .formats.scores import read_scores, read_scores_for, write_scores
from .formats.trials import MAX_CONDITION_VALUES, condition_columns, read_trials


def train_calibration(
    scores: Sequence[Path | str],
    trials: Path | str,
    model: Path | str,
    *,
    prior: float = 0.5,
    by: Sequence[str] = (),
    min_targets: int = 100,
    skip_missing: bool = False,
) -> list[str]:
    """Learn to calibrate one score file, or to fuse several, and store that in `model`. Returns lines that describe it.

    `by` names condition columns of the trial list, from coarse to fine, whose cells get functions of their own.
    """
    OperatingPoint(prior)  # Refuses an impossible prior before any file is read.
    refuse_overwrite(model, [*scores, trials], "calibration")
    by = [name.lower() for name in by]
    key = read_scored_key(scores, trials, skip_missing=skip_missing)
    labels, groups = key.trials["target"].to_numpy(), _groups(key.trials, trials, by)
    calibration = GroupedCalibration(prior, min_targets).fit(key.scores, labels, groups)
    write_arrays(model, "calibration", nest("calibration", calibration.state()) | ({"by": by} if by else {}))

    lines = [f"Trained on {labels.sum():,} targets and {(~labels).sum():,} non-targets at a prior of {prior:g}."]
    for cell, function in calibration.cells_.items():
        name = ", ".join(f"{column}={value}" for column, value in zip(by, cell, strict=False)) or "all"
        terms = (f"{weight:+.6g} * {Path(path).name}" for weight, path in zip(function.weights_, scores, strict=True))
        lines.append(f"{name}: LLR = {function.offset_:.6g} {' '.join(terms)}")
        if function.separable_:
            lines.append(f"{name}: these trials have no errors, so the scale is a cautious guess. Add harder trials.")
        if function.weights_.max() < 0:
            lines.append(f"{name}: targets score lower than non-targets. Unless these are distances, check the labels.")
    if by:
        lines.append(f"Any other cell has under {min_targets} targets or non-targets, and uses its parent's function.")
    cost = cllr(calibration.transform(key.scores, groups), labels)
    return [*lines, *key.notes, f"Cllr on these trials is {cost:.3f}, which is optimistic: judge it on other trials."]


def apply_calibration(
    model: Path | str,
    scores: Sequence[Path | str],
    output: Path | str,
    *,
    trials: Path | str | None = None,
    skip_missing: bool = False,
) -> list[str]:
    """Write calibrated LLRs for the pairs in `trials`, or else in the first score file. Returns lines that count them.

    `scores` are the systems in the order of training. A model with conditions needs them as columns of `trials`.
    """
    refuse_overwrite(output, [model, *scores, trials], "scores")
    calibration, by = _load(model)
    if len(scores) != (systems := len(calibration.cells_[()].weights_)):
        raise InputError(
            f"{model} was trained on {systems} score file(s), but got {len(scores)}. Give the same systems, in order."
        )
    if by and not trials:
        raise InputError(f"{model} depends on {' and '.join(by)}. Pass --trials with a list that has those columns.")

    pairs = read_trials(trials) if trials else read_scores(scores[0])
    columns = [] if trials else [pairs["score"].to_numpy()]
    lines = []
    for path in scores[len(columns) :]:
        column, unused = read_scores_for(pairs, trials or scores[0], path, skip_missing=skip_missing)
        columns.append(column)
        if unused:
            lines.append(f"{unused:,} scores in {path} belong to no trial in {trials or scores[0]} and were not used.")
    matrix = np.column_stack(columns)
    whole = ~np.isnan(matrix.sum(axis=1))
    if not whole.all():
        lines.append(f"{(~whole).sum():,} trials without a score were skipped.")
        pairs, matrix = pairs.filter(pl.Series(whole)), matrix[whole]
    groups = _groups(pairs, trials or scores[0], by)
    if by and (others := [value for value in np.unique(groups[:, 0]).tolist() if (value,) not in calibration.cells_]):
        lines.append(f"{by[0]} {', '.join(map(repr, others))}: no function of its own, so that of all trials was used.")
    write_scores(output, pairs.with_columns(score=pl.Series(calibration.transform(matrix, groups))))
    return [*lines, f"Wrote {pairs.height:,} LLRs to {output}."]


def _load(model: Path | str) -> tuple[GroupedCalibration, list[str]]:
    arrays = read_arrays(model, "calibration")
    try:
        by = stored(arrays, "by", 1, "U").tolist() if "by" in arrays else []
        return GroupedCalibration.from_state(unnest("calibration", arrays)), by
    except InputError as error:
        raise InputError(f"{model}: {error}") from None


def _groups(trials: pl.DataFrame, path: Path | str, by: Sequence[str]) -> np.ndarray:
    """(trials, len(by)): the text of each condition."""
    levels = [np.empty((trials.height, 0), str)]
    for name in by:
        if name not in (present := condition_columns(trials)):
            raise InputError(
                f"{path} has no condition column {name!r}; it has {', '.join(present) or 'none'}. "
                f"Add one under a header such as 'model test label {name}'."
            )
        column = trials[name].cast(pl.String).fill_null("")
        values = column.unique().to_list()
        if len(values) > MAX_CONDITION_VALUES:
            raise InputError(
                f"{path}: the column {name!r} has {len(values):,} values, and the limit is {MAX_CONDITION_VALUES}. "
                "Put them into a few classes."
            )
        levels.append(np.array(values, str)[column.cast(pl.Enum(values)).to_physical().to_numpy(), None])
    return np.hstack(levels)
