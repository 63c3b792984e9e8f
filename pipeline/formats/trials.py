"""Trial lists and keys: Kaldi, VoxCeleb, NIST SRE10 and SRE12, tables with a header, and unlabelled pairs."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from .layouts import FLAGS, LABELS, TARGET_LABELS, Layout, Roles
from .pairs import read_pairs, refuse_contradictions, refuse_rows, repeated_pairs, write_pairs
from .scores import check_repeated_scores, parse_scores

TRIAL_LAYOUTS = (
    ("model", "test", "label"),  # Kaldi
    ("label", "model", "test"),  # VoxCeleb
    ("model", "test", "side", "label", *FLAGS),  # SRE10 key
    ("model", "test", "side", "label", "", *FLAGS[1:6]),  # SRE12 key
    ("model", "test", "side", "label"),
    ("model", "test", "label", "condition:condition"),
    ("model", "test", "condition:condition", "label"),  # SASV
    ("label", "model", "test", "condition:condition"),
    ("model", "", "segment:side"),  # SRE10 index
    ("model", "test", "side"),  # SRE12 index
    ("model", "test"),
)
_LABEL_REMEDY = (
    "Use target and nontarget, or 1 and 0. If the file holds something else, check the order of the arguments."
)
OWN_COLUMNS = ("model", "test", "line", "target", "known", "scored", "score")


def read_trials(path: Path | str) -> pl.DataFrame:
    """Read a trial list into `model` and `test` (Categorical) and `line`, in the file's order.

    Where the list has them there are also the Booleans `target`, `known` (a non-target whose speaker is enrolled)
    and `scored` (SRE10), and condition columns: Booleans `c1`, `c2`, ... for NIST's flags, else Categorical.
    A trial may be listed again with the same label, as in published lists; `trial_notes` counts those lines.
    """
    return read_labelled(path, TRIAL_LAYOUTS, with_scores=False)


def read_labelled(path: Path | str, layouts: Sequence[Roles], *, with_scores: bool) -> pl.DataFrame:
    """As `read_trials`, in any of the `layouts`. `score` is read `with_scores`, or where a line holds nothing else."""
    labels: set[str] = set()

    def convert(fields: pl.DataFrame, layout: Layout) -> list[pl.Series]:
        columns = []
        for role in layout.roles:
            if role == "label":
                spellings = _spellings(path, fields, role, LABELS, _LABEL_REMEDY)
                labels.update(spellings.values())
                columns.append(_means(fields[role], spellings, TARGET_LABELS).alias("target"))
                columns.append(_means(fields[role], spellings, {"known_nontarget"}).alias("known"))
            elif role == "score" and (with_scores or len(layout.roles) == 1):
                columns.append(parse_scores(path, fields, layout))
            elif role in FLAGS:
                columns.append(_means(fields[role], _spellings(path, fields, role, {"y", "n"}, "Use Y or N."), {"y"}))
            elif role.startswith("condition:"):
                name = role.removeprefix("condition:")
                columns.append(fields[role].cast(pl.Categorical).alias(role if name in OWN_COLUMNS else name))
        return columns

    trials = read_pairs(path, layouts, convert)
    if "target" in trials:
        refuse_contradictions(path, trials, "label", pl.col("target") != pl.col("target").first())
    if "score" in trials:
        check_repeated_scores(path, trials)
    return trials if labels & {"known_nontarget", "unknown_nontarget"} else trials.drop("known", strict=False)


def trial_notes(trials: pl.DataFrame) -> list[str]:
    """What a reader of results should know about a list from `read_trials`."""
    repeats = len(repeated_pairs(trials))
    return [f"{repeats:,} lines repeat an earlier trial. Every line counts as a trial."] if repeats else []


def condition_columns(trials: pl.DataFrame) -> list[str]:
    """The names of the columns that divide a list into conditions."""
    return [name for name in trials.columns if name not in OWN_COLUMNS]


def write_trials(path: Path | str, trials: pl.DataFrame) -> None:
    """Write `model test target|nontarget` lines, or bare pairs if there is no `target` column."""
    label = [pl.when("target").then(pl.lit("target")).otherwise(pl.lit("nontarget"))] if "target" in trials else []
    write_pairs(path, trials.select("model", "test", *label))


def _spellings(path: Path | str, fields: pl.DataFrame, role: str, allowed: set[str], remedy: str) -> dict[str, str]:
    """The column's distinct values, each with its lower-case form, which must be among those `allowed`."""
    spellings = {value: value.lower() for value in fields[role].unique()}
    if unknown := [value for value, word in spellings.items() if word not in allowed]:
        refuse_rows(path, fields.filter(pl.col(role).is_in(unknown)), role, f"unknown label {{}}. {remedy}")
    return spellings


def _means(column: pl.Series, spellings: dict[str, str], words: set[str]) -> pl.Series:
    found = pl.repeat(False, len(column), eager=True)
    for value, word in spellings.items():
        if word in words:
            found |= column == value
    return found.alias(column.name)
