"""What the `path` column may hold: an audio file, frame features, or a command that the user allowed."""

import os
import re
import shlex
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ..formats.quoting import examples

# Readers make every file's path absolute, so no file name can pass for a command.
COMMAND_PREFIX = "|"
ARCHIVE_ENTRY = re.compile(r"(.+)(:\d+(?:\[[\d:,]*\])?)")
ALL_FRAMES = "all"  # In the column `kaldi_vad`: raw features that come without speech decisions.
_IN_FOLDER = re.compile(r"cd ('.*?'|\S+) && (.*)", re.DOTALL)


def is_command(location: str) -> bool:
    return location.startswith(COMMAND_PREFIX)


def command_location(command: str, folder: Path | None) -> str:
    """The location of a command's output. It runs in `folder`, or else in the current one."""
    return COMMAND_PREFIX + (f"cd {shlex.quote(str(folder))} && " if folder else "") + command


def split_command(location: str) -> tuple[Path, str]:
    """The folder and the command of `command_location`."""
    command = location.removeprefix(COMMAND_PREFIX)
    if (match := _IN_FOLDER.fullmatch(command)) and not re.search("[$~`]", match[1]):
        with suppress(ValueError):
            return Path(*shlex.split(match[1])), match[2]
    return Path(), command


def named_files(command: str, folder: Path) -> list[str]:
    """The words of a command that are files, seen from `folder`."""
    words = ("".join(groups) for groups in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s|<>;'"]+)""", command))
    return [str(path.absolute()) for word in words if os.path.isfile(path := folder / word)]  # noqa: PTH113


def is_frames(location: str) -> bool:
    """Whether a cell of the `path` column names frame features, and not audio."""
    return not is_command(location) and (location.lower().endswith(".npy") or bool(split_offset(location)[1]))


def split_offset(location: str) -> tuple[str, str]:
    """The file, and the ":offset" of an entry in a Kaldi archive or else nothing."""
    match = ARCHIVE_ENTRY.fullmatch(location) if location[-1:] in "0123456789]" else None
    return (match[1], match[2]) if match else (location, "")


def absolute(text: str, base: Path) -> str:
    """A path from a list, which may be relative to `base`, or have Windows' backslashes or macOS's split accents."""
    text = str(Path(text).expanduser()) if text.startswith("~/") else text
    spellings = [text]
    if "\\" in text or not text.isascii():
        spellings += [unicodedata.normalize(form, text.replace("\\", "/")) for form in ("NFC", "NFD")]
    paths = [os.path.normpath(os.path.join(base, spelling)) for spelling in spellings]  # noqa: PTH118
    return paths[0] if len(paths) == 1 else next(filter(exists, paths), paths[0])


def exists(location: str) -> bool:
    # os.path answers False, where pathlib raises, for a name too long to be a file's.
    return is_command(location) or os.path.isfile(split_offset(location)[0])  # noqa: PTH113


def require_files(locations: Iterable[str], listed_in: Path, remedy: str) -> None:
    """Refuse a list that mostly points nowhere. A few missing files are left to the run, which can skip them."""
    locations = list(dict.fromkeys(locations))
    missing = [location for location in locations if not exists(location)]
    if 2 * len(missing) > len(locations):
        raise InputError(f"{listed_in}: no such file: {examples(missing)}. {remedy}")
