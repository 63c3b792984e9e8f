"""A Gaussian mixture with diagonal covariances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .devices import Array

BEAM = 11.0
"""Components more than this far below a frame's best log-likelihood hold under 2e-5 of it each, and are dropped."""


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

    @cached_property
    def whitening(self) -> np.ndarray:
        """Reciprocal standard deviations, (components, dim)."""
        return (self.covariances**-0.5).astype(np.float32)

    @staticmethod
    def whiten(deviations: Array, whitening: Array) -> Array:
        """Deviations from the means, (count, components, dim), in units of each component's spread."""
        return deviations * whitening

    def estimate(self, moments: np.ndarray, floor: float) -> DiagonalMixture:
        """The M-step from sums of `[1, x, x²]`, with variances no lower than `floor` times those of all the frames."""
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
