"""The further columns of a table of trials: as conditions to measure, cells to calibrate, or quality measures."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ...errors import InputError
from .quoting import examples, quoted
from .trials import condition_columns
from .utterance_columns import as_numbers

# A column with more values than this holds measurements or identifiers, not conditions.
MAX_CONDITION_VALUES = 50
# Fractions are measurements already from this many values.
_MAX_FRACTIONS = 10


def condition_masks(trials: pl.DataFrame, by: Sequence[str], notes: list[str]) -> Iterator[tuple[str, pl.Series]]:
    """The name and mask of each condition in the columns `by`, or in all. What cannot be measured goes to `notes`."""
    for name in [name.lower() for name in by] or condition_columns(trials):
        column = _column(trials, name)
        values = column.unique().drop_nulls()
        numbers = None if name == "condition" else as_numbers(values)
        if column.dtype == pl.Boolean:
            masks = {name: column} if column.any() else {}
        elif numbers is not None and len(values) > (_MAX_FRACTIONS if (numbers % 1).sum() else MAX_CONDITION_VALUES):
            masks = _quarters(name, column.cast(pl.String).replace_strict(values.cast(pl.String), numbers))
        elif len(values) > MAX_CONDITION_VALUES:
            notes.append(f"The column {name!r} has over {MAX_CONDITION_VALUES} values, so it gives no conditions.")
            continue
        else:
            ordered = sorted(values) if numbers is None else values.gather(numbers.arg_sort())
            masks = {f"{name}={value}": column.eq_missing(value) for value in ordered}
        one_sided = [label for label, mask in masks.items() if trials["target"].filter(mask).n_unique() < 2]
        yield from ((label, mask) for label, mask in masks.items() if label not in one_sided)
        if len(one_sided) > 2:
            notes.append(f"{examples(one_sided)} have no rows, because none has both targets and non-targets.")
        else:
            notes += [
                f"{label} has no row, because it does not have both targets and non-targets." for label in one_sided
            ]


def class_columns(trials: pl.DataFrame, names: Sequence[str]) -> np.ndarray:
    """(trials, len(names)): the text of each condition."""
    levels = [np.empty((trials.height, 0), str)]
    for name in names:
        column = _column(trials, name).cast(pl.String).fill_null("")
        values = column.unique().to_list()
        if len(values) > MAX_CONDITION_VALUES:
            raise InputError(
                f"the column {name!r} has {len(values):,} values, and the limit is {MAX_CONDITION_VALUES}. "
                "Put them into a few classes, or give a column of numbers with --quality."
            )
        levels.append(np.array(values, str)[column.cast(pl.Enum(values)).to_physical().to_numpy(), None])
    return np.hstack(levels)


def measure_columns(trials: pl.DataFrame, names: Sequence[str]) -> np.ndarray:
    """(trials, len(names)): the value of each quality measure."""
    columns = []
    for name in names:
        column = _column(trials, name)
        if (numbers := as_numbers(column)) is None or numbers.has_nulls():
            wrong = next(
                value for value in column.unique(maintain_order=True) if as_numbers(pl.Series([value])) is None
            )
            row = trials.filter(column.eq_missing(wrong)).row(0, named=True)
            raise InputError(
                f"the {name} of the trial {quoted(row['model'])} {quoted(row['test'])} is {quoted(wrong or '')}, "
                "but a quality measure is a finite number. Mend it, or give a column of classes with --by."
            )
        columns.append(numbers.to_numpy())
    return np.column_stack(columns)


def _column(trials: pl.DataFrame, name: str) -> pl.Series:
    if name not in (present := condition_columns(trials)):
        enroll = ", and --enroll" if name.startswith(("model_", "enroll_")) else ""
        raise InputError(
            f"the trials have no condition column {name!r}; they have {', '.join(present) or 'none'}. "
            f"Pass --trials with a header such as 'model test label {name}', or --utterances with a file such as "
            f"utt2{name.removeprefix('model_')}{enroll}."
        )
    return trials[name]


def _quarters(name: str, numbers: pl.Series) -> dict[str, pl.Series]:
    """Up to four ranges of a measurement, each with about as many trials."""
    edges = np.unique(np.quantile(numbers.drop_nulls().to_numpy(), [0.25, 0.5, 0.75], method="lower"))
    quarter = edges.searchsorted(numbers.to_numpy())
    masks = (numbers.is_not_null() & pl.Series(quarter == index) for index in range(len(edges) + 1))
    ranges = [(numbers.filter(mask).min(), numbers.filter(mask).max(), mask) for mask in masks if mask.any()]
    digits = next(count for count in range(4, 18) if len({f"{low:.{count}g}" for low, _, _ in ranges}) == len(ranges))
    return {f"{name}={low:.{digits}g} to {high:.{digits}g}": mask for low, high, mask in ranges}
