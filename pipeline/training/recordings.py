"""The stage `features`: each recording is read once for all front ends, and what is dear to compute is stored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from ...errors import InputError
from ...features import CONDITIONS, Cepstra, FrontEnd, signal_quality
from ...ubm.threads import thread_map
from ..corpora import Source, among, sources, with_role
from ..engine.entries import Entry
from ..engine.items import Item, NewItem, write_shard
from ..engine.run import Done, Run, Stopped
from ..engine.workers import split
from ..formats.digests import digest, digest_buffers
from ..formats.quoting import describe_faults
from ..model.ivectors import describe
from ..model.recording import Analyzer, Intake, Recording
from . import sizes

Names = Sequence[str] | pl.Series | pl.DataFrame
"""Utterances, by identifier or as rows of the table."""

MEASURED = sum(CONDITIONS.values())
SHARD_UTTERANCES = 128


@dataclass(frozen=True)
class Analysis:
    """What the stage makes of each recording. `quality` adds the three signal measures of Villalba et al."""

    front_ends: tuple[Analyzer, ...]
    intake: Intake
    quality: bool = False

    def inputs(self) -> dict[str, Any]:
        intake = self.intake
        settings = {"sample_rate": intake.sample_rate, "data.speech_only": intake.speech_only}
        settings |= {"speech detector": intake.detector, "quality": self.quality}
        for number, front_end in enumerate(self.front_ends):
            settings |= {f"features{number or ''}.{name}": value for name, value in (describe(front_end) or {}).items()}
        return settings


class Cached(Recording):
    """A row that the stage has seen. `summary` has its conditions and signature, and `stored` any kept cepstra."""

    def __init__(self, source: Source, analysis: Analysis, summary: Item, stored: Sequence[Item]) -> None:
        super().__init__(source, analysis.intake)
        self.source = source
        self.analysis, self.summary, self.stored = analysis, summary, stored
        self.digest: str = summary.facts["digest"]

    @property
    def seconds_with_pauses(self) -> float:
        """The length of the samples, all of which the stages hold in memory."""
        return self.summary.facts["seconds"]

    def conditions(self) -> np.ndarray:
        return self.summary.read()[:MEASURED].copy()

    def signature(self) -> np.ndarray:
        return self.summary.read()[MEASURED:].astype(np.uint16)

    def fresh(self) -> Self:
        """A copy, so that what a batch reads is let go with the batch."""
        return type(self)(self.source, self.analysis, self.summary, self.stored)

    def shape(self, front_end: Analyzer) -> Sequence[int]:
        """That of `frames(front_end)`."""
        return self.summary.facts["shapes"][self.analysis.front_ends.index(front_end)]

    def cepstra(self, front_end: Analyzer) -> Cepstra:
        if not self.stored:
            return Recording(self.source, self.intake).cepstra(front_end)
        return Cepstra.from_array(self.stored[self.analysis.front_ends.index(front_end)].read().T)


@dataclass(frozen=True)
class Usable:
    """The usable rows of a table, and their recordings."""

    table: pl.DataFrame
    recordings: Mapping[str, Cached]

    def of(self, names: Names) -> list[Cached]:
        """The recordings of some rows."""
        names = identifiers(names)
        if lacking := [name for name in names if name not in self.recordings]:
            if self.table["id"].is_in(pl.Series(lacking).implode()).any():
                raise Stopped  # Only a dry run has usable rows without a recording.
            raise InputError(f"The system has no usable utterance '{lacking[0]}'. See its `utterances` and `skipped`.")
        return [self.recordings[name] for name in names]

    def training(self, role: str) -> list[Cached]:
        """The recordings of the rows with a training role."""
        rows = with_role(self.table, role)
        if rows.height < 2:
            raise InputError(
                f"{rows.height} usable utterances have the role {role}, and it needs at least 2. Add speech."
            )
        return self.of(rows)


def identifiers(names: Names) -> list[str]:
    return names["id"].to_list() if isinstance(names, pl.DataFrame) else list(names)


def _analyze(recording: Recording, key: str, analysis: Analysis, store: bool) -> list[NewItem]:
    """The items of one recording: `key/N` for each front end if they are to be stored, and `key` for the summary."""
    items: list[NewItem] = []
    summary, rate = np.append(recording.conditions(), recording.signature()), analysis.intake.sample_rate
    if recording.origin.is_frames:
        frames = recording.frames(None)
        shapes = [frames.shape] * len(analysis.front_ends)
        return [(key, summary, {"digest": digest_buffers(frames), "seconds": recording.seconds, "shapes": shapes})]
    samples, shapes, heard, facts = recording.samples(rate), [], [], {}
    for number, front_end in enumerate(analysis.front_ends):
        speech, own = recording.speech(front_end), recording.samples(front_end.sample_rate)
        if analysis.quality and not number and isinstance(front_end, FrontEnd):
            speech = front_end.detect(own) if speech is None else speech
            facts["quality"] = signal_quality(front_end, own, speech).tolist()
        cepstra = front_end.analyze(own, speech)
        dim = front_end.dim if isinstance(front_end, FrontEnd) else cepstra.statics.shape[1]
        shapes.append([int(np.count_nonzero(cepstra.speech)), dim])
        if recording.origin.reference:  # The other channel decides the frames too.
            heard.append(cepstra.speech)
        if store:
            items.append((f"{key}/{number}", cepstra.to_array().T, {}))
    facts |= {"digest": digest_buffers(samples, *heard), "seconds": len(samples) / rate, "shapes": shapes}
    return [*items, (key, summary, facts)]


def _analyze_shard(shard: Sequence[tuple[str, Source, bool]], shared: tuple[Path, Analysis], jobs: int) -> Done:
    folder, analysis = shared
    faults = {}

    def items() -> Iterator[NewItem]:
        origin, originals = None, {}
        for key, source, store in shard:
            if (source.origin, source.reference) != origin:
                origin, originals = (source.origin, source.reference), {}
            try:
                yield from _analyze(Recording(source, analysis.intake, originals), key, analysis, store)
            except InputError as error:
                faults[key] = str(error)

    return write_shard(folder, [key for key, *_ in shard], items()), faults


class Features:
    """The stage's work on one table. Until `run`, it only looks at the files and the cache."""

    def __init__(self, run: Run, table: pl.DataFrame, analysis: Analysis) -> None:
        self._run, self._table, self.analysis = run, table, analysis
        self._inherited: dict[str, Cached] = {}

    def inherit(self, other: Usable) -> set[str]:
        """Take the recordings of the rows that `other` has too, and give their names. Call it before anything else."""
        audio = [each.name for each in fields(Source) if each.name in self._table.columns]
        same = set(self._table.join(other.table, on=audio, how="semi", nulls_equal=True)["id"])
        self._inherited = {name: other.recordings[name] for name in same if name in other.recordings}
        return same

    @property
    def stored_bytes(self) -> float:
        """The room that the kept cepstra take."""
        return self._stored[1]

    @property
    def missing(self) -> list[str]:
        """The readable utterances that the cache lacks."""
        entry, _, keys, _ = self._listing
        return [name for name, key in keys.items() if key not in entry.items]

    def run(self, *, skip: bool) -> Usable:
        """The rows that have usable audio, and their recordings; in a dry run, those that are cached."""
        entry, rows, keys, faults = self._listing
        with self._run.stage("features"):
            # What failed before is tried quietly, as the remedy may have been to install a decoder or raise a limit.
            failed = set(entry.record.get("failed", ()))
            again = [rows[name] for name in self.missing if keys[name] in failed]
            tried = zip(again, thread_map(self._try, again), strict=True)
            faults = faults | {source.id: fault for source, fault in tried if fault}
            origins: dict[Any, dict[str, Any]] = {}
            stored = set(self._stored[0]["id"])
            for name in (name for name in self.missing if name not in faults):
                origins.setdefault(rows[name].origin, {})[keys[name]] = (keys[name], rows[name], name in stored)
            work = [each for copies in origins.values() for each in copies.values()]
            with suppress(Stopped):
                shards = split(work, [1 / SHARD_UTTERANCES] * len(work))
                if by_key := self._run.fill(entry, _analyze_shard, shards, self.analysis):
                    entry.note(failed=sorted(failed | set(by_key)))
                faults |= {name: by_key[key] for name, key in keys.items() if key in by_key}
            recordings = {name: self._cached(rows[name], key) for name, key in keys.items() if key in entry.items}
        self._report(faults, skip)
        return Usable(self._table.filter(~among("id", faults)), self._inherited | recordings)

    @cached_property
    def _listing(self) -> _Listing:
        rows = {source.id: source for source in sources(self._table.filter(~among("id", self._inherited)))}
        run, keys, faults = self._run, {}, {}
        with run.stage("features"):
            entry = run.entry("features", self.analysis.inputs(), shared=False)
            files = {name: source.files() for name, source in rows.items()}
            digests, unreadable = run.file_digests.of(dict.fromkeys(path for paths in files.values() for path in paths))
            if not run.dry_run:
                run.file_digests.save()
            for name, source in rows.items():
                if lacking := [unreadable[path] for path in files[name] if path in unreadable]:
                    faults[name] = lacking[0]
                else:
                    keys[name] = digest(source.describe(digests))
        return _Listing(entry, rows, keys, faults)

    @cached_property
    def _stored(self) -> tuple[pl.DataFrame, float]:
        """The rows whose cepstra are kept, and their bytes. In a huge corpus, only the UBM reads them often enough."""
        size = sizes.cepstra_bytes(self.analysis.front_ends, self._table)
        if size <= sizes.MAX_STORED_FEATURES_BYTES:
            return self._table, size
        rows = with_role(self._table, "ubm")
        return rows, sizes.cepstra_bytes(self.analysis.front_ends, rows)

    def _report(self, faults: Mapping[str, str], skip: bool) -> None:
        for name, fault in faults.items():
            self._run.progress.record(f"unusable: {name}: {fault}")
        # A copy that the recipe made of a sound recording is not the user's to mend.
        given = self._table.filter(~among("source", self._table["id"]).fill_null(False))
        theirs, total = given.filter(among("id", faults))["id"], given.height
        if len(theirs) and not skip:
            raise InputError(describe_faults([f"{name}: {faults[name]}" for name in theirs], total))
        if len(theirs):
            self._run.note(f"Skipped {len(theirs)} of {total} utterances as unusable; the log names them.")

    def _try(self, source: Source) -> str | None:
        try:
            _analyze(Recording(source, self.analysis.intake), source.id, self.analysis, store=False)
        except InputError as error:
            return str(error)

    def _cached(self, source: Source, key: str) -> Cached:
        entry, parts = self._listing.entry, [f"{key}/{number}" for number in range(len(self.analysis.front_ends))]
        summary, *stored = entry.take([key, *filter(entry.items.__contains__, parts)])
        return Cached(source, self.analysis, summary, stored)


class _Listing(NamedTuple):
    """The stage's entry; and by identifier, each row, the key of each readable one, and the fault of each other."""

    entry: Entry
    rows: dict[str, Source]
    keys: dict[str, str]
    faults: dict[str, str]
