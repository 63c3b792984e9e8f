"""A table of results, and its exports as text, CSV, Markdown and LaTeX."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ...errors import InputError
from ..formats.atomic import replacing
from ..formats.sheets import write_sheet

INTERVAL, PUBLISHED = "95 % interval", "published"
LATEX_LINES, LATEX_WIDTH = 40, 100  # Past these numbers of lines and characters, a table is split or set smaller.
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}
)


@dataclass(frozen=True)
class Numbers:
    """The numbers of one cell. `form` is a format string with a field for each of the `values`.

    `intervals` is empty, or has the ends of each value's 95 % interval, with None where a value has none.

    >>> cell = Numbers([1.324, 0.171], "{:.2f} ({:.2f})", [(1.1, 1.6), (0.12, 0.2)])
    >>> str(cell), cell.interval_text()
    ('1.32 (0.17)', '1.10-1.60 (0.12-0.20)')
    """

    values: Sequence[float]
    form: str = "{:.2f}"
    intervals: Sequence[tuple[float, float] | None] = ()

    def __str__(self) -> str:
        return self.form.format(*self.values)

    def interval_text(self) -> str:
        return self.form.format(*map(_Range, self.intervals)) if any(self.intervals) else ""


@dataclass(frozen=True)
class _Range:
    ends: tuple[float, float] | None

    def __format__(self, spec: str) -> str:
        if self.ends is None:
            return "n/a"
        return (" to " if self.ends[0] < 0 or "+" in spec else "-").join(format(end, spec) for end in self.ends)


Cell = str | int | float | Numbers | None


class Line(NamedTuple):
    """A printed row. A `detail` belongs to the row above it, and is set smaller."""

    cells: list[str]
    detail: bool = False


@dataclass
class Table:
    """`name` is the stem of its files, such as "table2", and `source` says what data the figures came from.

    A cell is a label (str), a count (int), a float shown with two decimals, `Numbers`, or None for "n/a".
    Intervals are printed below their row. So are the values of the table given to an export as `published`.
    """

    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    source: str = ""

    def __post_init__(self) -> None:
        for number, row in enumerate(self.rows, 1):
            if len(row) != len(self.columns):
                raise InputError(f"{self.name}: row {number} has {len(row)} cells under {len(self.columns)} columns.")

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers, which are set flush right."""
        return [any(not isinstance(row[column], str) for row in self.rows) for column in range(len(self.columns))]

    def lines(self, published: Table | None = None) -> list[Line]:
        """The rows as they are printed, each followed by its intervals and its published values."""
        lines, details = [], self._details(published)
        for number, row in enumerate(self.rows):
            lines.append(Line([_text(cell) for cell in row]))
            for label, rows in details.items():
                first, *others = rows[number]
                if first or any(others):
                    lines.append(Line([f"{label}: {first}" if first else label, *others], detail=True))
        return lines

    def record(self) -> dict[str, Any]:
        """The table for JSON: `rows` as printed, and `numbers` and `intervals` with a list for each cell."""
        cells = [[_numbers(cell) for cell in row] for row in self.rows]
        return {
            "name": self.name,
            "caption": self.caption,
            "columns": list(self.columns),
            "rows": [[_text(cell) for cell in row] for row in self.rows],
            "source": self.source,
            "numbers": [[_json(cell.values) for cell in row] for row in cells],
            "intervals": [[[ends and _json(ends) for ends in cell.intervals] for cell in row] for row in cells],
        }

    def text(self, published: Table | None = None) -> str:
        """The caption and aligned columns, for a terminal."""
        rows = [[f"  {cells[0]}", *cells[1:]] if detail else cells for cells, detail in self.lines(published)]
        lines = ["  ".join(row).rstrip() for row in self._aligned([self.columns, *rows])]
        return "\n".join(filter(None, [self.caption, *lines, self._sources(published)]))

    def markdown(self, published: Table | None = None) -> str:
        """The caption, a pipe table and the source."""
        cells = [
            [f"*{_markdown(cell)}*" if detail and cell else _markdown(cell) for cell in cells]
            for cells, detail in (Line(list(self.columns)), *self.lines(published))
        ]
        header, *rows = self._aligned(cells, 3)
        rule = [
            "-" * (len(cell) - 1) + (":" if right else "-") for cell, right in zip(header, self.numeric, strict=True)
        ]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        return "\n\n".join(filter(None, [_markdown(self.caption), grid, _markdown(self._sources(published))])) + "\n"

    def latex(self, published: Table | None = None) -> str:
        """A `table` environment with the label `tab:NAME`, and more if it needs more pages. It needs booktabs."""
        lines = self.lines(published)
        wide = sum(max(map(len, column)) for column in zip(*(line.cells for line in lines), strict=True)) > LATEX_WIDTH
        pages: list[list[str]] = [[]]
        for above, line in pairwise([Line([]), *lines]):
            if not line.detail and len(pages[-1]) >= LATEX_LINES:
                pages.append([])
            space = "\\addlinespace[2pt]\n" if above.detail and not line.detail and pages[-1] else ""
            pages[-1].append(space + _latex(line, r"\tiny" if wide else r"\scriptsize"))
        title = re.sub(r"^Table \d+[:.]\s*(.)", lambda start: start[1].upper(), self.caption)  # LaTeX numbers it.
        caption = " ".join(f"{part.removesuffix('.')}." for part in (title, self._sources(published)) if part)
        label = re.sub(r"[^A-Za-z0-9]+", "-", self.name)
        if published:
            label += "-with-published"
        alignment = "".join("r" if right else "l" for right in self.numeric)
        size = r"\footnotesize\setlength{\tabcolsep}{3pt}" if wide else r"\small"
        heading = [rf"\caption{{{caption.translate(_LATEX)}}}", rf"\label{{tab:{label}}}"]
        top = [r"\smallskip", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", _latex(Line(list(self.columns)))]
        text = []
        for rows in pages:
            text += [r"\begin{table}", rf"\centering{size}", *heading, *top, r"\midrule", *rows]
            text += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
            heading = [rf"\tablename~\ref{{tab:{label}}}, continued.\par"]
        return "\n".join([*text, ""])

    def files(self, published: Table | None = None) -> list[str]:
        """The names of the files that `write` makes."""
        stem = f"{self.name}_with_published" if published else self.name
        return [f"{stem}.{suffix}" for suffix in ("csv", "md", "tex")]

    def write(self, folder: Path | str, published: Table | None = None) -> None:
        """Write NAME.csv, NAME.md and NAME.tex into `folder`, or with `published` NAME_with_published.csv and so on.

        The CSV file has one line for each row, with intervals and published values in further columns.
        """
        sheet, markdown, latex = (Path(folder, name) for name in self.files(published))
        columns = [(name, [_text(row[place]) for row in self.rows]) for place, name in enumerate(self.columns)]
        for label, rows in self._details(published).items():
            for name, cells in zip(self.columns, zip(*rows, strict=True), strict=False):
                if any(cells):
                    columns.append((f"{name}, {label}", list(cells)))
        frame = pl.DataFrame([pl.Series(str(place), cells, pl.String) for place, (_, cells) in enumerate(columns)])
        write_sheet(sheet, frame, [name for name, _ in columns])
        for path, text in ((markdown, self.markdown(published)), (latex, self.latex(published))):
            with replacing(path) as partial:
                partial.write_text(text, encoding="utf-8")

    def _details(self, published: Table | None) -> dict[str, list[list[str]]]:
        """Texts in the shape of `rows`, by what they are. A published label is shown only where it is not ours."""
        details = {INTERVAL: [[_numbers(cell).interval_text() for cell in row] for row in self.rows]}
        if published:
            columns = _counterparts(self.columns, published.columns)
            details[PUBLISHED] = [
                [
                    ""
                    if place is None or column is None or _same_label(cell, published.rows[place][column])
                    else _text(published.rows[place][column])
                    for cell, column in zip(row, columns, strict=True)
                ]
                for row, place in zip(self.rows, _counterparts(self._labels(), published._labels()), strict=True)
            ]
        return details

    def _labels(self) -> list[list[Cell]]:
        return [[cell for cell in row if isinstance(cell, str)] for row in self.rows]

    def _sources(self, published: Table | None) -> str:
        return f"{self.source} Published: {published.source}".strip() if published else self.source

    def _aligned(self, rows: Sequence[Sequence[str]], min_width: int = 0) -> list[list[str]]:
        widths = [max(min_width, *map(len, column)) for column in zip(*rows, strict=True)]
        pads = [str.rjust if right else str.ljust for right in self.numeric]
        return [[pad(cell, width) for cell, width, pad in zip(row, widths, pads, strict=True)] for row in rows]


def _numbers(cell: Cell) -> Numbers:
    if isinstance(cell, Numbers):
        return cell
    if cell is None or isinstance(cell, str):
        return Numbers([], "n/a")
    return Numbers([cell], "{:,}" if isinstance(cell, int) else "{:.2f}")


def _text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else str(_numbers(cell))


def _json(values: Sequence[float]) -> list[float | None]:
    return [float(value) if math.isfinite(value) else None for value in values]


def _same_label(ours: Cell, theirs: Cell) -> bool:
    return isinstance(ours, str) and ours == theirs


def _counterparts(ours: Sequence[object], theirs: Sequence[object]) -> list[int | None]:
    """Where each of our names is among theirs. Between lists of one length, a renamed item keeps its place."""
    return [
        place
        if len(ours) == len(theirs) and (name == theirs[place] or (name not in theirs and theirs[place] not in ours))
        else theirs.index(name)
        if name in theirs
        else None
        for place, name in enumerate(ours)
    ]


def _latex(line: Line, detail_size: str = "") -> str:
    cells = [cell.translate(_LATEX) for cell in line.cells]
    if line.detail:
        cells = [cell and f"{detail_size} " + re.sub(r"(?<=\d)-(?=\d)", "--", cell) for cell in cells]
    return " & ".join(cells) + r" \\"


def _markdown(text: str) -> str:
    # An underscore within a word, and a bracket that opens no link, mean nothing to Markdown and read better bare.
    return re.sub(r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^#", r"\\\g<0>", " ".join(text.splitlines()))
