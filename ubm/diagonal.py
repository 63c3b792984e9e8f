"""A Gaussian mixture with diagonal covariances."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .posteriors import Alignment, padded, prune, scatter
from .shortlist import best_components

SCORES_PER_BLOCK = 1 << 18
"""Log-likelihoods computed at a time: 1 MB, which the pass after the product still finds in the cache."""


@dataclass(frozen=True, eq=False)
class DiagonalMixture:
    """`weights` is (components,); `means` and `covariances` are (components, dim)."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @cached_property
    def center(self) -> np.ndarray:
        """Frames are taken relative to this point, which keeps their squares accurate in float32."""
        return (self.weights @ self.means).astype(np.float32)

    @cached_property
    def parameters(self) -> np.ndarray:
        """The matrix that maps `[1, x, x²]` to every component's joint log-likelihood, (1 + 2 dim, components)."""
        means, precisions = self.means - self.center, 1 / self.covariances
        constant = np.log(self.weights) - (np.log(2 * np.pi / precisions) + means**2 * precisions).sum(axis=1) / 2
        return np.ascontiguousarray(np.column_stack([constant, means * precisions, -precisions / 2]).T, np.float32)

    def expand(self, frames: np.ndarray) -> np.ndarray:
        """Rows `[1, x, x², padding]` of the centred frames."""
        dim = frames.shape[1]
        rows = np.empty((len(frames), padded(1 + 2 * dim)), np.float32)
        centered = np.subtract(frames, self.center, dtype=np.float32)
        rows[:, 0], rows[:, 1 + 2 * dim :] = 1, 0
        rows[:, 1 : 1 + dim] = centered
        rows[:, 1 + dim : 1 + 2 * dim] = np.square(centered, out=centered)
        return rows

    def _scores(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Joint log-likelihoods of consecutive blocks of rows, in one reused buffer."""
        width, components = self.parameters.shape
        block = max(256, SCORES_PER_BLOCK // components)
        buffer = np.empty((min(block, len(rows)), components), np.float32)
        for start in range(0, len(rows), block):
            part = rows[start : start + block, :width]
            yield np.matmul(part, self.parameters, out=buffer[: len(part)])

    def align(self, rows: np.ndarray) -> Alignment:
        """Posteriors of expanded frames."""
        sizes, components, weights, log_likelihoods = [np.zeros(1, np.int64)], [], [], []
        for scores in self._scores(rows):
            block = prune(scores)
            sizes.append(np.diff(block.offsets))
            components.append(block.components.copy())  # A view would keep the whole block's buffer alive.
            weights.append(block.weights.copy())
            log_likelihoods.append(block.log_likelihoods)
        offsets = np.concatenate(sizes).cumsum()
        return Alignment(offsets, np.concatenate(components), np.concatenate(weights), np.concatenate(log_likelihoods))

    def shortlist(self, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's best components and their joint log-likelihoods, both (frames, size)."""
        shortlists, values = [], []
        for scores in self._scores(rows):
            shortlists.append(best_components(scores, min(size, len(self.weights))))
            values.append(np.take_along_axis(scores, shortlists[-1], axis=1))
        return np.concatenate(shortlists), np.concatenate(values)

    @cached_property
    def whitening(self) -> np.ndarray:
        """Reciprocal standard deviations, (components, dim)."""
        return (self.covariances**-0.5).astype(np.float32)

    def whiten(self, deviations: np.ndarray) -> np.ndarray:
        """Deviations from the means, (count, components, dim), in units of each component's spread."""
        return deviations * self.whitening

    def moments(self, rows: np.ndarray, alignment: Alignment) -> np.ndarray:
        """Posterior-weighted sums of the rows, (components, width)."""
        sums = np.zeros((len(self.weights), rows.shape[1]), np.float32)
        scatter(rows, alignment.offsets, alignment.components, alignment.weights, sums)
        return sums

    def estimate(self, moments: np.ndarray, floor: float) -> "DiagonalMixture":
        """The M-step, with variances no lower than `floor` times those of all the frames."""
        dim = self.means.shape[1]
        counts, first, second = moments[:, :1] + 1e-10, moments[:, 1 : 1 + dim], moments[:, 1 + dim : 1 + 2 * dim]
        means = first / counts
        overall = second.sum(axis=0) / counts.sum() - (first.sum(axis=0) / counts.sum()) ** 2
        variances = np.maximum(second / counts - means**2, floor * np.maximum(overall, 1e-8))
        return DiagonalMixture(counts[:, 0] / counts.sum(), means + self.center, variances)

    @property
    def variances(self) -> np.ndarray:
        """(components, dim)."""
        return self.covariances
