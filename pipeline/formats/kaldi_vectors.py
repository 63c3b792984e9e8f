"""Kaldi archives (.ark) of vectors, and the lists (.scp) that point into them."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from ...errors import InputError
from .atomic import replacing
from .kaldi import BINARY_MARK, KaldiReader, encode_array, open_kaldi, split_location
from .lists import read_fields
from .quoting import quoted


def read_ark(path: Path) -> tuple[list[str], list[np.ndarray]]:
    ids, vectors = [], []
    with open_kaldi(path) as reader:
        while not reader.at_end():
            try:
                ids.append(reader.token("an identifier").decode())
            except UnicodeDecodeError:
                raise reader.fault("an identifier is not UTF-8 text") from None
            vectors.append(_read_vector(reader, ids[-1]))
    return ids, vectors


def read_scp(path: Path) -> tuple[list[str], list[np.ndarray]]:
    """A relative archive is sought from the working folder, as Kaldi does, and then from the list's own."""
    entries = []
    for line, (name, location) in read_fields(path, 2, 2, rest_of_line=True, form="identifier file.ark:offset"):
        try:
            archive, offset, _ = split_location(location)
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        entries.append((archive, offset, name, line))
    vectors = {}
    for archive, members in groupby(sorted(entries), key=lambda entry: entry[0]):
        members = list(members)
        line = members[0][3]
        try:
            with open_kaldi(archive if archive.exists() else path.parent / archive) as reader:
                for _, reader.position, name, line in members:
                    vectors[line] = _read_vector(reader, name)
        except (InputError, OSError) as error:
            raise InputError(f"{path}:{line}: {error}") from None
    return [entry[2] for entry in entries], [vectors[entry[3]] for entry in entries]


def _read_vector(reader: KaldiReader, name: str) -> np.ndarray:
    array = reader.array(reader.is_binary())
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
