"""Finding a corpus's files, counting those that are passed over, and naming utterances after them."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import quote

from ... import features
from ...errors import InputError
from ..formats.quoting import examples

Parts = tuple[str, ...]
"""The components of a file's path below a folder."""

STRAY_PREFIXES = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
# Transcripts, lists, pictures and archives: nobody takes these for recordings, so they are not counted.
DOCUMENT = re.compile(
    r"^(readme|licen[cs]e|copying|spk2gender)|\.(txt|[ct]sv|json[l]?|xml|ya?ml|md|html?|pdf|docx?|xlsx?|lab|textgrid|phn"
    r"|wrd|rttm|[cs]tm|srt|vtt|log|ini|db|md5|sha\d*|png|jpe?g|zip|tar|t?gz|py|sh|npz|tex|svg)$",
    re.IGNORECASE,
)
# What would split or quote a field in a list, and the escape character itself.
UNSAFE_IN_LISTS = re.compile(r"""[\s\x00-\x1f\x7f\ufeff%,;"]|^#""")
_PREFERRED = {".flac": 0, ".wav": 1, ".m4a": 2}


class Listing(NamedTuple):
    """The `files` that were asked for, and the `others` that might be recordings too. Both are sorted."""

    files: list[Parts]
    others: list[Parts]

    def notes(self) -> list[str]:
        """A sentence that counts the `others`, if there are any."""
        if not self.others:
            return []
        counts = Counter(suffix_of(parts[-1]) or "without a suffix" for parts in self.others).most_common(5)
        return [
            f"Passed over {len(self.others):,} of {len(self.files) + len(self.others):,} files that are not named as "
            f"audio ({', '.join(f'{count:,} {suffix}' for suffix, count in counts)}): {named(self.others)}. "
            "If they are audio, list them in a manifest."
        ]


def utterance_id(relative_path: str | PurePath) -> str:
    """A path as an identifier that is one field in any list: "ann lee/1.wav" gives "ann%20lee/1.wav".

    Different paths give different identifiers, so the suffix stays.
    """
    text = relative_path.as_posix() if isinstance(relative_path, PurePath) else relative_path
    return UNSAFE_IN_LISTS.sub(lambda match: quote(match[0]), text)


def find_audio(folder: str | Path) -> list[Path]:
    """Every audio file below `folder`, sorted, without hidden files and other strays."""
    return [Path(folder, *parts) for parts in find_files(Path(folder)).files]


def find_files(folder: Path, suffixes: Collection[str] = features.AUDIO_SUFFIXES) -> Listing:
    """The files below `folder` with one of `suffixes`, in any letter case. Links are followed.

    A link that leads nowhere may stand for a folder of recordings, so it is listed, to be named as unusable later.
    """
    listing = Listing([], [])
    for parts, entry in _walk(str(folder), (), {os.path.realpath(folder)}):
        if suffix_of(entry.name) not in suffixes:
            if DOCUMENT.search(entry.name):
                continue
            if not entry.is_symlink() or os.path.exists(entry):  # noqa: PTH110
                listing.others.append(parts)
                continue
        if not entry.path.isascii() and re.search("[\ud800-\udfff]", entry.path):
            raise InputError(f"{entry.path!a}: the name is not UTF-8 text. Rename it.")
        listing.files.append(parts)
    return Listing(*map(sorted, listing))


def subfolders(folder: Path) -> list[Path]:
    """The folders in `folder`, sorted, without strays."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith(STRAY_PREFIXES) and path.is_dir())


def published_files(listing: Listing, pattern: str, depth: int) -> tuple[list[Parts], list[str]]:
    """The files whose last `depth` components match `pattern`, one for each recording, and notes on the rest."""
    fits = re.compile(pattern).fullmatch
    chosen: dict[str, Parts] = {}
    misnamed, copies = [], []
    for parts in sorted(listing.files, key=lambda parts: _PREFERRED.get(suffix_of(parts[-1]), len(_PREFERRED))):
        recording = without_suffix("/".join(parts[-depth:]))
        if not fits(recording):
            misnamed.append(parts)
        elif chosen.setdefault(recording, parts) != parts:
            copies.append(parts)
    notes = listing.notes()
    if misnamed:
        notes.append(
            f"Passed over {len(misnamed):,} files or links that are not named as published: {named(misnamed)}."
        )
    if copies:
        notes.append(f"Passed over {len(copies):,} second copies of recordings: {named(copies)}.")
    return sorted(chosen.values()), notes


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122


def without_suffix(name: str) -> str:
    """`name` without the suffix of an audio file."""
    return name.rpartition(".")[0] if suffix_of(name) in features.AUDIO_SUFFIXES else name


def named(files: Sequence[Parts]) -> str:
    return examples("/".join(parts).encode(errors="replace").decode() for parts in files)


def _walk(folder: str, parts: Parts, ancestors: set[str]) -> Iterator[tuple[Parts, os.DirEntry[str]]]:
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(STRAY_PREFIXES)]
    if parts and any(entry.name == "CACHEDIR.TAG" for entry in entries):
        return
    for entry in entries:
        if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
            yield (*parts, entry.name), entry
        # A link back up would never end. Inodes cannot tell: they are all zero on Windows and some network drives.
        elif (real := os.path.realpath(entry.path)) not in ancestors:
            yield from _walk(entry.path, (*parts, entry.name), ancestors | {real})
