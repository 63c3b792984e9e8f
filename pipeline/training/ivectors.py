"""The stages `ubm`, `stats` and `extractor`. Each is a function of some utterances, settings and upstream outputs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from ...errors import InputError
from ...ivector import IVectorExtractor
from ...ubm import UBM, Statistics, run_em
from ...ubm.model import BATCH_FRAMES, thin
from ...ubm.threads import thread_map
from ..corpora import with_role
from ..engine.entries import Entry
from ..engine.items import Item, write_shard
from ..engine.run import Done
from ..engine.workers import split
from ..formats.digests import digest
from ..model.ivectors import IVectors, describe
from ..model.recording import Analyzer
from ..settings import Settings
from .experiment import Experiment, store_embedded
from .recordings import Cached, Usable
from .sizes import SPEECH_SHARES, UTTERANCES_PER_DIM, Needs, ivector_needs, require_disk, supported_sizes, total_seconds
from .trainers import Trainer

UBM_FRAMES_IN_MEMORY = 2_000_000
"""A UBM's training frames are read once and kept if there are no more than this, and streamed otherwise."""


@dataclass
class IVectorTrainer(Trainer):
    """Trains a UBM and an extractor on `front_end`'s features. `fit_sizes` is as for `System`."""

    settings: Settings
    front_end: Analyzer
    fit_sizes: bool = False

    def __post_init__(self) -> None:
        self.front_ends = [self.front_end]

    def sized(self, experiment: Experiment, usable: Usable) -> Self:
        if not self.fit_sizes:
            return self
        shapes, utterances = (
            [each.shape(self.front_end) for each in usable.training("ubm")],
            len(usable.training("extractor")),
        )
        frames = sum(shape[0] for shape in shapes)
        if sizes := supported_sizes(self.settings, frames, shapes[0][1], utterances, experiment.given):
            chosen = " and ".join(f"{name}={size}" for name, size in sizes.items())
            experiment.note(f"{utterances:,} training utterances with {frames:,} frames of speech support {chosen}.")
        return replace(self, settings=self.settings.change(sizes), fit_sizes=False)

    def needs(self, experiment: Experiment, table: pl.DataFrame) -> Needs:
        settings, features = self.settings, self.settings.features
        if self.fit_sizes:  # The frames are not counted yet.
            frames = (
                total_seconds(with_role(table, "ubm"))
                * SPEECH_SHARES.get(features.detector, 0.9)
                * 1000
                / features.shift_ms
            )
            utterances = with_role(table, "extractor").height
            settings = settings.change(
                supported_sizes(settings, int(frames), features.dim, utterances, experiment.given)
            )
        return ivector_needs(settings, table)

    def is_oversized(self, table: pl.DataFrame) -> bool:
        return (
            self.work(table) > 0
            and with_role(table, "extractor").height < UTTERANCES_PER_DIM * self.settings.ivector.dim
        )

    def work(self, table: pl.DataFrame) -> float:
        dim = self.settings.ivector.dim if self.settings.plda.uses_vectors else 0
        return with_role(table, "extractor").height * self.settings.ubm.components * dim * (dim + 600)

    def fit(self, experiment: Experiment, usable: Usable) -> IVectors:
        self._require_one_dim(usable.recordings)
        training = usable.training("ubm")
        from_audio = not all(each.source.is_frames for each in training)
        embedder = IVectors(self.front_end if from_audio else None, self._ubm(experiment, training))
        if not self.settings.plda.uses_vectors:
            return embedder
        training = usable.training("extractor")
        statistics = _statistics(experiment, embedder, training)
        embedder = replace(embedder, extractor=self._extractor(experiment, embedder, statistics))
        with experiment.stage("ivectors"):  # The training set's statistics are at hand, which saves aligning it again.
            entry = experiment.entry("ivectors", {"embedder": embedder.fingerprint})
            stored = dict(zip((each.digest for each in training), statistics, strict=True))
            missing = [(key, item) for key, item in stored.items() if key not in entry.items]
            shards = split(missing, [embedder.batch_share(0)] * len(missing))
            experiment.fill(entry, _embed_statistics, shards, embedder, large=True)
        return embedder

    def _require_one_dim(self, recordings: Mapping[str, Cached]) -> None:
        dims = {name: each.shape(self.front_end)[1] for name, each in recordings.items()}
        if len(counts := Counter(dims.values())) > 1:
            usual = counts.most_common(1)[0][0]
            odd = next(name for name, dim in dims.items() if dim != usual)
            raise InputError(f"'{odd}' has features of {dims[odd]} dimensions, and most have {usual}. Make them alike.")

    def _ubm(self, experiment: Experiment, training: Sequence[Cached]) -> UBM:
        settings, front_end, workers = self.settings, self.front_end, experiment.workers
        ubm = UBM(**settings.ubm.model_dump(), seed=settings.seed, jobs=workers.jobs, device=workers.device)
        counts = [each.shape(front_end)[0] for each in training]
        stride = ubm.stride(sum(counts))

        def begin() -> Sequence[Any]:
            ubm.start(training[0].fresh().frames(front_end))
            runs = split(training, (count / stride / BATCH_FRAMES for count in counts))
            loaders = [partial(_load_frames, run, front_end, stride) for run in runs]
            if sum(counts) / stride > UBM_FRAMES_IN_MEMORY:
                return loaders
            return list(thread_map(lambda load: load(), loaders, ubm.jobs))

        with experiment.stage("ubm"):
            features = digest([experiment.stages["features"], describe(front_end), [each.digest for each in training]])
            _train(
                experiment,
                experiment.entry("ubm", {**settings.flat("ubm", "seed"), "training features": features}),
                ubm,
                begin,
            )
        return ubm

    def _extractor(self, experiment: Experiment, embedder: IVectors, training: Sequence[Item]) -> IVectorExtractor:
        settings, workers = self.settings, experiment.workers
        extractor = IVectorExtractor(
            **settings.ivector.model_dump(), seed=settings.seed, jobs=workers.jobs, device=workers.device
        )

        def begin() -> Sequence[Any]:
            extractor.start(*embedder.ubm.mixture_.means.shape)
            return [partial(load_statistics, run) for run in split(training, [embedder.batch_share(0)] * len(training))]

        with experiment.stage("extractor"):
            inputs = {
                **settings.flat("ivector", "seed"),
                "training statistics": digest([each.digest for each in training]),
            }
            _train(experiment, experiment.entry("extractor", inputs), extractor, begin)
        return extractor


def _train(
    experiment: Experiment, entry: Entry, model: UBM | IVectorExtractor, begin: Callable[[], Sequence[Any]]
) -> None:
    """Train from the entry's last finished iteration. `begin` starts the model afresh and gives the batches."""
    state = entry.load()
    if state is None or model.restore(state).iterations_left:
        with experiment.computing(entry, "unfinished" if state else None):
            batches = begin()
            if state:
                model.restore(state)
            del state
            with experiment.progress.bar(entry.stage, model.iterations_left) as advance:

                def checkpoint() -> None:
                    entry.save(model.state())
                    advance()

                e_step = experiment.workers.e_step if callable(batches[0]) else None
                run_em(model, batches, jobs=experiment.workers.jobs, e_step=e_step, on_iteration=checkpoint)


def _statistics(experiment: Experiment, embedder: IVectors, recordings: Sequence[Cached]) -> list[Item]:
    with experiment.stage("stats"):
        entry = experiment.entry("stats", {"UBM": embedder.fingerprint})
        missing = list({each.digest: each for each in recordings if each.digest not in entry.items}.items())
        require_disk(experiment.folder.cache, 2 * embedder.ubm.mixture_.means.size * len(missing))
        shards = split(missing, (embedder.batch_share(each.seconds_with_pauses) for _, each in missing))
        experiment.fill(entry, _store_statistics, shards, embedder, large=True)
        return entry.take(each.digest for each in recordings)


def _load_frames(recordings: Sequence[Cached], front_end: Analyzer, stride: int) -> np.ndarray:
    return np.concatenate([thin(each.fresh().frames(front_end), stride) for each in recordings])


def load_statistics(stored: Sequence[Item]) -> Statistics:
    """Stored statistics as one batch. Each item has a row for each component: its count, and then its sums."""
    batch = Statistics.zeros(len(stored), stored[0].shape[0], stored[0].shape[1] - 1)
    for row, item in enumerate(stored):
        matrix = item.read()
        batch.counts[row], batch.sums[row] = matrix[:, 0], matrix[:, 1:]
        batch.log_likelihoods[row] = item.facts["log_likelihood"]
    return batch


def _store_statistics(shard: Sequence[tuple[str, Cached]], shared: tuple[Path, IVectors], jobs: int) -> Done:
    (folder, embedder), keys = shared, [key for key, _ in shard]
    batch = embedder.statistics([each.fresh() for _, each in shard], jobs)
    rows = zip(keys, batch.counts, batch.sums, batch.log_likelihoods.tolist(), strict=True)
    items = ((key, np.column_stack([counts, sums]), {"log_likelihood": total}) for key, counts, sums, total in rows)
    return write_shard(folder, keys, items), {}


def _embed_statistics(shard: Sequence[tuple[str, Item]], shared: tuple[Path, IVectors], jobs: int) -> Done:
    (folder, embedder), batch = shared, load_statistics([item for _, item in shard])
    return store_embedded(folder, [key for key, _ in shard], embedder.embed_statistics(batch, jobs))
