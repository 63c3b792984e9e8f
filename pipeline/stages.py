"""The cached stages from audio to i-vectors. Each is a function of some utterances, settings and upstream outputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import polars as pl

from ..ivector import IVectorExtractor
from ..ivector.extractor import BATCH_UTTERANCES
from ..ubm import UBM, run_em
from ..ubm.model import BATCH_FRAMES
from ..ubm.threads import thread_map
from . import shards
from .cache.digests import digest
from .cache.entries import Entry
from .cache.items import Item
from .corpora import sources
from .experiment import Experiment, Stopped
from .settings import Settings

SHARD_UTTERANCES = 128
SHARD_FRAMES = 1_000_000
SHARD_STATISTICS_BYTES = 260e6
UBM_FRAMES_IN_MEMORY = 2_000_000
"""A UBM's training frames are read once and kept if there are no more than this, and streamed otherwise."""

Model = TypeVar("Model", UBM, IVectorExtractor)
Thing = TypeVar("Thing")


class Trained(NamedTuple, Generic[Model]):
    """A model, and the digest of its parameters that keys what follows from it."""

    model: Model
    digest: str


def split(things: Sequence[Thing], costs: Iterable[float]) -> list[Sequence[Thing]]:
    """Consecutive runs of about equal cost, each costing at most about 1; an even number, for two threads."""
    ends = np.cumsum(list(costs))
    if not len(things) or ends[-1] <= 1:
        return [things] if len(things) else []
    count = 2 * int(np.ceil(ends[-1] / 2))
    cuts = np.unique([0, *np.searchsorted(ends, ends[-1] * np.arange(1, count) / count, "right"), len(things)])
    return [things[start:end] for start, end in pairwise(cuts)]


def batch_cost(item: Item, ubm: UBM) -> float:
    """The share of a batch's memory that one utterance's features or statistics take."""
    frames = item.shape[0] if len(item.shape) == 2 else 0
    return max(1 / (BATCH_UTTERANCES - 1), frames / SHARD_FRAMES, 4 * ubm.mixture_.means.size / SHARD_STATISTICS_BYTES)


def _fill(
    experiment: Experiment, entry: Entry, function: Callable[..., shards.Done], work: Sequence[Any], *shared: Any
) -> dict[str, str]:
    """Run `function` on the shards in `work`, into the entry. Gives the faults by key."""
    faults: dict[str, str] = {}
    if work:
        reason = f"{sum(map(len, work))} utterances are new or changed" if entry.items else None
        with experiment.computing(entry, reason), experiment.progress.bar(entry.stage, len(work)) as advance:
            large = function is not shards.make_features
            for items, failed in experiment.workers.map(function, work, (entry.folder, *shared), large=large):
                entry.items.update(items)
                faults.update(failed)
                advance()
    return faults


def _take(entry: Entry, keys: Iterable[str]) -> list[Item]:
    items = [entry.items[key] for key in keys]
    entry.used_shards.update(item.shard for item in items)
    return items


def features(
    experiment: Experiment, settings: Settings, table: pl.DataFrame, *, quality: bool = False
) -> tuple[dict[str, Item], dict[str, str]]:
    """Features by utterance, and what is wrong with the utterances that have none. A dry run gives those cached."""
    with experiment.stage("features"):
        entry = experiment.entry("features", {**settings.flat("features"), "quality": quality})
        rows, keys, faults = sources(table), {}, {}
        files = [source.files() for source in rows]
        digests, unreadable = experiment.file_digests.of(dict.fromkeys(path for paths in files for path in paths))
        if not experiment.dry_run:
            experiment.file_digests.save()
        for source, paths in zip(rows, files, strict=True):
            if lacking := [unreadable[path] for path in paths if path in unreadable]:
                faults[source.id] = lacking[0]
            else:
                keys[source.id] = digest(source.describe(digests))
        # A fault that stops the run is tried again next time, because the remedy may be to install a decoder.
        skipped = {keys.get(source.id) for source in rows if source.transform or settings.data.missing == "skip"}
        known = {key: fault for key, fault in entry.record.get("faults", {}).items() if key in skipped}
        origins: dict[Any, dict[str, Any]] = {}
        for source in rows:
            if source.id in keys and keys[source.id] not in entry.items and keys[source.id] not in known:
                origins.setdefault(source.origin, {})[keys[source.id]] = source
        missing = [pair for copies in origins.values() for pair in copies.items()]
        work = split(missing, [1 / SHARD_UTTERANCES] * len(missing))
        with suppress(Stopped):
            failed = _fill(experiment, entry, shards.make_features, work, settings.features, quality)
            if failed:
                entry.note(faults=entry.record.get("faults", {}) | failed)
            known |= failed
        faults |= {name: known[key] for name, key in keys.items() if key in known and key not in entry.items}
        keys = {name: key for name, key in keys.items() if key in entry.items}
        return dict(zip(keys, _take(entry, keys.values()), strict=True)), faults


def _digest_of(items: Iterable[Item]) -> str:
    return digest([item.digest for item in items])


def _train(experiment: Experiment, entry: Entry, model: Model, begin: Callable[[], Sequence[Any]]) -> Trained[Model]:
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
    return Trained(model, entry.record["arrays"])


def train_ubm(experiment: Experiment, settings: Settings, training: Sequence[Item]) -> Trained[UBM]:
    """The UBM of the `training` features."""
    ubm = UBM(**settings.ubm.model_dump(), seed=settings.seed, jobs=experiment.workers.jobs)
    frames = sum(item.shape[0] for item in training)
    stride = ubm.stride(frames)

    def begin() -> Sequence[Any]:
        ubm.start(training[0].read())
        runs = split(training, (item.shape[0] / stride / BATCH_FRAMES for item in training))
        loaders = [partial(shards.load_frames, run, stride) for run in runs]
        if frames / stride > UBM_FRAMES_IN_MEMORY:
            return loaders
        return list(thread_map(lambda load: load(), loaders, ubm.jobs))

    with experiment.stage("ubm"):
        entry = experiment.entry("ubm", {**settings.flat("ubm", "seed"), "training features": _digest_of(training)})
        return _train(experiment, entry, ubm, begin)


def _shards(entry: Entry, inputs: Mapping[str, Item], ubm: UBM) -> list[Sequence[tuple[str, Item]]]:
    missing = [(key, item) for key, item in inputs.items() if key not in entry.items]
    return split(missing, (batch_cost(item, ubm) for _, item in missing))


def statistics(experiment: Experiment, ubm: Trained[UBM], features: Sequence[Item]) -> list[Item]:
    """Stored Baum-Welch statistics for each of `features`."""
    with experiment.stage("stats"):
        entry = experiment.entry("stats", {"UBM": ubm.digest})
        work = _shards(entry, {item.digest: item for item in features}, ubm.model)
        _fill(experiment, entry, shards.make_statistics, work, ubm.model)
        return _take(entry, (item.digest for item in features))


def train_extractor(
    experiment: Experiment, settings: Settings, ubm: Trained[UBM], training: Sequence[Item]
) -> Trained[IVectorExtractor]:
    """The extractor of the `training` statistics."""
    extractor = IVectorExtractor(**settings.ivector.model_dump(), seed=settings.seed, jobs=experiment.workers.jobs)

    def begin() -> Sequence[Any]:
        extractor.start(*ubm.model.mixture_.means.shape)
        runs = split(training, (batch_cost(item, ubm.model) for item in training))
        return [partial(shards.load_statistics, run) for run in runs]

    with experiment.stage("extractor"):
        inputs = {**settings.flat("ivector", "seed"), "training statistics": _digest_of(training)}
        return _train(experiment, experiment.entry("extractor", inputs), extractor, begin)


def ivectors(
    experiment: Experiment,
    ubm: Trained[UBM],
    extractor: Trained[IVectorExtractor],
    features: Sequence[Item],
    stored: Mapping[str, Item],
) -> list[Item]:
    """The i-vector for each of `features`. `stored` has the statistics that exist, by their features' digest."""
    with experiment.stage("ivectors"):
        entry = experiment.entry("ivectors", {"UBM": ubm.digest, "extractor": extractor.digest})
        from_statistics = {item.digest: stored[item.digest] for item in features if item.digest in stored}
        from_features = {item.digest: item for item in features if item.digest not in stored}
        work = _shards(entry, from_features, ubm.model) + _shards(entry, from_statistics, ubm.model)
        _fill(experiment, entry, shards.make_ivectors, work, ubm.model, extractor.model)
        extractor.model.release()
        return _take(entry, (item.digest for item in features))
