"""Vectors that are several extractors' vectors side by side.

Only full whitening is blind to the scale of each part. Under any other choice the part with the largest numbers
would decide alone. So a back end is trained on parts of equal spread, and then made to take the vectors as they come.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .domain import Domain
from .trained import TrainedBackend


def equal_spread(vectors: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """The (dim,) factors that give each run of `widths` columns of (count, dim) vectors a total variance of 1."""
    variances = np.add.reduceat(vectors.var(axis=0, dtype=np.float64), np.cumsum(widths) - widths)
    return np.repeat(1 / np.sqrt(np.where(variances > 0, variances, 1)), widths)


def absorb(backend: TrainedBackend, factors: np.ndarray) -> TrainedBackend:
    """The back end that scores `vectors` as `backend` scores `vectors * factors`."""
    before, domain = backend.preprocessing, backend.domain
    return replace(
        backend,
        preprocessing=replace(before, mean=before.mean / factors, projection=before.projection * factors[:, None]),
        domain=domain and Domain(domain.mean / factors, domain.covariance / np.outer(factors, factors)),
    )
