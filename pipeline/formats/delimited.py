"""Delimited text: finding a file's separator and header, and splitting its lines into fields.

A format says only what its header or its entries look like.
"""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError

Row = tuple[int, list[str]]  # The number of a line, from 1, and its fields.
Head = dict[str, list[Row]]  # A file's first rows under each separator. The earlier separator wins a tie.
EntryTest = Callable[[list[str]], bool]
HeaderTest = Callable[[list[str], list[Row]], int]  # How well fields head the rows below them; 0 for not at all.

MARKS = "\t;,"  # Commas come last: beside the other two they may be decimal marks.
BLANKS = " "  # Any run of white space.
FILLER = ",; \t"  # A line of these is blank: spreadsheets save empty rows so.
HEAD_ROWS, MAX_TITLE_ROWS = 200, 50


class Form(NamedTuple):
    """How to read a file. The data begin at line `start`, and `rows` are those that have been read so far."""

    separator: str
    header: list[str]
    start: int
    rows: list[Row]


def read_blocks(path: Path | str, characters: int = 1 << 16, max_line: int = sys.maxsize) -> Iterator[str]:
    """UTF-8 text in runs of whole lines, whatever their ends. The file is read once, so it may be a pipe."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            while text := file.read(characters):
                text += file.readline(max_line)
                if "\0" in text:
                    raise UnicodeError  # As in binary files and UTF-16.
                if len(text) - text.rfind("\n") > max_line:
                    raise InputError(f"{path} has a line of over {max_line:,} characters. Put one entry a line.")
                yield text if text.endswith("\n") else text + "\n"
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text or CSV in UTF-8.") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def read_lines(path: Path | str) -> Iterator[str]:
    return (line for text in read_blocks(path) for line in text.split("\n")[:-1])


def split_rows(lines: Iterable[str], separator: str, start: int = 1, *, quotes: bool = False) -> Iterator[Row]:
    """The trimmed fields of each line from number `start` on, less blank lines and any empty fields at the end.

    Quotation marks count between commas or semicolons, and with `quotes` between tabs or blanks too.
    """
    quotes = quotes or separator in ",;"
    for number, line in enumerate(islice(lines, start - 1, None), start):
        fields = line.split() if separator == BLANKS else list(map(str.strip, line.split(separator)))
        if quotes and '"' in line:
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
                fields = list(map(str.strip, cells))
            except csv.Error:  # The marks are part of a name, or blanks follow them.
                fields = [re.sub(r'^"(.*)"$', r"\1", field) for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        if fields and line.strip(FILLER):
            yield number, fields


def read_head(lines: list[str], separators: str, *, quotes: bool = False) -> Head:
    return {mark: list(islice(split_rows(lines, mark, quotes=quotes), HEAD_ROWS)) for mark in separators}


def by_header(head: Head, merit: HeaderTest, within: int, is_entry: EntryTest | None = None) -> Form | None:
    """The form with the best header, which lies `within` the first rows and below no entry. Titles may be above it."""
    found: list[tuple[int, Form]] = []
    for separator, rows in head.items():
        for index, (number, fields) in enumerate(rows[:within], 1):
            if value := merit(fields, rows[index:]):
                found.append((value, Form(separator, fields, number + 1, rows[index:])))
            elif is_entry and is_entry(fields):
                break
    return max(found, key=lambda pair: (pair[0], _divided(pair[1].rows)))[1] if found else None


def by_entries(head: Head, is_entry: EntryTest, is_header: HeaderTest) -> Form:
    """The form with the most entries. Where there are none, it is one in which reading will name the faulty line."""
    entries = {separator: sum(is_entry(fields) for _, fields in rows) for separator, rows in head.items()}
    separator = max(head, key=entries.__getitem__)
    if not entries[separator]:
        separator = max(head, key=lambda separator: _divided(head[separator]))
        return Form(separator, [], 1, head[separator])

    def is_title(row: Row) -> bool:
        first, *others = row[1]
        return first.startswith("#") or (separator in ",;" and not others and not is_entry(first.split()))

    # Pass over all down to a header, which may look like the first entry, or else only what cannot be a damaged entry.
    above = list(takewhile(lambda row: not is_entry(row[1]), head[separator]))
    if form := by_header({separator: head[separator]}, is_header, min(len(above) + 1, MAX_TITLE_ROWS)):
        return form
    rows = head[separator][len(list(takewhile(is_title, above))) :]
    return Form(separator, [], rows[0][0], rows)


def sheet_rows(path: Path | str, lines: list[str], form: Form) -> Iterator[Row]:
    """The header and each later row with all their cells, of which a quoted one may have several lines."""
    index, separator = form.start - 2, form.separator
    # A cell of several lines that spans a row's worth of separators has swallowed rows.
    enough = 1 if separator == "\t" else max(1, len(form.header) - 1)
    while index < len(lines):
        remaining = (lines[each] + "\n" for each in range(index, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells, count = next(reader), reader.line_num
            if count > 1 and any("\n" in cell and cell.count(separator) >= enough for cell in cells):
                raise csv.Error("a quotation mark is not closed on its line")
        except csv.Error as error:
            if separator != "\t":
                raise InputError(
                    f"{path}:{index + 1}: not a row of a table ({error}). Check its quotation marks."
                ) from None
            cells, count = lines[index].split("\t"), 1  # Most TSV files have no quoting at all.
        yield index + 1, cells
        index += count


def _divided(rows: list[Row]) -> int:
    return sum(len(fields) > 1 for _, fields in rows)
