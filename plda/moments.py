"""The sums that training needs of labelled vectors, gathered block by block so that no large set is ever copied."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

BLOCK_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class Moments:
    """The first and second moments of vectors, by speaker."""

    mean: np.ndarray  # (dim,)
    counts: np.ndarray  # (speakers,)
    offsets: np.ndarray  # (speakers, dim): each speaker's mean, less `mean`
    scatter: np.ndarray  # (dim, dim): the sum of the outer products of all vectors, less `mean`

    @classmethod
    def of(
        cls, vectors: np.ndarray, speakers: np.ndarray, transform: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> Self:
        """The float64 moments of `transform(vectors)`, from (count, dim) vectors and (count,) codes from 0 up."""
        # Sums about the first vector keep their precision far from zero, and make a constant column exactly zero.
        origin = transform(vectors[:1])[0].astype(np.float64)
        counts = np.bincount(speakers).astype(np.float64)
        sums, scatter = np.zeros((len(counts), len(origin))), np.zeros((len(origin), len(origin)))
        for rows in blocks(vectors):
            block = transform(vectors[rows]) - origin
            present, codes = np.unique(speakers[rows], return_inverse=True)
            sums[present] += speaker_sums(block, codes, np.ones(len(block)))
            scatter += block.T @ block
        shift = sums.sum(axis=0) / len(vectors)
        sums /= counts[:, None]
        sums -= shift
        return cls(origin + shift, counts, sums, scatter - len(vectors) * np.outer(shift, shift))

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    @property
    def covariance(self) -> np.ndarray:
        return self.scatter / self.count

    def project(self, projection: np.ndarray) -> Self:
        """The moments of `vectors @ projection`."""
        scatter = projection.T @ self.scatter @ projection
        return type(self)(self.mean @ projection, self.counts, self.offsets @ projection, scatter)


def blocks(vectors: np.ndarray) -> Iterator[slice]:
    """Runs of rows that hold about `BLOCK_VALUES` numbers each."""
    step = max(1, BLOCK_VALUES // vectors.shape[1])
    return (slice(start, start + step) for start in range(0, len(vectors), step))


def training_bytes(vectors: np.ndarray, speakers: int) -> int:
    """About how much memory `Backend.fit` takes beside the (count, dim) vectors themselves."""
    count, dim = vectors.shape
    converted = 0 if vectors.dtype in (np.float32, np.float64) else 4 * vectors.size
    return converted + 8 * (30 * dim**2 + 8 * speakers * dim + 20 * count + 6 * min(vectors.size, BLOCK_VALUES))


def speaker_sums(vectors: np.ndarray, speakers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(speakers, dim) weighted sums of the vectors of each speaker code."""
    from scipy.sparse import csr_array  # Scoring loads this module too, and starts faster without SciPy.

    return csr_array((weights, (speakers, np.arange(len(speakers))))) @ vectors
