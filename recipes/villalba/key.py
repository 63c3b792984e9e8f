"""NIST's trial key for SRE12, read piece by piece into one byte for each pair of model and test."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ivkit.errors import InputError
from ivkit.pipeline.corpora import with_role

from .conditions import DETS

LISTED = 1 << len(DETS)
"""The flag of every trial in the key. The lower bits are its common conditions, from det1 up."""

PIECE_BYTES = 1 << 25
_COLUMNS = ("model", "file", "side", "label", "unused", *DETS)
_LABELS = {
    "target": True,
    "known_target": True,
    "nontarget": False,
    "known_nontarget": False,
    "unknown_nontarget": False,
}


@dataclass(frozen=True)
class Key:
    """`flags` is (models, tests), for the speakers `models` and the utterances `tests`.

    `known` (tests,) marks those that the key calls a known non-target. `dropped` counts the trials of a
    common condition whose model or test is missing.
    """

    models: pl.Series
    tests: pl.Series
    flags: np.ndarray
    known: np.ndarray
    dropped: int

    def select(self, models: pl.Series, tests: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """`flags` and `known` for some of the models and tests."""
        rows, columns = (
            some.cast(pl.Enum(every)).to_physical().to_numpy()
            for some, every in ((models, self.models), (tests, self.tests))
        )
        return self.flags[np.ix_(rows, columns)], self.known[columns]


def read_key(path: Path, table: pl.DataFrame) -> Key:
    """The trials of `path` among the enrolled speakers and the tests of `table`. Others are left out.

    A line is `model,test file,side,label,unused` and then Y or N for each of the five common conditions.
    """
    if not path.is_file():
        raise InputError(f"villalba.key is {path}, which is not a file. Give NIST's trial key for SRE12.")
    models = with_role(table, "enroll").unique("speaker").sort("speaker").select(model="speaker", model_sex="sex")
    tests = with_role(table, "test").select("id", "speaker", "sex", name=_test_name(pl.col("path"), pl.col("side")))
    if len(twice := tests.filter(pl.col("name").is_duplicated())["id"]):
        raise InputError(
            f"The test '{twice[0]}' shares its file name and side with another, so the key cannot name it."
        )
    models, tests = models.with_row_index("row"), tests.with_row_index("column")
    flags, known = np.zeros((models.height, tests.height), np.uint8), np.zeros(tests.height, bool)
    done = dropped = 0
    with path.open("rb") as file:
        while lines := file.readlines(PIECE_BYTES):
            trials = _parse(path, lines, done).join(models, "model", "left").join(tests, "name", "left")
            done += len(lines)
            lacking = pl.col("row").is_null() | pl.col("column").is_null()
            dropped += trials.filter(lacking, pl.col("flags") > LISTED).height
            trials = trials.filter(~lacking)
            other_label = trials.filter(pl.col("target") != (pl.col("model") == pl.col("speaker")))
            _refuse(path, other_label, "has a label that the manifest's speakers contradict. Correct the manifest")
            other_sex = trials.filter(pl.col("sex") != pl.col("model_sex"))
            _refuse(path, other_sex, "pairs the sexes, by the manifest. Correct the manifest")
            flags[trials["row"].to_numpy(), trials["column"].to_numpy()] = trials["flags"].to_numpy()
            known[trials.filter(label="known_nontarget")["column"].to_numpy()] = True
    if not (flags > LISTED).any():
        raise InputError(f"{path} has no trial of a common condition among the manifest's speakers and tests.")
    return Key(models["model"], tests["id"], flags, known, dropped)


def _parse(path: Path, lines: list[bytes], done: int) -> pl.DataFrame:
    """The trials of `lines`, which follow `done` others."""
    text = pl.Series("text", [line.decode("utf-8-sig", "replace") for line in lines]).str.strip_chars()
    rows = text.to_frame().with_row_index("line", done + 1).filter(pl.col("text") != "")
    cells = pl.col("text").str.split_exact(",", len(_COLUMNS) - 1).struct.rename_fields(_COLUMNS)
    rows = rows.with_columns(cells.struct.unnest()).with_columns(pl.col(_COLUMNS).str.strip_chars(' "'))
    rows = rows.with_columns(pl.col("side", "label", *DETS).str.to_lowercase()).with_columns(
        pl.col("side").replace_strict({"a": 0, "b": 1}, default=None),
        pl.col(*DETS).replace_strict({"y": 1, "n": 0}, default=None),
        target=pl.col("label").replace_strict(_LABELS, default=None),
    )
    rows = rows.filter((pl.col("line") > 1) | pl.col("side").is_not_null())  # The header.
    problem = "is not a line of SRE12's key: model, test file, A or B, label, one more field, and five times Y or N"
    _refuse(path, rows.filter(pl.any_horizontal(pl.col("side", "target", *DETS).is_null())), problem)
    flags = LISTED + pl.sum_horizontal(pl.col(det) * (1 << bit) for bit, det in enumerate(DETS))
    name = _test_name(pl.col("file"), pl.col("side"))
    return rows.select("line", "text", "model", "label", "target", name=name, flags=flags)


def _test_name(path: pl.Expr, side: pl.Expr) -> pl.Expr:
    return path.str.extract(r"([^/\\]+?)(?:\.\w+)?$") + ":" + side.fill_null(0).cast(pl.String)


def _refuse(path: Path, wrong: pl.DataFrame, problem: str) -> None:
    if wrong.height:
        line, text = wrong.sort("line")["line", "text"].row(0)
        raise InputError(f"{path}:{line}: {text[:120]!r} {problem}.")
