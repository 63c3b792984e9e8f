"""The gallery's SQLite file: its tables, its format version and its transactions."""

import os
import sqlite3
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from ...errors import InputError
from .gallery_rows import checksum

APPLICATION_ID = int.from_bytes(b"IVKG")
FORMAT_VERSION = 2
WAIT_S = 600  # For another writer. Audio is embedded before the file is locked, so a real wait is far shorter.
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    # `layout` is JSON: the name and width of each part of a recording's numbers. `sketcher` made the sketches.
    "CREATE TABLE model (fingerprint TEXT NOT NULL, layout TEXT NOT NULL, sketcher TEXT NOT NULL)",
    # `numbers` are little-endian float32, `signature` little-endian uint16, and `sketch` signed bytes.
    "CREATE TABLE recordings (speaker TEXT NOT NULL, numbers BLOB NOT NULL, signature BLOB NOT NULL, checksum INTEGER)",
    "CREATE INDEX recordings_by_speaker ON recordings (speaker)",
    "CREATE TABLE speakers (name TEXT NOT NULL UNIQUE, sketch BLOB NOT NULL, recordings INTEGER, checksum INTEGER)",
)
_COUNT = "(SELECT count(*) FROM main.recordings WHERE speaker = name)"
# Version 1 had no signatures and no checksums. A reader sees it through these views, and the first writer converts it.
VERSION_1_VIEWS = (
    "CREATE TEMP VIEW recordings AS SELECT rowid, *, x'' AS signature, NULL AS checksum FROM main.recordings",
    f"CREATE TEMP VIEW speakers AS SELECT *, {_COUNT} AS recordings, NULL AS checksum FROM main.speakers",
)
VERSION_1_UPGRADE = (
    "ALTER TABLE recordings ADD signature BLOB NOT NULL DEFAULT x''",
    "ALTER TABLE recordings ADD checksum INTEGER",
    "ALTER TABLE speakers ADD recordings INTEGER",
    "ALTER TABLE speakers ADD checksum INTEGER",
    "UPDATE recordings SET checksum = checksum(speaker, numbers, signature)",
    f"UPDATE speakers SET recordings = {_COUNT}",
    "UPDATE speakers SET checksum = checksum(name, sketch, recordings)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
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
        elif not 1 <= version <= FORMAT_VERSION:
            raise InputError(
                f"{path}: the gallery has format version {version}, and this ivkit reads up to {FORMAT_VERSION}. "
                "Use the ivkit that wrote it."
            )
        else:
            _require_whole(database, path)
        if version == 1:
            database.create_function("checksum", -1, checksum)
            for statement in VERSION_1_VIEWS if mode == "read" else VERSION_1_UPGRADE:
                database.execute(statement)
        yield database


def sweep(path: Path) -> None:
    """Write the file afresh. SQLite zeroes a deleted row, but not the copies that it left when it moved the row."""
    with _connect(path) as database:
        database.execute("VACUUM")


def _require_whole(database: sqlite3.Connection, path: Path) -> None:
    """SQLite reads what is missing of the last page as zeros."""
    (size,) = database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    if (lost := size - path.stat().st_size) > 0:
        raise sqlite3.DatabaseError(f"it is cut off, by {lost:,} bytes")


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
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path}: damaged, or not a gallery ({error}). Check the order of the arguments, or restore a backup."
        ) from None
