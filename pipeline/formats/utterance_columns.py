"""Conditions and measures of trials, from files with a line for each utterance: `utt2dur`, `utt2lang`, a CSV table."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl

from ...errors import InputError
from .lists import Groups, read_mapping
from .nist_names import respell
from .pairs import places
from .quoting import quoted
from .sheets import read_sheet
from .trials import OWN_COLUMNS

Values = Mapping[str, str | None]


def add_utterance_columns(
    trials: pl.DataFrame, files: Sequence[Path | str], enroll: Groups | None = None
) -> pl.DataFrame:
    """`trials` with a Categorical column for each property in `files`, such as `dur` from `utt2dur`.

    `NAME` is the test's value and `model_NAME` the model's; a side that the files do not list gets no column. For text
    on both sides there is also `same_NAME`. With the groups `enroll`, a model's value is the mean or the common text of
    its utterances, and `enroll_count` counts them. A file may be given as `NAME=FILE`.
    """
    if not (files or enroll):
        return trials
    if "model" not in trials:
        raise InputError("these scores name no models and tests, so --utterances and --enroll cannot be used.")
    tests, models = (sorted(trials[side].unique()) for side in ("test", "model"))
    groups = enroll or {model: [model] for model in models}
    if absent := [model for model in models if model not in groups]:
        raise InputError(f"the enrolment list lacks {len(absent):,} models, such as {quoted(absent[0])}. Add them.")
    members = {name for model in models for name in groups[model]}
    test_rows, model_rows = places(trials["test"], tests), places(trials["model"], models)

    def spread(values: Sequence[str | None], rows: np.ndarray) -> pl.Series:
        return pl.Series(values, dtype=pl.String).cast(pl.Categorical).gather(rows)

    columns = {"enroll_count": spread([str(len(groups[model])) for model in models], model_rows)} if enroll else {}
    for name, (source, values) in _read_properties(files, {*tests, *models, *members}).items():
        if of_tests := _lists(source, values, set(tests), "tests"):
            columns[name] = spread([values[test] for test in tests], test_rows)
        if all(model in values for model in models):
            columns[f"model_{name}"] = spread([values[model] for model in models], model_rows)
        elif _lists(source, values, members, "enrolled utterances" if enroll else "models"):
            pooled = [_pool([values[member] for member in groups[model]]) for model in models]
            columns[f"model_{name}"] = spread(pooled, model_rows)
        elif not of_tests:
            raise InputError(
                f"{source} lists no test or model, such as {quoted(tests[0])}. Use the same names in both."
            )
        if of_tests and f"model_{name}" in columns and as_numbers(columns[name]) is None:
            same = columns[name] == columns[f"model_{name}"]
            columns[f"same_{name}"] = same.replace_strict({True: "yes", False: "no"}).cast(pl.Categorical)
    if taken := columns.keys() & {*trials.columns, *OWN_COLUMNS}:
        raise InputError(f"the trials already have a column {min(taken)!r}. Rename it, or give the file as NAME=FILE.")
    return trials.with_columns(**columns)


def utterance_paths(files: Sequence[Path | str]) -> list[Path]:
    """The paths in `files`, without any `NAME=` in front."""
    return [_named(file)[1] for file in files]


def as_numbers(column: pl.Series) -> pl.Series | None:
    """A column of text as Float64, if all that it holds are finite numbers. Empty cells stay null."""
    numbers = column.cast(pl.String).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers if numbers.is_finite().sum() == column.count() > 0 else None


def _named(file: Path | str) -> tuple[str, Path]:
    if (given := re.fullmatch(r"(\w+)=(.+)", str(file))) and not Path(file).exists():
        return given[1].lower(), Path(given[2])
    kaldi = re.search(r"[a-z]2((?:num_)?[a-z]+)", Path(file).name.lower())
    return kaldi[1] if kaldi else Path(file).stem.lower(), Path(file)


def _read_properties(files: Sequence[Path | str], wanted: set[str]) -> dict[str, tuple[str, Values]]:
    """For each property, the files that give it and its value for each name. Files with the same property add up."""
    properties: dict[str, tuple[str, Values]] = {}
    for name, path in map(_named, files):
        table = _read_table(path, wanted) if path.suffix.lower() in (".csv", ".tsv") else {name: read_mapping(path)}
        for heading, values in table.items():
            values = {**values, **{own: values[other] for own, other in respell(wanted, values).items()}}
            source, earlier = properties.get(heading, ("", {}))
            if clash := [key for key in values.keys() & earlier.keys() if values[key] != earlier[key]]:
                raise InputError(f"{source} and {path} disagree on the {heading} of {quoted(min(clash))}. Mend one.")
            properties[heading] = (f"{source} with {path}" if source else str(path), {**earlier, **values})
    return properties


def _read_table(path: Path, wanted: set[str]) -> dict[str, Values]:
    """The columns of a table, by the values of the column that names most of the `wanted` utterances."""
    sheet = read_sheet(path, [])
    headings = [name for name in sheet.columns if name != "line"]
    key = max(headings, key=lambda name: len(wanted.intersection(sheet[name])))
    if len(headings) < 2 or wanted.intersection(headings):
        raise InputError(f"{path} needs a header and at least two columns, such as 'utterance,duration'.")
    sheet = sheet.drop_nulls(key)
    if (repeats := sheet.filter(~pl.col(key).is_first_distinct())).height:
        raise InputError(f"{path}:{repeats['line'][0]}: {quoted(repeats[key][0])} is repeated. Keep one of its rows.")
    return {name: dict(zip(sheet[key], sheet[name], strict=True)) for name in headings if name != key}


def _lists(source: str, values: Values, names: set[str], what: str) -> bool:
    """Whether the file lists these names. It must list all of them or none."""
    absent = names - values.keys()
    if absent and absent != names:
        raise InputError(f"{source} lacks {len(absent):,} of the {what}, such as {quoted(min(absent))}. Add them.")
    return bool(names) and not absent


def _pool(values: list[str | None]) -> str | None:
    """One value for a model from those of its utterances."""
    if len(set(values)) == 1 or None in values:
        return None if None in values else values[0]
    try:
        return str(fmean(float(str(value).replace(",", ".")) for value in values))
    except ValueError:
        return "mixed"
