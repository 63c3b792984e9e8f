"""Products along the supervector, in parallel over fixed blocks of components."""

import numpy as np

from ..ubm.threads import for_blocks
from .packed import add_transposed_product

COMPONENTS = 64


def _flat(loadings: np.ndarray) -> np.ndarray:
    return loadings.reshape(-1, loadings.shape[2])


def _block(sums: np.ndarray, part: slice, scales: np.ndarray | None) -> np.ndarray:
    block = sums[:, part] if scales is None else sums[:, part] * scales[:, part, None]
    return block.reshape(len(sums), -1)


def project(sums: np.ndarray, loadings: np.ndarray, jobs: int | None, scales: np.ndarray | None = None) -> np.ndarray:
    """sum_c T_c' f_c for each utterance, (utterances, dim). `scales` (utterances, components) multiplies f."""
    parts = for_blocks(lambda part: _block(sums, part, scales) @ _flat(loadings[part]), len(loadings), COMPONENTS, jobs)
    return np.sum(parts, axis=0)


def add_cross_products(
    sums: np.ndarray, vectors: np.ndarray, cross: np.ndarray, jobs: int | None, scales: np.ndarray | None = None
) -> None:
    """Add sum_u f_uc w_u' to each `cross[c]`."""
    for_blocks(
        lambda part: add_transposed_product(_block(sums, part, scales), vectors, _flat(cross[part])),
        len(cross),
        COMPONENTS,
        jobs,
    )


def weighted_gram(loadings: np.ndarray, weights: np.ndarray, jobs: int | None) -> np.ndarray:
    """sum_c weight_c T_c' T_c, (dim, dim) in float64."""
    roots = np.sqrt(weights).astype(np.float32)

    def of_block(part: slice) -> np.ndarray:
        rows = _flat(loadings[part] * roots[part, None, None])
        return rows.T @ rows

    return sum(for_blocks(of_block, len(loadings), COMPONENTS, jobs), np.zeros(loadings.shape[2:] * 2))


def rotate(loadings: np.ndarray, matrix: np.ndarray, jobs: int | None) -> np.ndarray:
    """Multiply every T_c by `matrix` (dim, dim), in place."""
    matrix = matrix.astype(np.float32)

    def of_block(part: slice) -> None:
        rows = _flat(loadings[part])
        rows[:] = rows @ matrix

    for_blocks(of_block, len(loadings), COMPONENTS, jobs)
    return loadings
