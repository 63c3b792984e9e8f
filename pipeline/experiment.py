"""What a recipe works with: settings, data, the cache, workers, and the order of stages."""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from ..errors import InputError
from .cache.digests import FileDigests, digest, digest_file
from .cache.entries import Entry
from .corpora import Corpus, NoiseBank, read_corpus, sources
from .folder import Folder
from .progress import Progress
from .reports import Report, Table
from .settings import Settings
from .sizes import Needs
from .workers import Workers

STAGES = {
    "audio": 1,
    "features": 1,
    "ubm": 1,
    "stats": 1,
    "extractor": 1,
    "ivectors": 1,
    "plda": 1,
    "scores": 1,
    "report": 1,
}
"""In order, each with its version. Raise the version when a stage's output changes for the same inputs."""

AnySettings = TypeVar("AnySettings", bound=Settings, covariant=True)


class Stopped(Exception):
    """The run has done what `--until` asked, or a dry run has come to work that is not cached."""


@dataclass
class Experiment(Generic[AnySettings]):
    """One run of a recipe. `given` names the settings that the user chose, and `notes` go into the results."""

    settings: AnySettings
    folder: Folder
    data: Path | None = None
    noise: Path | None = None
    until: str = "report"
    force: Sequence[str] = ()
    dry_run: bool = False
    given: frozenset[str] = frozenset()
    workers: Workers = field(default_factory=Workers)
    progress: Progress = field(default_factory=Progress)
    notes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    computed: dict[str, list[str]] = field(default_factory=dict)
    entries: dict[Path, Entry] = field(default_factory=dict)
    needs: dict[object, Needs] = field(default_factory=dict)
    speakers: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.file_digests = FileDigests(self.folder.cache / "digests.json")
        self._forced: set[Path] = set()
        self._retired = self.dry_run

    def suggest(self, changes: Mapping[str, Any]) -> None:
        """Change settings, by dotted name, except those that the user chose."""
        self.settings = self.settings.change({name: value for name, value in changes.items() if name not in self.given})

    def corpus(self) -> Corpus:
        """The corpus at `--data`."""
        if self.data is None:
            raise InputError("This recipe needs --data PATH. To get real speech: ivkit download librispeech DIR")
        data = self.settings.data
        return read_corpus(self.data, train_subsets=data.train_subsets, allow_commands=data.allow_commands)

    def noise_bank(self, training: pl.DataFrame) -> NoiseBank:
        """The recordings at `--noise`, or else babble mixed from `training` and synthesised HVAC noise."""
        if self.noise:
            bank = NoiseBank.from_folder(self.noise)
        else:
            rate, seed = self.settings.features.sample_rate, self.settings.seed
            inputs = {"kind": "noise", "speech": self.audio_digest(training), "sample_rate": rate, "seed": seed}
            folder = self.made_audio(inputs, lambda folder: NoiseBank.simulate(folder, training, rate, seed))
            bank = NoiseBank.simulate(folder, training, rate, seed)
        self.note(bank.note)
        return bank

    def audio_digest(self, table: pl.DataFrame) -> str:
        """A digest of the audio that the rows describe."""
        rows = sources(table)
        digests, faults = self.file_digests.of({path for source in rows for path in source.files()})
        return digest([source.describe(digests) for source in rows if faults.keys().isdisjoint(source.files())])

    def note(self, message: str) -> None:
        """Tell the user something about the results, now and in the report."""
        if message and message not in self.notes:
            self.notes.append(message)
            self.progress.say(f"note: {message}")

    def output(self, name: str) -> Path:
        """Where to write a result, such as `tables/table2.csv`."""
        return self.folder.claim(name)

    @contextmanager
    def stage(self, name: str) -> Generator[None]:
        """Count the block's time towards a stage, or stop the run if that stage is not to be reached."""
        if list(STAGES).index(name) > list(STAGES).index(self.until):
            raise Stopped
        if name == "report" and self.dry_run:
            raise Stopped
        if not self._retired:
            self.folder.retire_results()
            self._retired = True
        start, counted = time.perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            inner = sum(self.seconds.values()) - counted  # Stages that this one asked for keep their own time.
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start - inner

    def entry(self, stage: str, inputs: Mapping[str, Any]) -> Entry:
        """The cache entry for a stage's inputs; emptied first, once, if the stage is forced."""
        entry = Entry.of(self.folder.cache, stage, {"version": STAGES[stage], **inputs}, read_only=self.dry_run)
        entry = self.entries.setdefault(entry.folder, entry)
        if stage in self.force and entry.folder not in self._forced:
            if self.dry_run:
                self.announce(stage, "forced")
            self._forced.add(entry.folder)
            entry.remove()
        return entry

    def announce(self, stage: str, reason: str) -> None:
        """Record that a stage has work to do, and why. A dry run stops here."""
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
        """The arrays that `compute` gives for these inputs, from the cache if they are there."""
        with self.stage(stage):
            entry = self.entry(stage, inputs)
            arrays = entry.load()
            if arrays is None:
                with self.computing(entry):
                    entry.save(arrays := compute())
            return arrays

    def made_audio(self, inputs: Mapping[str, Any], write: Callable[[Path], object]) -> Path:
        """A cached folder of audio that `write` fills, such as synthetic speech or noise."""
        with self.stage("audio"):
            entry = self.entry("audio", inputs)
            files, folder = entry.record.get("files", {}), entry.folder / "files"
            digests, _ = self.file_digests.of(entry.folder / name for name in files)
            if not files or list(digests.values()) != list(files.values()):
                with self.computing(entry):
                    for name in files:
                        (entry.folder / name).unlink(missing_ok=True)
                    folder.mkdir(exist_ok=True)
                    write(folder)
                    made = sorted(path for path in folder.rglob("*") if path.is_file())
                    entry.note(files={str(path.relative_to(entry.folder)): digest_file(path) for path in made})
            return folder

    def write_table(self, table: Table) -> None:
        """Write `tables/NAME.csv`, `.md` and `.tex`."""
        paths = [self.output(f"tables/{table.name}.{suffix}") for suffix in ("csv", "md", "tex")]
        table.write(paths[0].parent)

    def write_report(self, report: Report, settings: Settings | None = None) -> None:
        """Finish `report` with the notes, the settings and each stage's time, and write `report.html`."""
        report.notes = list(dict.fromkeys([*report.notes, *self.notes]))
        report.add_facts("Time of each stage", self.stage_times())
        report.add_facts("Settings", (settings or self.settings).flat())
        report.write(self.output("report.html"))
        self.progress.say(f"report: {self.folder.path / 'report.html'}")

    def stage_times(self) -> dict[str, str]:
        """Each stage's time in this run, and for a cached one the time that it once took."""
        times = {}
        for stage in filter(self.seconds.__contains__, STAGES):
            once = sum(entry.record["seconds"] for entry in self.entries.values() if entry.stage == stage)
            cached = once and stage not in self.computed
            times[stage] = f"cached ({once:.1f} s when computed)" if cached else f"{self.seconds[stage]:.1f} s"
        return times
