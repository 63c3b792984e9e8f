"""A gallery's people and recordings as rows of its file, each with a checksum, since SQLite keeps none."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from .embedded import Embedded, columns

NUMBER, WORD = np.dtype("<f4"), np.dtype("<u2")
PEOPLE_AT_A_TIME = 512

Layout = dict[str, int]
"""The name and width of each part of a recording's numbers."""


class Maker(NamedTuple):
    """What made the rows: the extractor, the layout, and the sketches' scorer."""

    fingerprint: str
    layout: Layout
    sketcher: str


def layout_of(embedded: Embedded) -> Layout:
    return {"vector": embedded.vectors.shape[1]} | {name: part.shape[1] for name, part in embedded.measures.items()}


def read_maker(database: sqlite3.Connection) -> Maker | None:
    """None before the first enrolment."""
    if not (row := database.execute("SELECT fingerprint, layout, sketcher FROM model").fetchone()):
        return None
    try:
        return Maker(row[0], json.loads(row[1]), row[2])
    except TypeError, ValueError:
        raise sqlite3.DatabaseError("its record of the model is unreadable") from None


def write_maker(database: sqlite3.Connection, maker: Maker) -> None:
    database.execute("DELETE FROM model")
    database.execute("INSERT INTO model VALUES (?, ?, ?)", maker._replace(layout=json.dumps(maker.layout)))


def insert_recording(database: sqlite3.Connection, name: str, embedded: Embedded, row: int) -> None:
    parts = [embedded.vectors[row], *(part[row] for part in embedded.measures.values())]
    blobs = np.hstack(parts, dtype=NUMBER).tobytes(), embedded.signature(row).astype(WORD).tobytes()
    database.execute("INSERT INTO recordings VALUES (?, ?, ?, ?)", (name, *blobs, checksum(name, *blobs)))


def read_members(database: sqlite3.Connection, names: Sequence[str], layout: Layout) -> tuple[Embedded, np.ndarray]:
    """These people's recordings, one person after another, and the number that each has."""
    numbers, signatures, sizes = [], [], []
    for name in names:
        query = "SELECT numbers, signature, checksum FROM recordings WHERE speaker = ? ORDER BY rowid"
        rows = database.execute(query, (name,)).fetchall()
        for blob, signature, expected in rows:
            _require_sound(expected, name, blob, signature)
            numbers.append(blob)
            signatures.append(np.frombuffer(signature, WORD))
        sizes.append(len(rows))
    parts = columns(_unpack(numbers, NUMBER, sum(layout.values())), layout)
    if not np.isfinite(vectors := parts.pop("vector")).all():
        raise sqlite3.DatabaseError("a vector is not finite")
    return Embedded(vectors, parts, signatures=signatures), np.array(sizes)


def write_people(database: sqlite3.Connection, names: Sequence[str], sketches: np.ndarray, sizes: np.ndarray) -> None:
    for name, sketch, size in zip(names, map(np.ndarray.tobytes, sketches), sizes.tolist(), strict=True):
        database.execute(
            "REPLACE INTO speakers VALUES (?, ?, ?, ?)", (name, sketch, size, checksum(name, sketch, size))
        )


def read_people(database: sqlite3.Connection) -> Iterator[tuple[list[str], list[int], np.ndarray]]:
    """Blocks of everybody's name, number of recordings, and (people, width) sketch."""
    rows, count = database.execute("SELECT name, sketch, recordings, checksum FROM speakers"), 0
    while block := rows.fetchmany(PEOPLE_AT_A_TIME):
        for name, sketch, size, expected in block:
            _require_sound(expected, name, sketch, size)
        names, sketches, sizes, _ = zip(*block, strict=True)
        count += len(names)
        yield list(names), list(sizes), _unpack(sketches, np.int8, -1)
    if count != database.execute("SELECT count(DISTINCT speaker) FROM recordings").fetchone()[0]:
        raise sqlite3.DatabaseError("some people are missing from it")


def checksum(*values: object) -> int:
    parts = (each if isinstance(each, bytes) else str(each).encode() for each in values)
    return xxhash.xxh32_intdigest(b"\0".join(parts))


def _require_sound(expected: int | None, name: str, *values: object) -> None:
    """Rows of format version 1 have no checksum."""
    if expected is not None and checksum(name, *values) != expected:
        raise sqlite3.DatabaseError(f"what it holds of {name!r} is not what was stored")


def _unpack(blobs: Sequence[bytes], dtype: DTypeLike, width: int) -> np.ndarray:
    try:
        return np.frombuffer(b"".join(blobs), dtype).reshape(len(blobs), width)
    except TypeError, ValueError:
        raise sqlite3.DatabaseError("a vector has the wrong size") from None
