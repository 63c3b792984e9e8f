"""The gallery's SQLite file. It stores names and rows of numbers, and does not know what the numbers mean."""

import os
import sqlite3
from collections.abc import Generator, Iterable
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

import numpy as np

from ...errors import InputError

APPLICATION_ID = int.from_bytes(b"IVKG")
FORMAT_VERSION = 1
WAIT_S = 600  # For another writer. Audio is embedded before the file is locked, so a real wait is far shorter.
NUMBER = np.dtype("<f4")
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE model (embedder TEXT NOT NULL, scorer TEXT NOT NULL)",
    "CREATE TABLE recordings (digest TEXT NOT NULL UNIQUE, speaker TEXT NOT NULL, numbers BLOB NOT NULL)",
    "CREATE INDEX recordings_by_speaker ON recordings (speaker)",
    "CREATE TABLE speakers (name TEXT NOT NULL UNIQUE, numbers BLOB NOT NULL)",
)


@contextmanager
def transaction(path: Path, mode: Literal["read", "write", "create"]) -> Generator[sqlite3.Connection]:
    """One consistent view of the file. Changes are stored together if the block succeeds, or not at all."""
    if mode == "create" and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # Voiceprints are for their owner to share.
    with _connect(path) as database, database:
        database.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
        kind, version, tables = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (kind or tables):  # New, or the first enrolment never finished.
            if mode != "create":
                raise InputError(f"{path}: nobody is enrolled in this gallery. Add people with `ivkit enroll`.")
            for statement in SCHEMA:
                database.execute(statement)
        elif kind != APPLICATION_ID:
            raise InputError(f"{path}: this database is not an ivkit gallery. Check the order of the arguments.")
        elif version != FORMAT_VERSION:
            raise InputError(
                f"{path}: the gallery has format version {version}, and this ivkit reads version {FORMAT_VERSION}. "
                "Use the ivkit that wrote it."
            )
        yield database


def sweep(path: Path) -> None:
    """Write the file afresh. SQLite zeroes a deleted row, but not the copies that it left when it moved the row."""
    with _connect(path) as database:
        database.execute("VACUUM")


def pack(rows: np.ndarray) -> Iterable[bytes]:
    """A blob for each row of (rows, width) numbers."""
    return (row.tobytes() for row in rows.astype(NUMBER, copy=False))


def unpack(cursor: sqlite3.Cursor, count: int) -> tuple[list[str], np.ndarray]:
    """The names and the float32 (count, width) numbers that a query for `count` pairs of a name and a blob finds."""
    names, rows = [], np.empty((count, 0), NUMBER)
    while block := cursor.fetchmany(256):  # A block stays in the processor's cache until it is copied into place.
        labels, blobs = zip(*block, strict=True)
        try:
            rows = rows if names else np.empty((count, len(blobs[0]) // NUMBER.itemsize), NUMBER)
            numbers = np.frombuffer(b"".join(blobs), NUMBER).reshape(len(block), rows.shape[1])
        except (TypeError, ValueError):
            raise sqlite3.DatabaseError("its vectors differ in size") from None
        rows[len(names) : len(names) + len(block)] = numbers
        names += labels
    return names, rows


@contextmanager
def _connect(path: Path) -> Generator[sqlite3.Connection]:
    if not path.is_file():
        raise InputError(f"{path}: there is no such gallery file. `ivkit enroll MODEL GALLERY AUDIO...` makes one.")
    try:
        address = f"{path.resolve().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, timeout=WAIT_S, isolation_level=None, uri=True)) as database:
            # The default rollback journal is deleted with each commit. A write-ahead log would keep removed people.
            for pragma in ("secure_delete = ON", "trusted_schema = OFF", "page_size = 16384"):
                database.execute(f"PRAGMA {pragma}")
            yield database
    except sqlite3.OperationalError as error:
        raise InputError(f"{path}: the gallery cannot be used ({error}). Check the file and its folder.") from None
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path}: damaged, or not a gallery ({error}). Check the order of the arguments, or restore a backup."
        ) from None
