"""A Gaussian mixture with full covariances, evaluated on a shortlist from its diagonal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .diagonal import DiagonalMixture
from .posteriors import Alignment, prune
from .shortlist import Groups, grouped_moments, grouped_products

SHORTLIST = 20
"""Components per frame that get the full Gaussian."""


@dataclass(frozen=True, eq=False)
class FullMixture:
    """`weights` is (components,), `means` (components, dim) and `covariances` (components, dim, dim)."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def from_diagonal(cls, mixture: DiagonalMixture) -> "FullMixture":
        """The same density, ready to learn correlations."""
        return cls(mixture.weights, mixture.means, mixture.covariances[:, :, None] * np.eye(mixture.means.shape[1]))

    @property
    def variances(self) -> np.ndarray:
        """(components, dim)."""
        return np.diagonal(self.covariances, axis1=1, axis2=2)

    @cached_property
    def diagonal(self) -> DiagonalMixture:
        """The mixture without its correlations."""
        return DiagonalMixture(self.weights, self.means, self.variances)

    @property
    def center(self) -> np.ndarray:
        """The origin of expanded frames."""
        return self.diagonal.center

    @cached_property
    def _whitening(self) -> tuple[np.ndarray, np.ndarray]:
        """Matrices that map `[1, x]` to whitened deviations, (components, 1 + dim, dim), and the log constants."""
        factors = np.linalg.cholesky(self.covariances)
        maps = np.linalg.inv(factors).transpose(0, 2, 1)
        shifts = (self.center - self.means)[:, None] @ maps
        spreads = np.sqrt(2 * np.pi) * np.diagonal(factors, axis1=1, axis2=2)
        constants = np.log(self.weights) - np.log(spreads).sum(axis=1)
        return np.ascontiguousarray(np.concatenate([shifts, maps], axis=1), np.float32), constants.astype(np.float32)

    def expand(self, frames: np.ndarray) -> np.ndarray:
        """Rows `[1, x, x², padding]` of the centred frames."""
        return self.diagonal.expand(frames)

    def shortlist(self, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's best components by the diagonal, and their full joint log-likelihoods, both (frames, size)."""
        maps, constants = self._whitening
        chosen, _ = self.diagonal.shortlist(rows, size)
        distances = grouped_products(rows, Groups.of_shortlist(chosen, len(maps)), maps, True)
        return chosen, constants[chosen] - distances.reshape(chosen.shape) / 2

    def align(self, rows: np.ndarray) -> Alignment:
        """Posteriors of expanded frames."""
        chosen, scores = self.shortlist(rows, SHORTLIST)
        alignment = prune(scores)
        return alignment._replace(components=chosen[_frame_numbers(alignment), alignment.components])

    def whiten(self, deviations: np.ndarray) -> np.ndarray:
        """Deviations from the means, (count, components, dim), with each component's covariance removed."""
        return (deviations.transpose(1, 0, 2) @ self._whitening[0][:, 1:]).transpose(1, 0, 2)

    def moments(self, rows: np.ndarray, alignment: Alignment) -> np.ndarray:
        """Posterior-weighted sums of the outer products of `[1, x]`, (components, 1 + dim, 1 + dim)."""
        groups = Groups.of(alignment.components, _frame_numbers(alignment), len(self.weights))
        return grouped_moments(rows, groups, alignment.weights, 1 + self.means.shape[1])

    def estimate(self, moments: np.ndarray, floor: float) -> "FullMixture":
        """The M-step. `dim` imaginary frames without correlation keep thinly filled components positive definite."""
        dim = self.means.shape[1]
        squares = np.diagonal(moments, axis1=1, axis2=2)[:, 1:]
        diagonal = self.diagonal.estimate(np.hstack([moments[:, 0], squares]), floor)
        counts, means = moments[:, :1, :1] + 1e-10, diagonal.means - self.center
        covariances = moments[:, 1:, 1:] / counts - means[:, :, None] * means[:, None, :]
        covariances *= np.minimum(counts / (counts + dim), 0.999)
        covariances[:, range(dim), range(dim)] = diagonal.covariances
        return FullMixture(diagonal.weights, diagonal.means, covariances)


def _frame_numbers(alignment: Alignment) -> np.ndarray:
    return np.arange(len(alignment.offsets) - 1).repeat(np.diff(alignment.offsets))


Mixture = DiagonalMixture | FullMixture
