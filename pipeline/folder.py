"""An experiment's folder: its lock, and the results in it, which are the only files that a run replaces."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError
from .cache.digests import read_record, write_record
from .cache.upkeep import Usage, drop_unused, usage

LEDGER = ".ivkit.json"
LOG = "ivkit.log"
TAG = "CACHEDIR.TAG"
PREVIOUS = "previous"
USUAL_OUTPUTS = ("scores.txt", "trials.txt", "model.npz", "results.json", "report.html", LOG)


class Folder:
    """`path/cache` holds the stages, and a ledger lists what else the product wrote."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.cache = self.path / "cache"

    @classmethod
    def existing(cls, path: Path) -> "Folder":
        """The folder of an earlier run."""
        if not (path / LEDGER).is_file():
            raise InputError(f"{path} is not an experiment's folder: it has no {LEDGER}. Give a run's --exp-dir.")
        return cls(path)

    @contextmanager
    def locked(self) -> Generator[None]:
        """Hold the folder against other runs and `clean`."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".ivkit.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.path} is in use by another run. Wait for it, or use another --exp-dir.") from None
        try:
            yield
        finally:
            lock.release()

    def begin(self, data: Path | None) -> Path:
        """Check that the usual results have room, tag the cache for corpus readers and backups, and give the log."""
        self.require_free(*USUAL_OUTPUTS)
        if not (self.path / LEDGER).exists() and any(self.cache.glob("*")) and not (self.cache / TAG).exists():
            raise InputError(f"{self.cache} was not written by ivkit. Move it, or use another --exp-dir.")
        if data and data.resolve() in (self.path / name for name in self._written()):
            raise InputError(f"{data} is a result that this run would replace. Copy it to another name, and give that.")
        if not (self.cache / TAG).exists():
            self.cache.mkdir(exist_ok=True)
            (self.cache / TAG).write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        return self.claim(LOG)

    def _written(self) -> list[str]:
        return read_record(self.path / LEDGER).get("written", [])

    def require_free(self, *names: str) -> None:
        """Refuse names that are taken by files of the user's."""
        for name in set(names).difference(self._written()):
            if (self.path / name).exists():
                raise InputError(f"{self.path / name} was not written by ivkit. Move it, or use another --exp-dir.")

    def claim(self, name: str) -> Path:
        """The path of an output, entered in the ledger."""
        self.require_free(name)
        write_record(self.path / LEDGER, {"written": sorted({*self._written(), name})})
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def retire_results(self) -> None:
        """Move the last run's results to `previous/`, where they neither pass for this run's nor get lost."""
        names = [name for name in self._written() if name != LOG and not name.startswith(f"{PREVIOUS}/")]
        for name in names:
            if (self.path / name).is_file():
                (self.path / name).replace(self.claim(f"{PREVIOUS}/{name}"))
        write_record(self.path / LEDGER, {"written": [name for name in self._written() if name not in names]})

    def status(self) -> list[Usage]:
        """What is cached."""
        return usage(self.cache)

    def clean(self) -> int:
        """Drop what the last complete run and later ones did not use, and give the bytes freed."""
        with self.locked():
            return drop_unused(self.cache)
