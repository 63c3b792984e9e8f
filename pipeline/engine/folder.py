"""An experiment's folder: its lock, its cache and its log."""

import sys
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

from ...errors import InputError
from .results import LEDGER, Results
from .upkeep import Usage, drop_unused, usage

TAG = "CACHEDIR.TAG"


class Folder:
    """`path/cache` holds the stages. The results lie in `path`, or in its subfolder `results`."""

    def __init__(self, path: str | Path, results: str = "") -> None:
        self.path = Path(path).resolve()
        self.cache = self.path / "cache"
        self.results = Results(self.path / results)

    @classmethod
    def existing(cls, path: str | Path) -> "Folder":
        """The folder of an earlier run."""
        if not Path(path, LEDGER).is_file():
            raise InputError(f"{path} is not an experiment's folder: it has no {LEDGER}. Give a run's --exp-dir.")
        return cls(path)

    @contextmanager
    def locked(self) -> Generator[None]:
        """Hold the folder against other runs and `clean`."""
        self.path.mkdir(parents=True, exist_ok=True)
        # Where the system cannot lock files, as on some network drives, the lock is the existence of another file.
        soft = not _can_lock(self.path)
        lock = SoftFileLock(self.path / ".ivkit.busy") if soft else FileLock(self.path / ".ivkit.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            stale = f" If no run is left, remove {lock.lock_file}." * soft
            raise InputError(f"{self.path} is in use by another run. Wait, or use another --exp-dir.{stale}") from None
        try:
            yield
        finally:
            lock.release()

    def begin(self, data: Path | None) -> Path:
        """Check that nothing of the user's is in the way, tag the cache for corpus readers, and give the log."""
        if not (self.path / LEDGER).exists() and any(self.cache.glob("*")) and not (self.cache / TAG).exists():
            raise InputError(f"{self.cache} was not written by ivkit. Move it, or use another --exp-dir.")
        self.results.begin(data)
        log = Results(self.path).claim_log()
        if not (self.cache / TAG).exists():
            self.cache.mkdir(exist_ok=True)
            (self.cache / TAG).write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        return log

    def status(self) -> list[Usage]:
        """What is cached."""
        return usage(self.cache)

    def clean(self) -> int:
        """Drop what the last complete run and later ones did not use, and give the bytes freed."""
        with self.locked():
            return drop_unused(self.cache)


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
