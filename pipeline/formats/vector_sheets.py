"""Vectors as a table: an identifier, then the values, on each row. A header and titles above it are optional."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from ...errors import InputError
from .delimited import BLANKS, MARKS, MAX_TITLE_ROWS, by_entries, read_head, read_lines, split_rows
from .quoting import quoted
from .sheets import FORMULA, write_sheet

_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_GUARD = re.compile(f"^'(?={FORMULA})")


def read_vector_sheet(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each identifier and vector. Blanks separate the cells only in a file that has no other mark."""
    lines = read_lines(path)
    top = list(islice(lines, 2 * MAX_TITLE_ROWS))
    for separators in (MARKS, BLANKS):
        head = read_head(top, separators, quotes=True)
        form = by_entries(head, _holds_values, lambda row, below: not _holds_values(row) and _holds_values(below[0][1]))
        if any(_holds_values(cells) for _, cells in form.rows):
            break
    else:
        return
    _check_header(f"{path}:{form.rows[0][0]}", form.header, len(form.rows[0][1]))
    ids, dim = [], len(form.rows[0][1]) - 1
    for number, cells in split_rows(chain(top, lines), form.separator, form.start, quotes=True):
        ids.append(_GUARD.sub("", cells[0]))
        values = _values(f"{path}:{number}", cells)
        if len(values) != dim:
            raise InputError(
                f"{path}:{number}: {quoted(ids[-1])} has {len(values)} values, but {quoted(ids[0])} has {dim}. "
                "Mend or remove the row."
            )
        yield ids[-1], values
    if all(_NUMBER.fullmatch(name) for name in ids) and any(set(name) & set(".,") for name in ids):
        raise InputError(f"{path}: the first column holds values, such as {ids[0]}. Put identifiers in front of them.")


def _holds_values(cells: list[str]) -> bool:
    """Whether a row is a vector. A header is mostly words, or numbers its columns from 0 or 1."""
    values = cells[1:]
    numbered = any(values == list(map(str, range(start, start + len(values)))) for start in (0, 1))
    return not numbered and 2 * sum(bool(_NUMBER.fullmatch(value)) for value in values) > len(values)


def _check_header(where: str, header: list[str], width: int) -> None:
    """A numeric `speaker` or `duration` column among `v1`, `v2`, ... would silently become a dimension."""
    odd = [name for name in header[1:] if not re.search(r"\d", name)]
    if len(header) == width and 0 < 2 * len(odd) < width:
        raise InputError(
            f"{where}: the column {quoted(odd[0])} does not look like one of the vector's. "
            "Keep only the identifier, first, and the values."
        )


def _values(where: str, cells: list[str]) -> np.ndarray:
    try:
        return np.array([float(cell.replace(",", ".")) for cell in cells[1:]])
    except ValueError:
        wrong = next((cell for cell in cells[1:] if not _NUMBER.fullmatch(cell)), "")
        raise InputError(
            f"{where}: {quoted(wrong)} is not a number. A row is an identifier, then one value in each cell."
        ) from None


def write_vector_sheet(path: Path, ids: Sequence[str], vectors: np.ndarray) -> None:
    values = pl.from_numpy(vectors, [f"v{column}" for column in range(vectors.shape[1])], orient="row")
    write_sheet(path, values.insert_column(0, pl.Series("id", ids, pl.String)))
