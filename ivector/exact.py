"""Exact i-vector posteriors and EM for the total-variability model (Dehak et al., 2011), in whitened space.

With counts n_c, sums f_c and loadings T_c, an utterance's posterior has precision L = I + sum_c n_c T_c' T_c and
mean w = L^-1 sum_c T_c' f_c. Loadings are (components, frame dim, dim) throughout.
"""

import numpy as np

from ..ubm.em import Sums, add_sums
from ..ubm.statistics import Statistics
from ..ubm.threads import for_blocks
from . import packed
from .supervectors import add_cross_products, project, rotate, weighted_gram

COLUMNS = 4096
"""Packed elements per product. Fixed, so that results do not depend on the number of threads."""

RIDGE = 1e-4
"""Added to each component's accumulator, so that one with no frames gets zero loadings and not a failure."""


def component_grams(loadings: np.ndarray, jobs: int | None) -> np.ndarray:
    """Every T_c' T_c, packed, and the identity as a last row: (components + 1, dim (dim + 1) / 2)."""
    components, _, dim = loadings.shape
    grams = np.zeros((components + 1, dim * (dim + 1) // 2), np.float32)
    grams[-1, packed.diagonal_positions(dim)] = 1

    def fill(block: slice) -> None:
        for rows, gram in zip(loadings[block], grams[block], strict=True):
            packed.add_gram(rows, gram)

    for_blocks(fill, components, 32, jobs)
    return grams


def _with_prior(counts: np.ndarray) -> np.ndarray:
    """A last column of ones picks the identity out of the grams, and sums all second moments in training."""
    return np.hstack([counts, np.ones((len(counts), 1))], dtype=np.float32)


def posteriors(
    loadings: np.ndarray, grams: np.ndarray, batch: Statistics, jobs: int | None, *, moments: bool = False
) -> tuple[np.ndarray, np.ndarray, float]:
    """I-vectors (utterances, dim); with `moments`, also each packed L^-1 + w w' and the summed objective."""
    dim, counts = loadings.shape[2], _with_prior(batch.counts)
    matrices = np.empty((len(batch), grams.shape[1]), np.float32)
    for_blocks(lambda part: np.matmul(counts, grams[:, part], out=matrices[:, part]), grams.shape[1], COLUMNS, jobs)
    linear = project(batch.sums, loadings, jobs)
    vectors, diagonal = linear.copy(), packed.diagonal_positions(dim)

    def solve(block: slice) -> float:
        log_roots = 0.0
        for matrix, vector in zip(matrices[block], vectors[block, None], strict=True):
            packed.solve(matrix, vector)
            if moments:
                log_roots += float(np.log(matrix[diagonal]).sum())
                packed.invert_factor(matrix, dim)
                packed.add_gram(vector, matrix)
        return log_roots

    log_roots = sum(for_blocks(solve, len(batch), 8, jobs if dim >= packed.THREADED_DIM else 1))
    return vectors, matrices, float((vectors * linear).sum(dtype=np.float64)) / 2 - log_roots


def accumulate(loadings: np.ndarray, grams: np.ndarray, batch: Statistics, sums: Sums, jobs: int | None) -> None:
    """E-step. The two large accumulators stay float32 and are updated in place, inside the products."""
    vectors, moments, objective = posteriors(loadings, grams, batch, jobs, moments=True)
    if not sums:
        sums.update(moments=np.zeros(grams.shape, np.float32), cross=np.zeros(loadings.shape, np.float32))
    counts, total = _with_prior(batch.counts), sums["moments"]
    for_blocks(
        lambda part: packed.add_transposed_product(counts, moments[:, part], total[:, part]),
        total.shape[1],
        COLUMNS,
        jobs,
    )
    add_cross_products(batch.sums, vectors, sums["cross"], jobs)
    add_sums(sums, {"totals": np.array([len(batch), objective]), "counts": batch.counts.sum(axis=0, dtype=np.float64)})


def update(sums: Sums, jobs: int | None) -> tuple[np.ndarray, float]:
    """M-step and minimum divergence, in the space of `sums`. Gives the loadings and the objective per utterance."""
    moments, loadings, (utterances, objective) = sums["moments"], sums["cross"], sums["totals"]
    components, _, dim = loadings.shape
    prior = np.linalg.cholesky(packed.unpack(moments[-1], dim) / utterances)
    moments[:, packed.diagonal_positions(dim)] += RIDGE

    def solve(block: slice) -> None:
        for moment, rows in zip(moments[block], loadings[block], strict=True):
            packed.solve(moment, rows)

    for_blocks(solve, components, 16, jobs)
    # The prior allows any rotation. The one that makes the average precision diagonal orders the dimensions by
    # strength, and keeps float32 Cholesky accurate however long an utterance is.
    _, axes = np.linalg.eigh(prior.T @ weighted_gram(loadings, sums["counts"] / utterances, jobs) @ prior)
    return rotate(loadings, prior @ fix_signs(axes[:, ::-1]), jobs), float(objective / utterances)


def fix_signs(axes: np.ndarray) -> np.ndarray:
    """Eigenvectors as columns, each with its largest element positive, so that rounding cannot flip them."""
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
