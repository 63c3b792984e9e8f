"""Zeroth- and first-order Baum-Welch statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .devices import open_device
from .full import Mixture
from .kernels import frame_kernels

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
    def zeros(cls, utterances: int, components: int, dim: int) -> Statistics:
        """The statistics of no frames."""
        shape = (utterances, components, dim)
        return cls(np.zeros(shape[:2], np.float32), np.zeros(shape, np.float32), np.zeros(utterances))

    @property
    def shape(self) -> tuple[int, ...]:
        """(utterances, components, dim), which also lets scikit-learn split a set into folds."""
        return self.sums.shape

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, index: Any) -> Statistics:
        index = [index] if isinstance(index, int | np.integer) else index
        return Statistics(self.counts[index], self.sums[index], self.log_likelihoods[index])

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(
            self.counts + other.counts, self.sums + other.sums, self.log_likelihoods + other.log_likelihoods
        )

    def pool(self) -> Statistics:
        """All the utterances as one, as if their frames were joined."""
        counts, sums = (part.sum(axis=0, dtype=np.float64, keepdims=True) for part in (self.counts, self.sums))
        return Statistics(counts.astype(np.float32), sums.astype(np.float32), self.log_likelihoods.sum(keepdims=True))


def chunks(utterances: Sequence[np.ndarray], frames: int) -> Iterator[list[tuple[int, np.ndarray]]]:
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


def collect(
    mixture: Mixture, utterances: Sequence[np.ndarray], jobs: int | None = None, device_name: str = "cpu"
) -> Statistics:
    """The statistics of each of `utterances`, which are (frames, dim)."""
    device = open_device(device_name, jobs)
    kernels = frame_kernels(mixture, device)
    means, whitening = device.put(mixture.means - mixture.center), device.put(mixture.whitening)

    def of_chunk(chunk: list[tuple[int, np.ndarray]]) -> tuple[list[int], Statistics]:
        bounds = np.cumsum([0, *(len(frames) for _, frames in chunk)])
        raw, log_likelihoods = kernels.sums(np.concatenate([frames for _, frames in chunk]), bounds)
        sums = mixture.whiten(raw[:, :, 1:] - raw[:, :, :1] * means, whitening)
        totals = np.add.reduceat(device.get(log_likelihoods), bounds[:-1], dtype=np.float64)
        return [number for number, _ in chunk], Statistics(device.get(raw[:, :, 0]), device.get(sums), totals)

    result = Statistics.zeros(len(utterances), *mixture.means.shape)
    for numbers, pieces in device.map(of_chunk, chunks(utterances, kernels.chunk_frames)):
        for piece, number in enumerate(numbers):
            result.counts[number] += pieces.counts[piece]
            result.sums[number] += pieces.sums[piece]
            result.log_likelihoods[number] += pieces.log_likelihoods[piece]
    return result
