"""Kaldi archives (.ark) of vectors, and the lists (.scp) that point into them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

import numpy as np

from ...errors import InputError
from .atomic import replacing
from .kaldi import BINARY_MARK, KaldiReader, encode_array, open_kaldi, select_ranges, split_location
from .lists import read_list
from .numpy_vectors import read_npy_vector
from .quoting import quoted

# The pages of a mapped archive count as the program's memory, so it is mapped afresh after this many entries.
ENTRIES_PER_MAP = 20_000


def read_ark(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each identifier and vector of a binary or text archive."""
    position = 0
    while True:
        with open_kaldi(path) as reader:
            reader.position = position
            for _ in range(ENTRIES_PER_MAP):
                if reader.at_end():
                    return
                try:
                    name = reader.token("an identifier").decode()
                except UnicodeDecodeError:
                    raise reader.fault("an identifier is not UTF-8 text") from None
                yield name, _read_vector(reader, name)
            position = reader.position


def read_scp(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The same from a list. A relative file is sought from the working folder, as Kaldi does, and then the list's."""
    rows = read_list(path, 2, 2, rest_of_line=True, entry="identifier file.ark:offset").rows
    for _, run in groupby(rows, key=lambda row: (row[0] // ENTRIES_PER_MAP, row[1][1].rsplit(":", 1)[0])):
        with ExitStack() as opened:
            readers = {}
            for line, (name, location) in run:
                try:
                    file, offset, ranges = split_location(location)
                    if file.suffix.lower() == ".npy":
                        yield name, read_npy_vector(_found(file, path))
                        continue
                    if file not in readers:
                        readers[file] = opened.enter_context(open_kaldi(_found(file, path)))
                    readers[file].position = offset
                    yield name, _read_vector(readers[file], name, ranges)
                except (InputError, OSError, ValueError) as error:
                    raise InputError(f"{path}:{line}: {error}") from None


def _found(file: Path, listing: Path) -> Path:
    return file if file.exists() else listing.parent / file


def _read_vector(reader: KaldiReader, name: str, ranges: str = "") -> np.ndarray:
    array = select_ranges(reader.array(reader.is_binary()), ranges, name)
    if array.ndim == 2 and len(array) != 1:
        raise InputError(
            f"{reader.path}: {quoted(name)} is a matrix of {len(array)} rows, not a vector. "
            "Give one embedding for each identifier, not frame features."
        )
    return array.ravel()


def write_ark(path: Path, ids: Sequence[str], vectors: np.ndarray) -> list[int]:
    """Write a binary archive, and return each vector's byte offset."""
    for name in ids:
        if not name.isprintable() or name.split() != [name]:
            raise InputError(
                f"cannot write {path}: the identifier {quoted(name)} is empty or holds white space, which Kaldi "
                "forbids. Rename it, or write .npz or .csv."
            )
    offsets, written = [], 0
    with replacing(path) as partial, partial.open("wb") as file:
        for name, vector in zip(ids, vectors, strict=True):
            written += file.write(f"{name} ".encode())
            offsets.append(written)
            written += file.write(BINARY_MARK + encode_array(vector))
    return offsets


def write_scp(path: Path, ids: Sequence[str], vectors: np.ndarray) -> None:
    """Write a list, and beside it the archive that it points into."""
    archive = archive_of(path)
    offsets = write_ark(archive, ids, vectors)
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{name} {archive}:{offset}\n" for name, offset in zip(ids, offsets, strict=True))


def archive_of(path: Path) -> Path:
    """The archive to write for the list `path`. One that belongs to no such list is not replaced."""
    archive = path.absolute().with_suffix(".ark")
    if archive.exists() and not path.exists():
        raise InputError(f"writing {path} would replace {archive}. Remove that file, or choose another name.")
    return archive
