"""Cheap first iterations for the extractor, at a seventh of the work of an exact one.

The scaled sums z_c = f_c / sqrt(n_c + 1) are g_c T_c w plus noise of at most unit variance, with the gain
g_c = n_c / sqrt(n_c + 1). If every utterance had the average gain, the model would be probabilistic PCA of z, whose
EM is subspace iteration and needs no matrix per utterance.
"""

import numpy as np

from ..ubm.devices import Array
from ..ubm.em import Sums, add_sums
from ..ubm.statistics import Statistics
from .exact import require_finite
from .kernels import Kernels

RANK_TOLERANCE = 1e-5
"""Directions weaker than this share of the strongest are rounding noise, from too few utterances."""


def accumulate(kernels: Kernels, basis: Array, batch: Statistics, sums: Sums) -> None:
    """Add the batch's scatter of z, applied to `basis` (components, frame dim, dim)."""
    counts, first = kernels.load(batch.counts, batch.sums)
    scales = 1 / (counts + 1) ** 0.5
    coordinates = kernels.project(first, basis, scales)
    if not sums:
        sums["cross"] = kernels.device.zeros(*basis.shape)
    kernels.add_cross_products(first, coordinates, sums["cross"], scales)
    gains, scatter = kernels.total(counts * scales), kernels.total((coordinates.T @ coordinates)[None])
    add_sums(sums, {"utterances": np.array([len(batch)]), "gains": gains, "scatter": scatter})


def update(kernels: Kernels, sums: Sums, *, last: bool) -> Array:
    """The next orthonormal basis, or loadings if this is the `last` cheap iteration."""
    device, cross, utterances = kernels.device, sums["cross"], sums["utterances"][0]
    if not last:
        gram = kernels.weighted_gram(cross, np.ones(len(cross)))
        return kernels.rotate(cross, _inverse_root(gram, RANK_TOLERANCE / 100))
    # Regress z on its whitened coordinates, which stand for w, and divide the average gain out.
    loadings = kernels.rotate(cross, _inverse_root(device.get(sums["scatter"]) * utterances, RANK_TOLERANCE))
    loadings /= device.put(device.get(sums["gains"]) / utterances + 1e-3)[:, None, None]
    return loadings


def _inverse_root(matrix: np.ndarray, tolerance: float) -> np.ndarray:
    """The symmetric inverse square root, which unlike eigenvectors varies smoothly with rounding."""
    values, axes = np.linalg.eigh(require_finite(matrix))
    return axes / np.sqrt(np.maximum(values, tolerance * values[-1] + 1e-30)) @ axes.T
