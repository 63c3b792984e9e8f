"""Exact i-vector posteriors and EM for the total-variability model (Dehak et al., 2011), in whitened space.

With counts n_c, sums f_c and loadings T_c, an utterance's posterior has precision L = I + sum_c n_c T_c' T_c and
mean w = L^-1 sum_c T_c' f_c. Loadings are (components, frame dim, dim) throughout, and symmetric matrices are packed.
"""

import numpy as np

from ..errors import InputError
from ..ubm.devices import Array
from ..ubm.em import Sums, add_sums
from ..ubm.statistics import Statistics
from .kernels import Kernels

RIDGE = 1e-4
"""Added to each component's accumulator, so that one with no frames gets zero loadings and not a failure."""


def _diagonal(dim: int) -> np.ndarray:
    """True where a packed matrix has its diagonal."""
    return np.equal(*np.triu_indices(dim))


def component_grams(kernels: Kernels, loadings: Array) -> Array:
    """Every T_c' T_c, and the identity as a last row: (components + 1, dim (dim + 1) / 2)."""
    identity = kernels.device.put(_diagonal(loadings.shape[2]))
    grams = kernels.device.zeros(len(loadings) + 1, len(identity))
    kernels.fill_grams(loadings, grams[:-1])
    grams[-1] = identity
    return grams


def _load(kernels: Kernels, batch: Statistics) -> tuple[Array, Array]:
    """A last column of ones in the counts picks the identity out of the grams, and sums all moments in training."""
    return kernels.load(np.pad(batch.counts, ((0, 0), (0, 1)), constant_values=1), batch.sums)


def extract(kernels: Kernels, loadings: Array, grams: Array, batch: Statistics) -> np.ndarray:
    """I-vectors, (utterances, dim)."""
    counts, first = _load(kernels, batch)
    vectors = kernels.project(first, loadings)
    kernels.solve(kernels.mix(counts, grams), vectors)
    return require_finite(kernels.device.get(vectors))


def accumulate(kernels: Kernels, loadings: Array, grams: Array, batch: Statistics, sums: Sums) -> None:
    """E-step. The two large accumulators stay float32 on the device, and are updated in place inside the products."""
    counts, first = _load(kernels, batch)
    if not sums:
        sums.update(moments=kernels.device.zeros(*grams.shape), cross=kernels.device.zeros(*loadings.shape))
    linear, matrices = kernels.project(first, loadings), kernels.mix(counts, grams)
    vectors = linear + 0
    log_roots = kernels.solve_with_moments(matrices, vectors)
    kernels.add_mixed(counts, matrices, sums["moments"])
    kernels.add_cross_products(first, vectors, sums["cross"])
    objectives = kernels.total((vectors * linear).T) / 2 - log_roots
    add_sums(sums, {"objective": kernels.total(objectives[:, None]), "counts": kernels.total(counts)})


def update(kernels: Kernels, sums: Sums) -> tuple[Array, float]:
    """M-step and minimum divergence, in the space of `sums`. Gives the loadings and the objective per utterance."""
    device, moments, loadings = kernels.device, sums["moments"], sums["cross"]
    dim, counts = loadings.shape[2], device.get(sums["counts"])
    utterances, second = counts[-1], np.zeros((dim, dim))
    second[np.triu_indices(dim)] = require_finite(device.get(moments[-1]))
    prior = np.linalg.cholesky(second.T / utterances)
    moments += device.put(RIDGE * _diagonal(dim))
    kernels.solve(moments[:-1], loadings)
    # The prior allows any rotation. The one that makes the average precision diagonal orders the dimensions by
    # strength, and keeps float32 Cholesky accurate however long an utterance is.
    average = require_finite(kernels.weighted_gram(loadings, counts[:-1] / utterances))
    _, axes = np.linalg.eigh(prior.T @ average @ prior)
    objective = float(device.get(sums["objective"])[0] / utterances)
    return kernels.rotate(loadings, prior @ fix_signs(axes[:, ::-1])), objective


def fix_signs(axes: np.ndarray) -> np.ndarray:
    """Eigenvectors as columns, each with its largest element positive, so that rounding cannot flip them."""
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


def require_finite(array: np.ndarray) -> np.ndarray:
    """`array`, unless bad statistics or a failed factorisation have left NaN in it."""
    if not np.isfinite(array).all():
        raise InputError("The statistics have negative counts or are not finite. Make them with UBM.statistics.")
    return array
