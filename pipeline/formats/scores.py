"""Score lists, and matching them to trials by identifier."""

from pathlib import Path

import numpy as np
import polars as pl

from ...errors import InputError
from .atomic import same_file
from .layouts import Layout
from .nist_names import respell
from .pairs import pair_keys, read_pairs, refuse_contradictions, refuse_rows, repeated_pairs, write_pairs
from .quoting import quoted

_LAYOUTS = (
    ("model", "test", "score"),  # Kaldi
    ("score", "model", "test"),
    ("model", "test", "side", "score"),  # SRE12
    ("model", "test", "score", "label"),
    ("model", "test", "label", "score"),
    ("label", "model", "test", "score"),
    ("", "", "", "model", "test", "side", "", "score"),  # SRE10
)
BARE = ("score",)
NAMELESS_LAYOUTS = (("score", "label"), ("label", "score"), BARE)
# Scoring one trial twice may differ by this share in single precision.
_ROUNDING = 1e-4
# More scores than this that are spelt as the labels and equal them are taken for a copy of the key.
_FEW_TRIALS = 20
_JOIN_TRIALS = 1 << 21


def read_scores(path: Path | str) -> pl.DataFrame:
    """Read a score list into `model` and `test` (Categorical), `line` and `score` (Float64, finite)."""
    return _read(path)[0]


def _read(path: Path | str) -> tuple[pl.DataFrame, bool]:
    """The scores, and whether all of them are spelt as labels are."""
    like_labels = True

    def convert(fields: pl.DataFrame, layout: Layout) -> list[pl.Series]:
        nonlocal like_labels
        if "score" not in fields:
            raise InputError(f"{path}: the header names no column 'score' or 'llr'. Rename the column of scores.")
        if not {"model", "test"} <= set(fields.columns):
            raise InputError(
                f"{path} names no trials, and scores are never joined to trials by line. Write 'model test score' "
                "lines. ivkit eval also takes 'score label' lines alone, or bare target and non-target scores."
            )
        like_labels = like_labels and fields["score"].is_in(["0", "1", "-1"]).all()
        return [parse_scores(path, fields, layout)]

    scores = read_pairs(path, _LAYOUTS + NAMELESS_LAYOUTS, convert)
    check_repeated_scores(path, scores)
    return scores, like_labels


def parse_scores(path: Path | str, fields: pl.DataFrame, layout: Layout) -> pl.Series:
    """The finite numbers in a block's column `score`."""
    text = fields["score"].str.replace(",", ".", literal=True) if layout.decimal_comma else fields["score"]
    scores = text.cast(pl.Float64, strict=False)
    if scores.has_nulls():
        scores = text.str.replace_all("\N{MINUS SIGN}", "-", literal=True).cast(pl.Float64, strict=False)
    message = "the score {} is not a finite number. Mend or remove the line, or check the order of the arguments."
    refuse_rows(path, fields.filter(~scores.is_finite().fill_null(False)), "score", message)
    return scores


def check_repeated_scores(path: Path | str, scores: pl.DataFrame) -> None:
    """A trial may be listed again, but with the same score."""
    score = pl.col("score")
    refuse_contradictions(path, scores, "score", (score - score.first()).abs() > _ROUNDING * (1 + score.abs()))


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
    scores, like_labels = _read(path)
    matched = match_scores(trials, scores)
    if np.isnan(matched).any() and (names := respell(scores["test"].unique(), set(trials["test"].unique()))):
        scores = scores.with_columns(pl.col("test").cast(pl.String).replace(names).cast(pl.Categorical))
        check_repeated_scores(path, scores)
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
    is_key = same_file(path, trials_path) and np.isin(matched, (-1, 0, 1)).all()
    if "target" in trials and (is_key or (like_labels and len(matched) > _FEW_TRIALS)):
        scored = ~np.isnan(matched)
        if np.array_equal(matched[scored] > 0, trials["target"].to_numpy()[scored]):
            raise InputError(f"{path} holds the labels of {trials_path}, not scores. Check the arguments.")
    if np.array_equal(pair_keys(scores), pair_keys(trials)):
        return matched, 0
    used = trials.filter(pl.Series(~np.isnan(matched))) if len(missing) else trials
    return matched, _distinct(scores) - _distinct(used)


def _distinct(pairs: pl.DataFrame) -> int:
    return pairs.height - len(repeated_pairs(pairs))
