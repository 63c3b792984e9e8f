"""A Gaussian mixture with full covariances, evaluated on a shortlist from its diagonal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .devices import Array
from .diagonal import DiagonalMixture
from .threads import single_threaded_blas

SHORTLIST = 20
"""Components per frame that get the full Gaussian."""


@dataclass(frozen=True, eq=False)
class FullMixture:
    """`weights` is (components,), `means` (components, dim) and `covariances` (components, dim, dim)."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def from_diagonal(cls, mixture: DiagonalMixture) -> FullMixture:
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
        """Frames are taken relative to this point."""
        return self.diagonal.center

    @property
    def parameters(self) -> np.ndarray:
        """The diagonal mixture's, which choose each frame's shortlist."""
        return self.diagonal.parameters

    @cached_property
    def gaussians(self) -> tuple[np.ndarray, np.ndarray]:
        """Matrices that map `[1, x]` to whitened deviations, (components, 1 + dim, dim), and the log constants.

        A component's joint log-likelihood is its constant, less half the squared length of the whitened deviation.
        """
        with single_threaded_blas():  # On a busy machine, its threads wait for each other at every small matrix.
            factors = np.linalg.cholesky(self.covariances)
            maps = np.linalg.inv(factors.transpose(0, 2, 1))
        shifts = (self.center - self.means)[:, None] @ maps
        spreads = np.sqrt(2 * np.pi) * np.diagonal(factors, axis1=1, axis2=2)
        constants = np.log(self.weights) - np.log(spreads).sum(axis=1)
        return np.ascontiguousarray(np.concatenate([shifts, maps], axis=1), np.float32), constants.astype(np.float32)

    @property
    def whitening(self) -> np.ndarray:
        """Inverse Cholesky factors of the covariances, transposed: (components, dim, dim)."""
        return self.gaussians[0][:, 1:]

    @staticmethod
    def whiten(deviations: Array, whitening: Array) -> Array:
        """Deviations from the means, (count, components, dim), with each component's covariance removed."""
        return (deviations.swapaxes(0, 1) @ whitening).swapaxes(0, 1)

    def estimate(self, moments: np.ndarray, floor: float) -> FullMixture:
        """The M-step, from sums of the outer product of `[1, x]`.

        `dim` imaginary frames without correlation keep thinly filled components positive definite.
        """
        dim = self.means.shape[1]
        squares = np.diagonal(moments, axis1=1, axis2=2)[:, 1:]
        diagonal = self.diagonal.estimate(np.hstack([moments[:, 0], squares]), floor)
        counts, means = moments[:, :1, :1] + 1e-10, diagonal.means - self.center
        covariances = moments[:, 1:, 1:] / counts - means[:, :, None] * means[:, None, :]
        covariances *= np.minimum(counts / (counts + dim), 0.999)
        covariances[:, range(dim), range(dim)] = diagonal.covariances
        return FullMixture(diagonal.weights, diagonal.means, covariances)


Mixture = DiagonalMixture | FullMixture
