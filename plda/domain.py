"""Where a back end expects its input, so that vectors of another extractor do not pass unnoticed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .model import towards_identity
from .subspace import identity_share

# Without a floor, a direction in which the training vectors hardly vary would make any new recording look foreign.
LEAST_IDENTITY_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Domain:
    """A Gaussian over vectors: a (dim,) mean and a (dim, dim) covariance."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def around(cls, mean: np.ndarray, covariance: np.ndarray, count: int) -> Self:
        """The domain in which `count` vectors with these moments lie at a distance of about 1."""
        floored = towards_identity(covariance, max(LEAST_IDENTITY_SHARE, identity_share(count, len(mean))))
        return cls(mean, floored * np.trace(np.linalg.solve(floored, covariance)) / len(mean))

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """The (count,) Mahalanobis distances of (count, dim) vectors from the mean, per dimension."""
        white = np.linalg.solve(np.linalg.cholesky(self.covariance), (vectors - self.mean).T)
        return np.sqrt(np.mean(white**2, axis=0))
