"""Holding a folder against other processes."""

import sys
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

from ...errors import InputError


@contextmanager
def holding(folder: Path, name: str, busy: str) -> Generator[None]:
    """Hold the lock `name` in `folder`, which is made if need be, or raise with the message `busy`."""
    folder.mkdir(parents=True, exist_ok=True)
    # Where the system cannot lock files, as on some network drives, the lock is the existence of another file.
    soft = not _can_lock(folder)
    lock = SoftFileLock(folder / f"{name}.busy") if soft else FileLock(folder / f"{name}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{busy} If no run is left, remove {lock.lock_file}." if soft else busy) from None
    try:
        yield
    finally:
        lock.release()


def _can_lock(folder: Path) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True
