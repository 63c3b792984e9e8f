"""Guarding inputs against being replaced by an output."""

from collections.abc import Iterable
from pathlib import Path

from ...errors import InputError


def refuse_overwrite(output: Path | str, inputs: Iterable[Path | str | None]) -> None:
    """Raise if `output` is one of the `inputs`, under any name."""
    if Path(output).is_file() and any(path and Path(path).exists() and Path(output).samefile(path) for path in inputs):
        raise InputError(f"the output {output} is also an input. Choose another name.")
