"""Score lists, and matching them to trials by identifier."""

from pathlib import Path

import numpy as np
import polars as pl

from ...errors import InputError
from .layouts import Layout
from .pairs import pair_keys, read_pairs, refuse_rows, write_pairs
from .quoting import quoted

_LAYOUTS = (
    ("model", "test", "score"),  # Kaldi
    ("score", "model", "test"),
    ("model", "test", "side", "score"),  # SRE12
    ("model", "test", "score", "label"),
    ("model", "test", "label", "score"),
    ("", "", "", "model", "test", "side", "", "score"),  # SRE10
)
_JOIN_TRIALS = 1 << 21


def read_scores(path: Path | str) -> pl.DataFrame:
    """Read a score list into `model` and `test` (Categorical), `line` and `score` (Float64, finite)."""

    def convert(fields: pl.DataFrame, layout: Layout) -> list[pl.Series]:
        if "score" not in fields:
            raise InputError(f"{path}: the header names no column 'score' or 'llr'. Rename the column of scores.")
        text = fields["score"].str.replace(",", ".", literal=True) if layout.decimal_comma else fields["score"]
        scores = text.cast(pl.Float64, strict=False)
        message = "the score {} is not a finite number. A line is 'model test score': mend or remove this one."
        refuse_rows(path, fields.filter(~scores.is_finite().fill_null(False)), "score", message)
        return [scores]

    return read_pairs(path, _LAYOUTS, convert)


def write_scores(path: Path | str, scores: pl.DataFrame) -> None:
    """Write `model test score` lines. Each score has the digits that it takes to read it back exactly."""
    write_pairs(path, scores.select("model", "test", "score"))


def match_scores(trials: pl.DataFrame, scores: pl.DataFrame) -> np.ndarray:
    """The score of each row of `trials`, found by model and test; NaN where there is none."""
    trials, scores = (frame.with_columns(pl.col("model", "test").cast(pl.Categorical)) for frame in (trials, scores))
    wanted, keys = pair_keys(trials), pair_keys(scores)
    if np.array_equal(wanted, keys):
        return scores["score"].to_numpy()
    values = scores["score"].to_numpy()[np.argsort(keys)]
    keys.sort()
    matched = np.empty(len(wanted))
    # Blocks bound the memory, and a sorted block walks through the keys in order instead of at random.
    for start in range(0, len(wanted), _JOIN_TRIALS):
        rows = start + np.argsort(wanted[start : start + _JOIN_TRIALS])
        block = wanted[rows]
        places = np.minimum(np.searchsorted(keys, block), len(keys) - 1)
        matched[rows] = np.where(keys[places] == block, values[places], np.nan)
    return matched


def read_scores_for(
    trials: pl.DataFrame, trials_path: Path | str, path: Path | str, *, skip_missing: bool = False
) -> tuple[np.ndarray, int]:
    """Read the score of each trial from `path`, and count the scores there that belong to no trial.

    A trial without a score is named, or with `skip_missing` gets NaN.
    """
    scores = read_scores(path)
    matched = match_scores(trials, scores)
    missing = np.flatnonzero(np.isnan(matched))
    none = len(missing) == len(matched)
    if len(missing) and (none or not skip_missing):
        trial = trials.row(int(missing[0]), named=True)
        remedy = (
            f"Use the same identifiers in both: its first are {quoted(scores['model'][0])} {quoted(scores['test'][0])}"
            if none
            else "Score them, or pass --missing skip"
        )
        raise InputError(
            f"{trials_path}:{trial['line']}: no score for {quoted(trial['model'])} {quoted(trial['test'])} in {path}, "
            f"which lacks {len(missing):,} of the {len(matched):,} trials. {remedy}."
        )
    return matched, scores.height - (len(matched) - len(missing))
