"""Opening a text file, and refusing one that is not UTF-8."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ...errors import InputError


@contextmanager
def open_text(path: Path | str) -> Generator[TextIO]:
    """Open UTF-8 text, with or without a byte-order mark and with any line ends."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text or CSV in UTF-8.") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def check_text(path: Path | str, text: str) -> str:
    """`text`, unless it holds zero bytes, as binary files and UTF-16 do."""
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: it holds zero bytes. Save it as plain text in UTF-8.")
    return text
