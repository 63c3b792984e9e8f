"""Tables with a header, as spreadsheets save and open them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from ...errors import InputError
from .atomic import replacing
from .delimited import MARKS, MAX_TITLE_ROWS, by_header, read_head, read_lines, sheet_rows
from .quoting import quoted

# A spreadsheet would run a cell that starts so. An apostrophe in front keeps it text.
FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def read_sheet(path: Path | str, required: Sequence[str], other_names: Mapping[str, str] | None = None) -> pl.DataFrame:
    """Read a table separated by commas, tabs or semicolons into String columns, plus each row's `line`.

    The header is the first row that has the `required` names; they are put in lower case. A heading that is a key
    of `other_names`, with "_" for its spaces, takes the name given there unless another column has it.
    Titles above it, blank rows and unnamed columns are left out. Cells are trimmed, and empty ones are null.
    """

    def merit(cells: list[str], _: object) -> int:
        # Every row counts for something, so that the message below can name the nearest to a header.
        return 2 * len(set(required).intersection(_names(cells, other_names or {}))) + min(sum(map(bool, cells)), 2)

    lines = list(read_lines(path))
    if not (form := by_header(read_head(lines, MARKS, quotes=True), merit, MAX_TITLE_ROWS)):
        raise InputError(f"{path} is empty. Check the path, and the step that wrote it.")
    remaining = sheet_rows(path, lines, form)
    start, headings = next(remaining)
    names = _names(headings, other_names or {})
    if missing := [name for name in required if name not in names]:
        raise InputError(
            f"{path}:{start}: no column {' or '.join(map(repr, missing))} among {quoted(', '.join(names))}. "
            f"Add a header row that names {', '.join(required)}, separated by commas, tabs or semicolons."
        )
    if repeated := [name for name, count in Counter([*names, "line"]).items() if name and count > 1]:
        raise InputError(f"{path}:{start}: the heading {quoted(repeated[0])} is repeated or reserved. Rename it.")

    numbers, rows = [], []
    for number, cells in remaining:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}:{number}: {len(cells)} cells under {len(names)} headings. "
                f"Put a cell that holds {form.separator!r} in double quotes."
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


def _names(headings: list[str], other_names: Mapping[str, str]) -> list[str]:
    names = [" ".join(heading.lower().split()) for heading in headings]
    for place, name in enumerate(names):
        if (proper := other_names.get(name.replace(" ", "_"), name)) not in names:
            names[place] = proper
    return names
