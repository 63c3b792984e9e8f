"""The work on one shard. Each function takes (shard, shared, jobs), and runs alike on a thread or a Dask worker."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..features import FrontEnd, remove_crosstalk, remove_interviewer, signal_quality
from ..ivector import IVectorExtractor
from ..ubm import UBM, Statistics
from ..ubm.model import thin
from ..ubm.statistics import collect
from .cache.items import Item, NewItem, write_shard
from .corpora import Source

Done = tuple[dict[str, Item], dict[str, str]]
"""The stored items, and what was wrong with the others, by key."""

_REMOVE_OTHER_TALKER = {"call": remove_crosstalk, "interview": remove_interviewer}


def make_features(shard: Sequence[tuple[str, Source]], shared: tuple[Path, FrontEnd, bool], jobs: int) -> Done:
    """Speech frames of each source, with its signal quality if asked. Neighbouring copies decode their audio once."""
    folder, front_end, quality = shared
    rate, faults = front_end.sample_rate, {}

    def items() -> Iterator[NewItem]:
        origin, original = None, np.empty(0)
        for key, source in shard:
            try:
                if source.is_frames:
                    yield key, [source.read_frames()], {}
                    continue
                if source.origin != origin:
                    original, origin = source.read(rate), source.origin
                samples, speech, facts = source.apply(original, rate), None, {}
                if source.reference:
                    speech = _REMOVE_OTHER_TALKER[source.reference](
                        front_end, samples, source.read_reference(rate, original)
                    )
                elif quality:
                    speech = front_end.detect(samples)
                frames = front_end.extract(samples, speech)
                if quality and speech is not None:
                    facts["quality"] = signal_quality(front_end, samples, speech).tolist()
                yield key, [frames], facts
            except InputError as error:
                faults[key] = str(error)

    return write_shard(folder, [key for key, _ in shard], items()), faults


def load_frames(features: Sequence[Item], stride: int) -> np.ndarray:
    """Every `stride`-th frame, as one array."""
    return np.concatenate([thin(item.read(), stride) for item in features])


def load_statistics(stored: Sequence[Item]) -> Statistics:
    """Stored statistics as one batch."""
    batch = Statistics.zeros(len(stored), *stored[0].facts["shape"])
    for row, item in enumerate(stored):
        item.read_into(batch.counts[row], batch.sums[row])
        batch.log_likelihoods[row] = item.facts["log_likelihood"]
    return batch


def statistics_of(inputs: Sequence[Item], ubm: UBM, jobs: int) -> Statistics:
    """Statistics from items that are all stored statistics, or all features."""
    if "log_likelihood" in inputs[0].facts:
        return load_statistics(inputs)
    return collect(ubm.mixture_, [item.read() for item in inputs], jobs)


def make_statistics(shard: Sequence[tuple[str, Item]], shared: tuple[Path, UBM], jobs: int) -> Done:
    """Baum-Welch statistics of each utterance's features."""
    folder, ubm = shared
    keys, batch = [key for key, _ in shard], statistics_of([item for _, item in shard], ubm, jobs)
    facts = ({"shape": batch.shape[1:], "log_likelihood": total} for total in batch.log_likelihoods.tolist())
    return write_shard(folder, keys, zip(keys, zip(batch.counts, batch.sums, strict=True), facts, strict=True)), {}


def make_ivectors(shard: Sequence[tuple[str, Item]], shared: tuple[Path, UBM, IVectorExtractor], jobs: int) -> Done:
    """The i-vector of each utterance. Statistics that are not stored are made here and never written."""
    folder, ubm, extractor = shared
    keys, batch = [key for key, _ in shard], statistics_of([item for _, item in shard], ubm, jobs)
    extractor.jobs = jobs
    facts = ({"log_likelihood": total} for total in batch.log_likelihoods.tolist())
    return write_shard(folder, keys, zip(keys, extractor.transform(batch)[:, None], facts, strict=True)), {}
