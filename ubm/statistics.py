"""Zeroth- and first-order Baum-Welch statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .full import Mixture
from .posteriors import padded, scatter
from .threads import thread_map

CHUNK_FRAMES = 16384
CHUNK_PIECES = 32


@dataclass(frozen=True, eq=False)
class Statistics:
    """Statistics of some utterances. Adding two sets pools them utterance by utterance; indexing selects.

    `counts` is (utterances, components). `sums` is (utterances, components, dim): the posterior-weighted deviations
    from each component's mean, whitened by its covariance, so that the extractor needs nothing more from the UBM.
    `log_likelihoods` is (utterances,), summed over frames.
    """

    counts: np.ndarray
    sums: np.ndarray
    log_likelihoods: np.ndarray

    @classmethod
    def zeros(cls, utterances: int, components: int, dim: int) -> "Statistics":
        """The statistics of no frames."""
        shape = (utterances, components, dim)
        return cls(np.zeros(shape[:2], np.float32), np.zeros(shape, np.float32), np.zeros(utterances))

    @property
    def shape(self) -> tuple[int, ...]:
        """(utterances, components, dim), which also lets scikit-learn split a set into folds."""
        return self.sums.shape

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, index: Any) -> "Statistics":
        index = [index] if isinstance(index, int | np.integer) else index
        return Statistics(self.counts[index], self.sums[index], self.log_likelihoods[index])

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.counts + other.counts, self.sums + other.sums, self.log_likelihoods + other.log_likelihoods
        )

    def pool(self) -> "Statistics":
        """All the utterances as one, as if their frames were joined."""
        counts, sums = (part.sum(axis=0, dtype=np.float64, keepdims=True) for part in (self.counts, self.sums))
        return Statistics(counts.astype(np.float32), sums.astype(np.float32), self.log_likelihoods.sum(keepdims=True))


def chunks(utterances: Sequence[np.ndarray], frames: int = CHUNK_FRAMES) -> Iterator[list[tuple[int, np.ndarray]]]:
    """Cut long utterances and gather short ones into lists of (utterance number, frames) of about `frames` frames."""
    chunk, size = [], 0
    for number, utterance in enumerate(utterances):
        for start in range(0, len(utterance), frames):
            chunk.append((number, utterance[start : start + frames]))
            size += len(chunk[-1][1])
            if size >= frames or len(chunk) == CHUNK_PIECES:
                yield chunk
                chunk, size = [], 0
    if chunk:
        yield chunk


def collect(mixture: Mixture, utterances: Sequence[np.ndarray], jobs: int | None = None) -> Statistics:
    """The statistics of each of `utterances`, which are (frames, dim)."""
    components, dim = mixture.means.shape
    means = (mixture.means - mixture.center).astype(np.float32)

    def of_chunk(chunk: list[tuple[int, np.ndarray]]) -> tuple[list[int], Statistics]:
        rows = mixture.expand(np.concatenate([frames for _, frames in chunk]))
        offsets, chosen, weights, log_likelihoods = mixture.align(rows)
        bounds = np.cumsum([0, *(len(frames) for _, frames in chunk)])
        raw = np.zeros((len(chunk), components, padded(1 + dim)), np.float32)
        for sums, start, end in zip(raw, bounds[:-1], bounds[1:], strict=True):
            scatter(rows[start:end], offsets[start : end + 1], chosen, weights, sums)
        deviations = raw[:, :, :1] * means
        np.subtract(raw[:, :, 1 : 1 + dim], deviations, out=deviations)
        totals = np.add.reduceat(log_likelihoods, bounds[:-1])
        return [number for number, _ in chunk], Statistics(raw[:, :, 0], mixture.whiten(deviations), totals)

    result = Statistics.zeros(len(utterances), components, dim)
    for numbers, pieces in thread_map(of_chunk, chunks(utterances), jobs):
        for piece, number in enumerate(numbers):
            result.counts[number] += pieces.counts[piece]
            result.sums[number] += pieces.sums[piece]
            result.log_likelihoods[number] += pieces.log_likelihoods[piece]
    return result
