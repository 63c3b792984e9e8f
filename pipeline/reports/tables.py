"""A table of results, as text, CSV, Markdown and LaTeX. Every cell stays text in each of them."""

import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ...errors import InputError
from ..formats.atomic import replacing
from ..formats.sheets import write_sheet

_FIGURE = re.compile(r"[-+]?\d[-+\d.,/%()\[\] ±]*|-?|n/a")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}
)


@dataclass
class Table:
    """`name` is the stem of its files, such as "table2", and `source` says what data the figures came from."""

    name: str
    caption: str
    columns: list[str]
    rows: list[list[str]]
    source: str = ""

    def __post_init__(self) -> None:
        for number, row in enumerate(self.rows, 1):
            if len(row) != len(self.columns):
                raise InputError(f"{self.name}: row {number} has {len(row)} cells under {len(self.columns)} columns.")

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures, which are set flush right."""
        return [all(_FIGURE.fullmatch(row[column]) for row in self.rows) for column in range(len(self.columns))]

    def text(self) -> str:
        """The caption and aligned columns, for a terminal."""
        lines = ["  ".join(row).rstrip() for row in self._aligned([self.columns, *self.rows])]
        return "\n".join(filter(None, [self.caption, *lines, self.source]))

    def markdown(self) -> str:
        header, *rows = self._aligned([[_markdown(cell) for cell in row] for row in (self.columns, *self.rows)], 3)
        rule = [
            "-" * (len(cell) - 1) + (":" if right else "-") for cell, right in zip(header, self.numeric, strict=True)
        ]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        return "\n\n".join(filter(None, [_markdown(self.caption), grid, _markdown(self.source)])) + "\n"

    def latex(self) -> str:
        """A `table` environment that needs no package."""
        header, *rows = (
            " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in (self.columns, *self.rows)
        )
        caption = f"{self.caption} {self.source}".strip().translate(_LATEX)
        alignment = "".join("r" if right else "l" for right in self.numeric)
        start = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{alignment}}}"]
        return "\n".join([*start, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}", ""])

    def write(self, folder: Path | str) -> None:
        """Write NAME.csv, NAME.md and NAME.tex into `folder`."""
        schema = {str(column): pl.String for column in range(len(self.columns))}
        write_sheet(Path(folder, f"{self.name}.csv"), pl.DataFrame(self.rows, schema, orient="row"), self.columns)
        for suffix, text in (("md", self.markdown()), ("tex", self.latex())):
            with replacing(Path(folder, f"{self.name}.{suffix}")) as partial:
                partial.write_text(text, encoding="utf-8")

    def _aligned(self, rows: list[list[str]], min_width: int = 0) -> list[list[str]]:
        widths = [max(min_width, *map(len, column)) for column in zip(*rows, strict=True)]
        pads = [str.rjust if right else str.ljust for right in self.numeric]
        return [[pad(cell, width) for cell, width, pad in zip(row, widths, pads, strict=True)] for row in rows]


def _markdown(text: str) -> str:
    # An underscore within a word, and a bracket that opens no link, mean nothing to Markdown and read better bare.
    return re.sub(r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^#", r"\\\g<0>", " ".join(text.splitlines()))
