"""Lists with a model and a test on each line, read in blocks and written at millions of lines a second."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from ...errors import InputError
from .atomic import replacing
from .delimited import read_blocks
from .layouts import Layout, Roles, find_layout
from .nist_names import NIST_DECORATION
from .quoting import quoted

BLOCK_CHARACTERS = 1 << 23
MAX_LINE_CHARACTERS = 1 << 16


def read_pairs(
    path: Path | str, known: Sequence[Roles], convert: Callable[[pl.DataFrame, Layout], list[pl.Series]]
) -> pl.DataFrame:
    """Read a list in one of the `known` layouts into `model` and `test` (Categorical), `line`, and further columns.

    `convert` makes those columns from a block of text fields named by role. Only one block is ever held as text.
    A layout that lacks the model or the test gives neither column.
    """
    blocks = read_blocks(path, BLOCK_CHARACTERS, MAX_LINE_CHARACTERS)
    first = next(blocks, "")
    layout = find_layout(path, first[: 4 * MAX_LINE_CHARACTERS].split("\n")[:-1], known)
    named = "model" in layout.roles and bool({"test", "segment:side"} & set(layout.roles))

    parts, line = [], layout.first_line
    for text in chain([first.split("\n", line - 1)[-1]], blocks):
        fields = _parse(path, text, layout, line)
        line += fields.height
        fields = _complete_rows(path, fields, layout)
        names = [name.cast(pl.Categorical) for name in (pl.col("model"), _test(path, fields))] if named else []
        parts.append(fields.select(*names, "line").hstack(convert(fields, layout)))
    frame = pl.concat(parts)
    if frame.is_empty():
        raise InputError(f"{path} has a header but no trials. Check the step that wrote it.")
    return frame


def refuse_rows(path: Path | str, rows: pl.DataFrame, column: str, message: str) -> None:
    """Name the first of `rows`, if there is one; its value in `column` replaces the {} in `message`."""
    if not rows.is_empty():
        raise InputError(f"{path}:{rows['line'][0]}: {message.format(quoted(rows[column][0]))}")


def repeated_pairs(frame: pl.DataFrame) -> np.ndarray:
    """The `pair_keys` of the rows that repeat an earlier row's model and test."""
    keys = pair_keys(frame)
    keys.sort()
    return keys[1:][keys[1:] == keys[:-1]]


def refuse_contradictions(path: Path | str, frame: pl.DataFrame, what: str, differs: pl.Expr) -> None:
    """Name a trial that is listed again with another label or score. `differs` is evaluated on one trial's rows."""
    if "model" not in frame or not len(repeated := repeated_pairs(frame)):
        return
    rows = frame.filter(pl.Series(np.isin(pair_keys(frame), repeated)))
    if not (wrong := rows.filter(differs.over("model", "test"))).is_empty():
        row = wrong.row(0, named=True)
        earlier = rows.filter(model=row["model"], test=row["test"])["line"][0]
        raise InputError(
            f"{path}:{row['line']}: the trial {quoted(row['model'])} {quoted(row['test'])} is repeated from line "
            f"{earlier} with another {what}. Keep the line that is right."
        )


def pair_keys(frame: pl.DataFrame) -> np.ndarray:
    """One integer per Categorical pair, comparable between frames that exist at the same time."""
    keys = frame["model"].to_physical().to_numpy().astype(np.uint64)
    keys <<= 32
    keys |= frame["test"].to_physical().to_numpy()
    return keys


def places(column: pl.Series, names: Sequence[str], dtype: type[np.signedinteger] = np.intp) -> np.ndarray:
    """The index in `names` of each entry of a Categorical column, or -1. Every name must occur in the column."""
    codes = column.to_physical().to_numpy()
    table = np.full(int(codes.max()) + 1, -1, dtype)
    table[pl.Series(names, dtype=column.dtype).to_physical().to_numpy()] = np.arange(len(names))
    return table[codes]


def write_pairs(path: Path | str, frame: pl.DataFrame) -> None:
    """Write `model`, `test` and further columns, separated by blanks, or by tabs if an identifier holds a blank."""
    names = pl.concat([frame[column].unique().cast(pl.String) for column in ("model", "test")])
    unfit = names.filter(names.str.contains(r"[\t\r\n]|^\s|\s$|^$"))
    if len(unfit):
        raise InputError(
            f"cannot write {path}: the identifier {quoted(unfit[0])} is empty, holds a tab or a line break, "
            "or starts or ends with a blank. Rename it."
        )
    separator = "\t" if names.str.contains(r"\s").any() else " "
    with replacing(Path(path)) as partial, partial.open("wb") as file:
        frame.write_csv(file, include_header=False, separator=separator, quote_style="never")


def _parse(path: Path | str, text: str, layout: Layout, line: int) -> pl.DataFrame:
    """A row of text fields for every line, blank ones too. The column `extra` catches a field too many."""
    separator = layout.separator
    names = [role or f"unused{column}" for column, role in enumerate(layout.roles)] + ["extra"]
    # A header of our own fixes the number of columns, whatever the block's first line holds.
    data = (separator.join(map(str, range(len(names)))) + "\n" + text).encode()
    try:
        fields = pl.read_csv(
            _single_blanks(data) if separator == " " else data,
            separator=separator,
            quote_char='"' if separator in ",;" else None,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError:
        line += text.count("\n", 0, max(text.find('"'), 0))
        raise InputError(f"{path}:{line}: a quotation mark on or after this line is out of place. Mend it.") from None
    fields.columns = names
    if separator != " " and (" " in text or '"' in text):
        fields = fields.select(pl.all().str.strip_chars().replace("", None))
    return fields.with_row_index("line", line)


def _single_blanks(data: bytes) -> bytes:
    """Leave one blank between fields, and none around them."""
    data = data.replace(b"\t", b" ")
    white = np.frombuffer(data, np.uint8) <= ord(" ")
    if (white[1:] & white[:-1]).any():
        while b"  " in data:
            data = data.replace(b"  ", b" ")
        data = data.replace(b"\n ", b"\n").replace(b" \n", b"\n")
    return data


def _complete_rows(path: Path | str, fields: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Drop blank lines, and name a line with too few or too many fields."""
    needed = [role for role in layout.roles if role and not role.startswith("condition:")]
    if fields["extra"].null_count() == fields.height and not any(fields[role].has_nulls() for role in needed):
        return fields
    fields = fields.filter(pl.any_horizontal(pl.exclude("line").is_not_null()))
    wrong = fields.filter(pl.any_horizontal(pl.col(needed).is_null()) | pl.col("extra").is_not_null())
    if not wrong.is_empty():
        line, *values = wrong.row(0)
        form = " ".join(role.removeprefix("condition:") or "-" for role in layout.roles)
        found = layout.separator.join(value or "" for value in values).rstrip(layout.separator)
        raise InputError(
            f"{path}:{line}: expected the {len(layout.roles)} fields {quoted(form)}, but the line starts "
            f"{quoted(found)}. Mend it, or name the columns in a header line. A title starts with #, and "
            "identifiers with spaces need tabs between them."
        )
    return fields


def _test(path: Path | str, fields: pl.DataFrame) -> pl.Expr:
    """The test identifier. NIST's become `segment:side`, without folder or suffix and with the side in lower case."""
    if "segment:side" in fields.columns:
        column = "segment:side"
        segment, side = pl.col(column).str.head(-2), pl.col(column).str.tail(2).str.strip_prefix(":")
    elif "side" in fields.columns:
        column, segment, side = "side", pl.col("test"), pl.col("side")
    else:
        return pl.col("test")
    refuse_rows(path, fields.filter(~side.is_in(list("abAB"))), column, "the side in {} is not A or B. Mend it.")
    return pl.concat_str(segment.str.replace_all(NIST_DECORATION, ""), side.str.to_lowercase(), separator=":").alias(
        "test"
    )
