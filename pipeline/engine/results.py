"""A run's results. They are written aside and appear together, so the last good ones stay until then."""

import shutil
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..formats.digests import digest_file
from ..formats.records import LEDGER, read_record, write_record

LOG = "ivkit.log"
PREVIOUS = "previous/"
USUAL = ("scores.txt", "trials.txt", "model.npz", "results.json", "report.html")


class Results:
    """A ledger lists the files in `path` that the product wrote, with their digests. No other file is ever touched."""

    def __init__(self, path: Path) -> None:
        self.path, self.pending = path, path / ".ivkit-pending"

    @property
    def _ledger(self) -> dict[str, Any]:
        return {"written": [], "digests": {}} | read_record(self.path / LEDGER)

    def _note(self, **facts: Any) -> None:
        write_record(self.path / LEDGER, self._ledger | facts)

    @property
    def current(self) -> list[str]:
        """The names of the last complete run's results."""
        return [name for name in self._ledger["written"] if name != LOG and not name.startswith(PREVIOUS)]

    def require_free(self, *names: str) -> None:
        """Refuse names that are taken by files of the user's. A result that the user has changed is theirs too."""
        ledger = self._ledger
        for name in names:
            path, remedy = self.path / name, "Give it another name, or use another --exp-dir."
            if name not in ledger["written"] and (path.exists() or path.is_symlink()):
                raise InputError(f"{path} was not written by ivkit. {remedy}")
            if name in ledger["digests"] and path.is_file() and digest_file(path) != ledger["digests"][name]:
                raise InputError(f"{path} was changed after ivkit wrote it, and this run would replace it. {remedy}")

    def begin(self, data: Path | None) -> None:
        """Finish what an interrupted run left half done, and check that there is room for new results."""
        self._finish()
        self.require_free(*USUAL, *self._ledger["written"])
        if data and data.resolve() in (self.path / name for name in self._ledger["written"]):
            raise InputError(f"{data} is a result that this run would replace. Copy it to another name, and give that.")

    def claim_log(self) -> Path:
        """The path of the log, entered in the ledger."""
        self.require_free(LOG)
        self._note(written=sorted({*self._ledger["written"], LOG}))
        return self.path / LOG

    def claim(self, name: str) -> Path:
        """Where to write the result `name` until `publish`."""
        self.require_free(name)
        (self.pending / name).parent.mkdir(parents=True, exist_ok=True)
        return self.pending / name

    def publish(self) -> list[str]:
        """Move the current results to `previous/`, and the pending ones into their place. Gives their names."""
        arriving = {
            path.relative_to(self.pending).as_posix(): path for path in self.pending.rglob("*") if path.is_file()
        }
        if arriving:
            self.require_free(*arriving, *self._ledger["written"], *(PREVIOUS + name for name in self.current))
            for name in arriving.keys() & self.current:
                if (self.path / name).is_file():
                    shutil.copymode(self.path / name, arriving[name])
            try:
                self._note(step="drop", arriving={name: digest_file(path) for name, path in arriving.items()})
                self._finish()
            except KeyboardInterrupt:
                self._finish()
                raise
        return list(arriving)

    def _finish(self) -> None:
        """Take the steps of `publish` that are left. Each may be repeated, and the ledger says which is next."""
        ledger, leaving = self._ledger, self.current
        if ledger.get("step") == "drop":
            for name in ledger["written"] if leaving else ():
                if name.startswith(PREVIOUS):
                    (self.path / name).unlink(missing_ok=True)
            self._note(step="retire")
        if self._ledger.get("step") == "retire":
            for name in leaving:
                _move(self.path / name, self.path / PREVIOUS / name)
            moved = {name: PREVIOUS + name for name in leaving}
            kept = [name for name in ledger["written"] if name == LOG or not leaving]
            names = moved | dict(zip(kept, kept, strict=True))
            digests = {names[name]: value for name, value in ledger["digests"].items() if name in names}
            arriving = ledger["arriving"]
            self._note(step="arrive", written=sorted([*names.values(), *arriving]), digests=digests | arriving)
        if self._ledger.get("step") == "arrive":
            for name in ledger["arriving"]:
                _move(self.pending / name, self.path / name)
            self._note(step=None, arriving={})
        shutil.rmtree(self.pending, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    if source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
