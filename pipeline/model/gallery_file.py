"""The gallery's SQLite file: its tables, its format version and its transactions."""

import os
import sqlite3
from collections.abc import Generator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from ...errors import InputError

APPLICATION_ID = int.from_bytes(b"IVKG")
FORMAT_VERSION = 1
WAIT_S = 600  # For another writer. Audio is embedded before the file is locked, so a real wait is far shorter.
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    # `layout` is JSON: the name and width of each part of a recording's numbers. `sketcher` made the sketches.
    "CREATE TABLE model (fingerprint TEXT NOT NULL, layout TEXT NOT NULL, sketcher TEXT NOT NULL)",
    "CREATE TABLE recordings (speaker TEXT NOT NULL, numbers BLOB NOT NULL)",  # Little-endian float32.
    "CREATE INDEX recordings_by_speaker ON recordings (speaker)",
    "CREATE TABLE speakers (name TEXT NOT NULL UNIQUE, sketch BLOB NOT NULL)",  # Signed bytes.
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


def unpack(blobs: Sequence[bytes], dtype: DTypeLike, width: int) -> np.ndarray:
    """The (blobs, width) numbers of some rows."""
    try:
        return np.frombuffer(b"".join(blobs), dtype).reshape(len(blobs), width)
    except (TypeError, ValueError):
        raise sqlite3.DatabaseError("a vector has the wrong size") from None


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
