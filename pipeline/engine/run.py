"""One run through a line of cached stages."""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ..formats.digests import digest
from .entries import Entry
from .file_digests import FileDigests
from .folder import Folder
from .items import Item
from .progress import Progress
from .workers import Workers

Done = tuple[dict[str, Item], dict[str, str]]
"""What a shard function gives: the items that it stored, and what was wrong with the others, by key."""


class Stage(NamedTuple):
    """A step of a recipe, which runs `after` another. Raise `version` when its output changes for the same inputs."""

    name: str
    after: str = "scores"
    version: int = 1


class Stopped(Exception):
    """The run has done what `--until` asked, or a dry run has come to work that is not cached."""


@dataclass
class Run:
    """`stages` gives each stage's version, in order. The last one writes the results, and `notes` go into them."""

    folder: Folder
    stages: Mapping[str, int]
    _: KW_ONLY
    until: str = "report"
    force: Sequence[str] = ()
    dry_run: bool = False
    workers: Workers = field(default_factory=Workers)
    progress: Progress = field(default_factory=Progress)

    def __post_init__(self) -> None:
        self.notes: list[str] = []
        self.seconds: dict[str, float] = {}
        self.computed: dict[str, list[str]] = {}
        self.entries: dict[tuple[str, str], Entry] = {}
        self.file_digests = FileDigests(self.folder.cache / "digests.json")
        self._enclosing: str | None = None
        self._scratch: list[TemporaryDirectory[str]] = []
        for name in (self.until, *self.force):
            self._place(name)

    def _place(self, name: str) -> int:
        if name not in self.stages:
            raise InputError(f"There is no stage {name!r}. The stages are {', '.join(self.stages)}.")
        return list(self.stages).index(name)

    def note(self, message: str) -> None:
        """Tell the user something about the results, now and in the report."""
        if message and message not in self.notes:
            self.notes.append(message)
            self.progress.say(f"note: {message}")

    def output(self, name: str) -> Path:
        """Where to write a result, such as `tables/table2.csv`. It moves into the folder when the run succeeds."""
        if self.dry_run:
            raise Stopped
        return self.folder.results.claim(name)

    @contextmanager
    def stage(self, name: str, *, enclosing: bool = False) -> Generator[None]:
        """Count the block's time towards a stage, or stop the run if that stage is not to be reached.

        An `enclosing` stage owns all the work that the block asks of other stages, and keeps it in its own cache.
        """
        outer, name = self._enclosing, self._enclosing or name
        if self._place(name) > self._place(self.until) or (self.dry_run and self._place(name) == len(self.stages) - 1):
            raise Stopped
        start, counted = time.perf_counter(), sum(self.seconds.values())
        self._enclosing = name if enclosing else outer
        try:
            yield
        finally:
            self._enclosing = outer
            inner = sum(self.seconds.values()) - counted  # Stages that this one asked for keep their own time.
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start - inner

    def entry(self, stage: str, inputs: Mapping[str, Any], *, shared: bool = True) -> Entry:
        """The cache entry for a stage's inputs; emptied first, once, if the stage is forced.

        An enclosing stage uses the entries that the run has opened already, unless they are not to be `shared`.
        """
        inputs, owner = {"version": self.stages[stage], **inputs}, self._enclosing or stage
        if owner != stage and not (shared and (stage, digest(inputs)) in self.entries):
            stage, inputs = owner, {**inputs, "step": stage, "version": [inputs["version"], self.stages[owner]]}
        key = (stage, digest(inputs))
        if key not in self.entries:
            entry = Entry(self.folder.cache.joinpath(*key), inputs, read_only=self.dry_run)
            if stage in self.force:
                if self.dry_run:
                    self.announce(stage, "forced")
                entry.remove()
            self.entries[key] = entry
        return self.entries[key]

    def announce(self, stage: str, reason: str) -> None:
        """Record that a stage has work to do, and why. A dry run stops here."""
        stage = self._enclosing or stage
        if stage not in self.computed and not self.dry_run:
            self.progress.say(f"{stage}: running ({reason})")
        self.computed.setdefault(stage, []).append(reason)
        if self.dry_run:
            raise Stopped

    @contextmanager
    def computing(self, entry: Entry, reason: str | None = None) -> Generator[None]:
        """Fill an entry in the block, and record the time that it took."""
        self.announce(entry.stage, reason or ("forced" if entry.stage in self.force else entry.reason()))
        start, before = time.perf_counter(), entry.record["seconds"]
        entry.note()
        yield
        entry.note(seconds=before + time.perf_counter() - start)
        self.progress.record(f"{entry.stage}/{entry.folder.name} took {time.perf_counter() - start:.1f} s")

    def cached(
        self, stage: str, inputs: Mapping[str, Any], compute: Callable[[], dict[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        """The arrays that `compute` gives for these `inputs`, from the cache if they are there.

        `inputs` names everything that decides the result: settings, and digests of data such as `System.fingerprint`.
        """
        with self.stage(stage):
            entry = self.entry(stage, inputs)
            arrays = entry.load()
            if arrays is None:
                with self.computing(entry):
                    entry.save(arrays := compute())
            return arrays

    def fill(
        self, entry: Entry, function: Callable[..., Done], shards: Sequence[Any], *shared: Any, large: bool = False
    ) -> dict[str, str]:
        """Add what `function(shard, (folder, *shared), jobs)` stores to an entry, and give the faults by key."""
        faults: dict[str, str] = {}
        if shards:
            reason = f"{sum(map(len, shards))} utterances are new or changed" if entry.items else None
            with self.computing(entry, reason), self.progress.bar(entry.stage, len(shards)) as advance:
                for items, failed in self.workers.map(function, shards, (entry.folder, *shared), large=large):
                    entry.items.update(items)
                    faults.update(failed)
                    advance()
        return faults

    def made_audio(self, inputs: Mapping[str, Any], write: Callable[[Path], object]) -> Path:
        """A cached folder of files that `write` fills, such as synthetic speech or noise.

        Unless it holds exactly what one finished call of `write` put there, it is emptied and filled again.
        """
        return self._made(inputs, write)[0]

    def made_files(self, inputs: Mapping[str, Any], write: Callable[[Path], object]) -> list[Path]:
        """The files of `made_audio`, as the cache lists them, in the order of their paths."""
        folder, names = self._made(inputs, write)
        return [folder / name for name in sorted(names)]

    def _made(self, inputs: Mapping[str, Any], write: Callable[[Path], object]) -> tuple[Path, list[str]]:
        with self.stage("audio"):
            entry = self.entry("audio", inputs)
            if not entry.has_sound_files():
                if self.dry_run:  # The later stages can be foreseen only with the files, so they are made elsewhere.
                    self.computed.setdefault(entry.stage, []).append(entry.reason())
                    self._scratch.append(scratch := TemporaryDirectory())
                    entry = Entry(Path(scratch.name))
                    entry.make_files(write)
                else:
                    with self.computing(entry):
                        entry.make_files(write)
            return entry.files, list(entry.record["made"])

    def stage_times(self) -> dict[str, str]:
        """Each stage's time in this run, and for a cached one the time that it once took."""
        times = {}
        for stage in filter(self.seconds.__contains__, self.stages):
            once = sum(entry.record["seconds"] for entry in self.entries.values() if entry.stage == stage)
            cached = once and stage not in self.computed
            times[stage] = f"cached ({once:.1f} s when computed)" if cached else f"{self.seconds[stage]:.1f} s"
        return times

    def plan(self) -> list[str]:
        """What a dry run found. A stage that it could not reach depends on one that has work to do."""
        lines, waiting = [], None
        for stage in list(self.stages)[: self._place(self.until) + 1]:
            if stage in self.computed:
                lines.append(f"{stage}: would run ({'; '.join(dict.fromkeys(self.computed[stage]))})")
                waiting = stage
            elif stage == list(self.stages)[-1]:
                lines.append(f"{stage}: would be written")
            elif stage in self.seconds:
                lines.append(f"{stage}: cached")
            elif waiting:
                lines.append(f"{stage}: would run if its inputs change (follows {waiting})")
        return lines
