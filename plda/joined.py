"""Training on vectors that are several extractors' vectors side by side."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .backend import Backend
from .domain import Domain
from .enrollment import starts_of


def fit_joined(
    backend: Backend,
    widths: Sequence[int],
    vectors: np.ndarray,
    speakers: np.ndarray,
    channels: np.ndarray | None = None,
    cohort: np.ndarray | None = None,
    **labels: Any,
) -> Backend:
    """`backend.fit`, in which each run of `widths` columns counts the same whatever its scale.

    Only full whitening is blind to scale. Under any other choice, the part with the largest numbers would decide alone.
    So training sees every part with a total variance of 1, and those factors then become part of the projection.
    """
    if len(widths) < 2:
        return backend.fit(vectors, speakers, channels, cohort, **labels)
    variances = np.add.reduceat(vectors.var(axis=0, dtype=np.float64), starts_of(np.array(widths)))
    factors = np.repeat(1 / np.sqrt(np.where(variances > 0, variances, 1)), widths).astype(vectors.dtype)
    backend.fit(vectors * factors, speakers, channels, None if cohort is None else cohort * factors, **labels)
    before, domain = backend.trained_.preprocessing, backend.trained_.domain
    backend.trained_ = replace(
        backend.trained_,
        preprocessing=replace(before, mean=before.mean / factors, projection=before.projection * factors[:, None]),
        domain=domain and Domain(domain.mean / factors, domain.covariance / factors / factors[:, None]),
    )
    return backend
