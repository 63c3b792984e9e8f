"""The stage `features`: each recording is read once for all front ends, and what is dear to compute is stored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from ...errors import InputError
from ...features import Cepstra, FrontEnd, signal_quality
from ...ubm.threads import thread_map
from ..corpora import Source, sources
from ..engine.entries import Entry
from ..engine.items import Item, NewItem, write_shard
from ..engine.run import Done, Run, Stopped
from ..engine.workers import split
from ..formats.digests import digest, digest_buffers
from ..model.ivectors import describe
from ..model.listed import Listed
from ..model.recording import Analyzer

SHARD_UTTERANCES = 128


@dataclass(frozen=True)
class Analysis:
    """What the stage makes of each recording. `quality` adds the three signal measures of Villalba et al."""

    front_ends: tuple[Analyzer, ...]
    sample_rate: int
    speech_only: bool = False
    quality: bool = False

    def inputs(self) -> dict[str, Any]:
        settings = {"sample_rate": self.sample_rate, "data.speech_only": self.speech_only, "quality": self.quality}
        for number, front_end in enumerate(self.front_ends):
            settings |= {f"features{number or ''}.{name}": value for name, value in (describe(front_end) or {}).items()}
        return settings


class Cached(Listed):
    """A row that the stage has seen. `summary` holds its conditions, and `stored` any cepstra that were kept."""

    def __init__(self, source: Source, analysis: Analysis, summary: Item, stored: Sequence[Item]) -> None:
        super().__init__(source, analysis.speech_only)
        self.analysis, self.summary, self.stored = analysis, summary, stored
        self.digest: str = summary.facts["digest"]
        self.seconds: float = summary.facts["seconds"]

    def fresh(self) -> Self:
        """A copy, so that what a batch reads is let go with the batch."""
        return type(self)(self.source, self.analysis, self.summary, self.stored)

    def shape(self, front_end: Analyzer) -> Sequence[int]:
        """That of `frames(front_end)`."""
        return self.summary.facts["shapes"][self.analysis.front_ends.index(front_end)]

    def cepstra(self, front_end: Analyzer) -> Cepstra:
        if not self.stored:
            return Listed(self.source, self.speech_only).cepstra(front_end)
        return Cepstra.from_array(self.stored[self.analysis.front_ends.index(front_end)].read().T)


def _analyze(recording: Listed, key: str, analysis: Analysis, store: bool) -> list[NewItem]:
    """The items of one recording: `key/N` for each front end if they are to be stored, and `key` for the summary."""
    items: list[NewItem] = []
    conditions, rate = recording.conditions(analysis.sample_rate), analysis.sample_rate
    if (frames := recording.own_frames) is not None:
        shapes = [frames.shape] * len(analysis.front_ends)
        return [
            (key, conditions, {"digest": digest_buffers(frames), "seconds": float(conditions[0]), "shapes": shapes})
        ]
    samples, shapes, heard, facts = recording.samples(rate), [], [], {}
    for number, front_end in enumerate(analysis.front_ends):
        speech, own = recording.speech(front_end), recording.samples(front_end.sample_rate)
        if analysis.quality and not number and isinstance(front_end, FrontEnd):
            speech = front_end.detect(own) if speech is None else speech
            facts["quality"] = signal_quality(front_end, own, speech).tolist()
        cepstra = front_end.analyze(own, speech)
        dim = front_end.dim if isinstance(front_end, FrontEnd) else cepstra.statics.shape[1]
        shapes.append([int(np.count_nonzero(cepstra.speech)), dim])
        heard += [cepstra.speech] * bool(recording.source.reference)  # The other channel decides the frames too.
        if store:
            items.append((f"{key}/{number}", cepstra.to_array().T, {}))
    facts |= {"digest": digest_buffers(samples, *heard), "seconds": len(samples) / rate, "shapes": shapes}
    return [*items, (key, conditions, facts)]


def _analyze_shard(shard: Sequence[tuple[str, Source, bool]], shared: tuple[Path, Analysis], jobs: int) -> Done:
    folder, analysis = shared
    faults = {}

    def items() -> Iterator[NewItem]:
        origin, originals = None, {}
        for key, source, store in shard:
            if (source.origin, source.reference) != origin:
                origin, originals = (source.origin, source.reference), {}
            try:
                yield from _analyze(Listed(source, analysis.speech_only, originals), key, analysis, store)
            except InputError as error:
                faults[key] = str(error)

    return write_shard(folder, [key for key, *_ in shard], items()), faults


class Features:
    """The stage's work on one table. Making it only looks at the files and the cache, and `run` does the rest."""

    def __init__(self, run: Run, table: pl.DataFrame, analysis: Analysis) -> None:
        self._run, self._analysis, self._sources = run, analysis, {source.id: source for source in sources(table)}
        self.keys: dict[str, str] = {}
        self.faults: dict[str, str] = {}
        with run.stage("features"):
            self.entry: Entry = run.entry("features", analysis.inputs(), shared=False)
            files = {name: source.files() for name, source in self._sources.items()}
            digests, unreadable = run.file_digests.of(dict.fromkeys(path for paths in files.values() for path in paths))
            if not run.dry_run:
                run.file_digests.save()
            for name, source in self._sources.items():
                if lacking := [unreadable[path] for path in files[name] if path in unreadable]:
                    self.faults[name] = lacking[0]
                else:
                    self.keys[name] = digest(source.describe(digests))

    @property
    def missing(self) -> list[str]:
        """The readable utterances that the cache lacks."""
        return [name for name, key in self.keys.items() if key not in self.entry.items and name not in self.faults]

    def run(self, stored: set[str]) -> Mapping[str, Cached]:
        """The usable recordings by identifier, keeping the cepstra of the `stored`. A dry run gives those cached."""
        with self._run.stage("features"):
            # What failed before is tried quietly, as the remedy may have been to install a decoder or raise a limit.
            failed = set(self.entry.record.get("failed", ()))
            again = [name for name in self.missing if self.keys[name] in failed]
            self.faults |= {
                name: fault for name, fault in zip(again, thread_map(self._try, again), strict=True) if fault
            }
            origins: dict[Any, dict[str, Any]] = {}
            for name in self.missing:
                source, key = self._sources[name], self.keys[name]
                origins.setdefault(source.origin, {})[key] = (key, source, name in stored)
            work = [each for copies in origins.values() for each in copies.values()]
            with suppress(Stopped):
                shards = split(work, [1 / SHARD_UTTERANCES] * len(work))
                if faults := self._run.fill(self.entry, _analyze_shard, shards, self._analysis):
                    self.entry.note(failed=sorted(failed | set(faults)))
                self.faults |= {name: faults[key] for name, key in self.keys.items() if key in faults}
            return {name: self._cached(name, key) for name, key in self.keys.items() if key in self.entry.items}

    def _try(self, name: str) -> str | None:
        try:
            _analyze(Listed(self._sources[name], self._analysis.speech_only), name, self._analysis, store=False)
        except InputError as error:
            return str(error)

    def _cached(self, name: str, key: str) -> Cached:
        parts = [f"{key}/{number}" for number in range(len(self._analysis.front_ends))]
        summary, *stored = self.entry.take([key, *filter(self.entry.items.__contains__, parts)])
        return Cached(self._sources[name], self._analysis, summary, stored)
