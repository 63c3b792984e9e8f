"""Tables with a header, as spreadsheets save and open them."""

import csv
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from ...errors import InputError
from .atomic import replacing
from .quoting import quoted
from .text import check_text, open_text

MAX_TITLE_LINES = 50

# A spreadsheet would run a cell that starts so. An apostrophe in front keeps it text.
FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def read_sheet(path: Path | str, required: Sequence[str], other_names: Mapping[str, str] | None = None) -> pl.DataFrame:
    """Read a table separated by commas, tabs or semicolons into String columns, plus each row's `line`.

    The header is the first row that has the `required` names; they are put in lower case. A heading that is a key
    of `other_names`, with "_" for its spaces, takes the name given there unless another column has it.
    Titles above it, blank rows and unnamed columns are left out. Cells are trimmed, and empty ones are null.
    """
    with open_text(path) as file:
        lines = [check_text(path, line) for line in file]
    start, separator, names = _find_header(path, lines, required, other_names or {})
    if repeated := [name for name, count in Counter([*names, "line"]).items() if name and count > 1]:
        raise InputError(f"{path}:{start + 1}: the heading {quoted(repeated[0])} is repeated or reserved. Rename it.")

    numbers, rows = [], []
    for number, cells in _read_rows(path, lines, start + 1, separator, len(names)):
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}:{number}: {len(cells)} cells under {len(names)} headings. "
                f"Put a cell that holds {separator!r} in double quotes."
            )
        if any(cell.strip() for cell in cells):
            numbers.append(number)
            rows.append(cells[: len(names)] + [""] * (len(names) - len(cells)))
    if not rows:
        raise InputError(f"{path} has a header but no rows. Check the step that wrote it.")

    columns = {name: cells for name, cells in zip(names, zip(*rows, strict=True), strict=True) if name}
    cleaned = pl.all().str.strip_chars().str.replace(f"^'({FORMULA})", "${1}").replace("", None)
    return pl.DataFrame(columns).select(cleaned).with_columns(line=pl.Series(numbers))


def write_sheet(path: Path | str, frame: pl.DataFrame, headings: Sequence[str] | None = None) -> None:
    """Write CSV, or TSV if the name ends so, in which no cell can run as a formula. `read_sheet` undoes the guard.

    `headings` replace the frame's column names, and need not be distinct.
    """
    path = Path(path)
    header = pl.DataFrame([list(headings or frame.columns)], schema=frame.columns, orient="row")
    cell = pl.all()
    risky = cell.str.contains(f"^{FORMULA}") & ~cell.str.contains(_NUMBER)
    cells = pl.concat([header, frame.cast(pl.String)]).select(
        pl.when(risky).then("'" + cell).otherwise(cell).replace("", None).name.keep()
    )
    with replacing(path) as partial, partial.open("wb") as file:
        cells.write_csv(file, include_header=False, separator="\t" if path.suffix.lower() == ".tsv" else ",")


def _read_rows(
    path: Path | str, lines: list[str], index: int, separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """The line number and the cells of each row from `lines[index]` on."""
    while index < len(lines):
        remaining = map(lines.__getitem__, range(index, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells, count = next(reader), reader.line_num
            # A quoted cell may have several lines, but one that spans a row's worth of separators has swallowed rows.
            enough = 1 if separator == "\t" else max(1, width - 1)
            if count > 1 and any("\n" in cell and cell.count(separator) >= enough for cell in cells):
                raise csv.Error("a quotation mark is not closed on its line")
        except csv.Error as error:
            if separator != "\t":
                raise InputError(
                    f"{path}:{index + 1}: not a row of a table ({error}). Check its quotation marks."
                ) from None
            cells, count = lines[index].rstrip("\n").split("\t"), 1  # Most TSV files have no quoting at all.
        yield index + 1, cells
        index += count


def _find_header(
    path: Path | str, lines: list[str], required: Sequence[str], other_names: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    """The header's index among the lines, its separator and its names."""
    candidates = []
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for separator in ",\t;":
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
            names = [" ".join(cell.lower().split()) for cell in cells]
            for place, name in enumerate(names):
                if (proper := other_names.get(name.replace(" ", "_"), name)) not in names:
                    names[place] = proper
            if any(names):
                candidates.append((index, separator, names))
    if not candidates:
        raise InputError(f"{path} is empty. Check the path, and the step that wrote it.")

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool]:
        return len(set(required) & set(candidate[2])), sum(map(bool, candidate[2])) > 1

    index, separator, names = max(candidates, key=merit)
    if missing := [name for name in required if name not in names]:
        raise InputError(
            f"{path}:{index + 1}: no column {' or '.join(map(repr, missing))} among {quoted(', '.join(names))}. "
            f"Add a header row that names {', '.join(required)}, separated by commas, tabs or semicolons."
        )
    return index, separator, names
