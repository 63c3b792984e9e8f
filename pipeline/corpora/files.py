"""Finding a corpus's files, and naming utterances after them."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath
from urllib.parse import quote

from ... import features
from ...errors import InputError

STRAY_PREFIXES = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN")
# What would split or quote a field in a list, and the escape character itself.
UNSAFE_IN_LISTS = re.compile(r"""[\s\x00-\x1f\x7f\ufeff%,;"]|^#""")


def utterance_id(relative_path: str | PurePath) -> str:
    """A path as an identifier that is one field in any list: "ann lee/1.wav" gives "ann%20lee/1.wav".

    Different paths give different identifiers, so the suffix stays.
    """
    text = relative_path.as_posix() if isinstance(relative_path, PurePath) else relative_path
    return UNSAFE_IN_LISTS.sub(lambda match: quote(match[0]), text)


def find_audio(folder: str | Path) -> list[Path]:
    """Every audio file below `folder`, sorted, without hidden files and other strays."""
    return [Path(folder, *parts) for parts in find_files(Path(folder), features.AUDIO_SUFFIXES)]


def find_files(folder: Path, suffixes: Collection[str]) -> list[tuple[str, ...]]:
    """The components below `folder` of each file with one of `suffixes`, in any letter case. Links are followed."""
    return sorted(_walk(str(folder), (), {_identity(folder.stat())}, suffixes))


def subfolders(folder: Path) -> list[Path]:
    """The folders in `folder`, sorted, without strays."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith(STRAY_PREFIXES) and path.is_dir())


def _walk(
    folder: str, parts: tuple[str, ...], ancestors: set[tuple[int, int]], suffixes: Collection[str]
) -> Iterator[tuple[str, ...]]:
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(STRAY_PREFIXES)]
    if parts and any(entry.name == "CACHEDIR.TAG" for entry in entries):
        return
    for entry in entries:
        if entry.is_dir():
            identity = _identity(entry.stat())
            if identity not in ancestors:  # A link back up would never end.
                yield from _walk(entry.path, (*parts, entry.name), ancestors | {identity}, suffixes)
        elif entry.name[entry.name.rfind(".") :].lower() in suffixes:
            if not entry.path.isascii() and re.search("[\ud800-\udfff]", entry.path):
                raise InputError(f"{entry.path!a}: the name is not UTF-8 text. Rename it.")
            yield (*parts, entry.name)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
