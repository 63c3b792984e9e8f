"""Vectors as a table: an identifier, then the values, on each row. A header and titles above it are optional."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from ...errors import InputError
from .quoting import quoted
from .sheets import FORMULA, MAX_TITLE_LINES, write_sheet
from .text import open_text

_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_GUARD = re.compile(f"^'(?={FORMULA})")


def read_vector_sheet(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each identifier and vector. Blanks separate the cells only in a file that has no other mark."""
    ids, dim = [], 0
    with open_text(path) as file:
        head = list(islice(file, MAX_TITLE_LINES))
        # Commas come last: with the other two they may be decimal marks.
        longest = sorted(head, key=len)[-2:]
        separator = next((mark for mark in "\t;," if longest and all(mark in line for line in longest)), None)
        separator = separator or ("," if "," in "".join(head) else " ")
        reader = csv.reader(chain(head, file), delimiter=separator, skipinitialspace=True, strict=True)
        header: list[str] = []
        try:
            for cells in reader:
                while cells and not cells[-1].strip():
                    cells.pop()
                if not cells:
                    continue
                where = f"{path}:{reader.line_num}"
                if not ids:
                    if not _holds_values(cells) and reader.line_num <= MAX_TITLE_LINES:
                        header = cells
                        continue
                    _check_header(where, header, len(cells))
                ids.append(_GUARD.sub("", cells[0].strip()))
                values = _values(where, cells)
                if len(values) != (dim := dim or len(values)):
                    raise InputError(
                        f"{where}: {quoted(ids[-1])} has {len(values)} values, but {quoted(ids[0])} has {dim}. "
                        "Mend or remove the row."
                    )
                yield ids[-1], values
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: not a row of a table ({error}). Check its quotes.") from None
    if ids and all(_NUMBER.fullmatch(name) for name in ids) and any(set(name) & set(".,") for name in ids):
        raise InputError(f"{path}: the first column holds values, such as {ids[0]}. Put identifiers in front of them.")


def _holds_values(cells: list[str]) -> bool:
    """Whether a row is a vector. A header is mostly words, or numbers its columns from 0 or 1."""
    values = [cell.strip() for cell in cells[1:]]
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
        wrong = next((cell for cell in cells[1:] if not _NUMBER.fullmatch(cell.strip())), "")
        raise InputError(
            f"{where}: {quoted(wrong)} is not a number. A row is an identifier, then one value in each cell."
        ) from None


def write_vector_sheet(path: Path, ids: Sequence[str], vectors: np.ndarray) -> None:
    values = pl.from_numpy(vectors, [f"v{column}" for column in range(vectors.shape[1])], orient="row")
    write_sheet(path, values.insert_column(0, pl.Series("id", ids, pl.String)))
