"""What a recipe works with: a run of the stages, with its settings and its data."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...errors import InputError
from ..corpora import Corpus, NoiseBank, read_corpus, sources
from ..engine.folder import Folder
from ..engine.items import NewItem, write_shard
from ..engine.run import Done, Run, Stage
from ..engine.workers import split
from ..formats.digests import digest
from ..model.embedded import Embedded, columns
from ..model.embedder import Embedder
from ..model.network import Network
from ..model.network_embedder import VectorFunction
from ..reports import Report
from ..settings import Settings
from .recordings import Cached

STAGES = {
    "audio": 2,
    "features": 4,
    "ubm": 3,
    "stats": 2,
    "extractor": 1,
    "ivectors": 3,
    "plda": 3,
    "calibration": 3,
    "scores": 3,
    "report": 1,
}
"""In order, each with its version. Raise the version when a stage's output changes for the same inputs."""


class Experiment[AnySettings: Settings](Run):
    """One run of a recipe. `given` names the settings that the user chose, and `stages` are the recipe's own."""

    def __init__(
        self,
        settings: AnySettings,
        folder: Folder,
        data: Path | None = None,
        noise: Path | None = None,
        *,
        given: frozenset[str] = frozenset(),
        stages: Sequence[Stage] = (),
        **options: Any,
    ) -> None:
        line = list(STAGES.items())
        for name, after, version in stages:
            if name in dict(line) or after not in dict(line[:-1]) or not name.isidentifier():
                raise InputError(
                    f"A stage needs a new word for a name, and follows one of {', '.join(dict(line[:-1]))}."
                )
            line.insert(list(dict(line)).index(after) + 1, (name, version))
        super().__init__(folder, dict(line), **options)
        self.settings, self.data, self.noise, self.given = settings, data, noise, given
        self.speakers: dict[str, int] = {}
        self.needs = ""

    def suggest(self, changes: Mapping[str, Any]) -> None:
        """Change settings, by dotted name, except those that the user chose."""
        self.settings = self.settings.change({name: value for name, value in changes.items() if name not in self.given})

    @cached_property
    def network(self) -> Network | VectorFunction | None:
        """The network that `network.model` names, for all systems. A recipe may assign a `VectorFunction` instead."""
        settings = self.settings.network
        if settings.beside and not settings.model:
            raise InputError("network.beside is set, but there is no network. Set network.model too.")
        return Network.load(settings.model) if settings.model else None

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
            files = self.made_files(inputs, lambda folder: NoiseBank.simulate(folder, training, rate, seed))
            bank = NoiseBank.from_simulated(files)
        self.note(bank.note)
        return bank

    def audio_digest(self, table: pl.DataFrame) -> str:
        """A digest of the audio that the rows describe."""
        rows = sources(table)
        digests, faults = self.file_digests.of({path for source in rows for path in source.files()})
        return digest([source.describe(digests) for source in rows if faults.keys().isdisjoint(source.files())])

    def embed(self, embedder: Embedder, recordings: Sequence[Cached]) -> Embedded:
        """`embedder.embed(recordings)`, in batches on the workers, for those that the cache lacks."""
        with self.stage("ivectors"):
            entry = self.entry("ivectors", {"embedder": embedder.fingerprint})
            missing = list({each.digest: each for each in recordings if each.digest not in entry.items}.items())
            shards = split(missing, (embedder.batch_share(each.seconds_with_pauses) for _, each in missing))
            self.fill(entry, _embed_shard, shards, embedder, large=True)
            embedder.release()
            items = entry.take(each.digest for each in recordings)
            parts = columns(np.array([item.read() for item in items]), dict(items[0].facts["widths"]))
            return Embedded(parts.pop("vectors"), parts)

    def write_report(self, report: Report, settings: Settings | None = None) -> None:
        """Finish `report` with the notes, the settings and each stage's time, and write `report.html`."""
        report.notes = list(dict.fromkeys([*report.notes, *self.notes]))
        report.add_facts("Time of each stage", self.stage_times())
        report.add_facts("Settings", (settings or self.settings).flat())
        report.write(self.output("report.html"))


def _embed_shard(shard: Sequence[tuple[str, Cached]], shared: tuple[Path, Embedder], jobs: int) -> Done:
    folder, embedder = shared
    return store_embedded(folder, [key for key, _ in shard], embedder.embed([each.fresh() for _, each in shard], jobs))


def store_embedded(folder: Path, keys: Sequence[str], embedded: Embedded) -> Done:
    """Write a shard with each vector and its measures as one item."""
    parts = {"vectors": embedded.vectors, **embedded.measures}
    facts = {"widths": [[name, part.shape[1]] for name, part in parts.items()]}
    items: list[NewItem] = [(key, row, facts) for key, row in zip(keys, np.hstack([*parts.values()]), strict=True)]
    return write_shard(folder, keys, items), {}
