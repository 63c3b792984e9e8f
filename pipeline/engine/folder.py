"""An experiment's folder: its lock, its cache and its log."""

from contextlib import AbstractContextManager
from pathlib import Path

from ...errors import InputError
from ..formats.locks import holding
from ..formats.records import CACHE, LEDGER
from .results import Results
from .upkeep import Usage, drop_unused, usage

TAG = "CACHEDIR.TAG"


class Folder:
    """`path/cache` holds the stages. The results lie in `path`, or in its subfolder `results`."""

    def __init__(self, path: str | Path, results: str = "") -> None:
        self.path = Path(path).resolve()
        self.cache = self.path / CACHE
        self.results = Results(self.path / results)

    @classmethod
    def existing(cls, path: str | Path) -> Folder:
        """The folder of an earlier run."""
        if not Path(path, LEDGER).is_file():
            raise InputError(f"{path} is not an experiment's folder: it has no {LEDGER}. Give a run's --exp-dir.")
        return cls(path)

    def locked(self) -> AbstractContextManager[None]:
        """Hold the folder against other runs and `clean`."""
        return holding(self.path, ".ivkit", f"{self.path} is in use by another run. Wait, or use another --exp-dir.")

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
