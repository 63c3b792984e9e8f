"""Cheap first iterations for the extractor, at a seventh of the work of an exact one.

The scaled sums z_c = f_c / sqrt(n_c + 1) are g_c T_c w plus noise of at most unit variance, with the gain
g_c = n_c / sqrt(n_c + 1). If every utterance had the average gain, the model would be probabilistic PCA of z, whose
EM is subspace iteration and needs no matrix per utterance.
"""

import numpy as np

from ..ubm.em import Sums, add_sums
from ..ubm.statistics import Statistics
from .supervectors import add_cross_products, project, rotate, weighted_gram

RANK_TOLERANCE = 1e-5
"""Directions weaker than this share of the strongest are rounding noise, from too few utterances."""


def accumulate(basis: np.ndarray, batch: Statistics, sums: Sums, jobs: int | None) -> None:
    """Add the batch's scatter of z, applied to `basis` (components, frame dim, dim)."""
    scales = 1 / np.sqrt(batch.counts + 1)
    coordinates = project(batch.sums, basis, jobs, scales)
    if not sums:
        sums["cross"] = np.zeros(basis.shape, np.float32)
    add_cross_products(batch.sums, coordinates, sums["cross"], jobs, scales)
    gains = (batch.counts * scales).sum(axis=0, dtype=np.float64)
    scatter = (coordinates.T @ coordinates).astype(np.float64)
    add_sums(sums, {"utterances": np.array([len(batch)]), "gains": gains, "scatter": scatter})


def update(sums: Sums, jobs: int | None, *, last: bool) -> np.ndarray:
    """The next orthonormal basis, or loadings if this is the `last` cheap iteration."""
    cross, utterances = sums["cross"], sums["utterances"][0]
    if not last:
        return rotate(cross, _inverse_root(weighted_gram(cross, np.ones(len(cross)), jobs), RANK_TOLERANCE / 100), jobs)
    # Regress z on its whitened coordinates, which stand for w, and divide the average gain out.
    loadings = rotate(cross, _inverse_root(sums["scatter"] * utterances, RANK_TOLERANCE), jobs)
    loadings /= (sums["gains"] / utterances + 1e-3).astype(np.float32)[:, None, None]
    return loadings


def _inverse_root(matrix: np.ndarray, tolerance: float) -> np.ndarray:
    """The symmetric inverse square root, which unlike eigenvectors varies smoothly with rounding."""
    values, axes = np.linalg.eigh(matrix)
    return axes / np.sqrt(np.maximum(values, tolerance * values[-1] + 1e-30)) @ axes.T
