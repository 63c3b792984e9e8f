"""Compiled steps on batches of symmetric matrices, each packed as its upper triangle in the order of `triu_indices`.

LAPACK's Cholesky routines spend most of their time outside their products at these sizes, and SciPy calls them one
matrix at a time. These are the same blocked algorithms on `multiply_tile`. They work in square matrices whose sides
are padded with zeros to whole tiles.
"""

import numpy as np

from ..compiled import compiled
from ..compiled.vectors import COLUMNS, ROWS, aligned_zeros, multiply_tile, padded


@compiled
def _workspace(rows: int, dim: int) -> np.ndarray:
    # An odd number of tiles, because rows that are a power of two apart compete for the cache.
    return aligned_zeros(padded(rows, ROWS), (padded(dim, COLUMNS) // COLUMNS | 1) * COLUMNS)


@compiled
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(min(len(source), len(target))):
        target[index] = source[index]


@compiled
def _pack_gram(rows: np.ndarray, count: int, lower: bool, work: np.ndarray, dim: int, packed: np.ndarray) -> None:
    """`packed = rows[:count].T @ rows[:count]`. If `lower`, the rows are zero above the diagonal."""
    for column in range(0, dim, COLUMNS):
        for row in range(0, min(column + COLUMNS, dim), ROWS):
            multiply_tile(work, rows.T, rows, row, column, max(row, column) if lower else 0, count, 1, 0)
    start = 0
    for row in range(dim):
        _copy(work[row, row:dim], packed[start:])
        start += dim - row


@compiled
def fill_grams(loadings: np.ndarray, grams: np.ndarray) -> None:
    """Set each of `grams` to T'T, for T in `loadings` (count, rows, dim)."""
    _, count, dim = loadings.shape
    rows, work = _workspace(count, dim), _workspace(dim, dim)
    for c in range(len(loadings)):
        for row in range(count):
            _copy(loadings[c, row], rows[row])
        _pack_gram(rows, count, False, work, dim, grams[c])


@compiled
def _factor(packed: np.ndarray, dim: int, upper: np.ndarray, blocks: np.ndarray) -> float:
    """Find U with U'U = `packed`, and the inverses of the diagonal blocks of U'. Gives log det U."""
    start, log_root = 0, 0.0
    for first in range(0, dim, ROWS):
        size, left = min(ROWS, dim - first), first // COLUMNS * COLUMNS
        for row in range(first, first + size):
            _copy(packed[start : start + dim - row], upper[row, row:])
            start += dim - row
        for column in range(left, dim, COLUMNS):
            multiply_tile(upper, upper.T, upper, first, column, 0, first, -1, 1)
        log_root += _invert_block(upper, np.uint64(first), np.uint64(first + size), blocks)
        for column in range(left, dim, COLUMNS):
            multiply_tile(upper, blocks, upper, first, column, first, first + size, 1, 0)
        for row in range(first, first + size):  # Or what is left there would grow from one matrix to the next.
            upper[row, left:row] = 0
    return log_root


@compiled
def _invert_block(matrix: np.ndarray, first: np.uint64, last: np.uint64, inverse: np.ndarray) -> float:
    """Invert the lower Cholesky factor of a block on the diagonal, which is kept above the inverse meanwhile."""
    root = 1.0
    for i in range(first, last):
        for j in range(i, last):
            total = matrix[i, j]
            for k in range(first, i):
                total -= inverse[k, i] * inverse[k, j]
            inverse[i, j] = 1 / np.sqrt(total) if j == i else total * inverse[i, i]
        root /= inverse[i, i]
        for j in range(first, i):
            total = np.float32(0)
            for k in range(j, i):
                total -= inverse[k, i] * inverse[k, j]
            inverse[i, j] = total * inverse[i, i]
    for i in range(first, last):
        for j in range(first, i):
            inverse[j, i] = 0
    return np.log(root)


@compiled
def _substitute(upper: np.ndarray, vector: np.ndarray) -> None:
    """Replace `vector` by the solution of U'U x = `vector`."""
    dim = np.uint64(len(vector))
    for i in range(dim):
        value = vector[i] / upper[i, i]
        for j in range(i, dim):
            vector[j] -= value * upper[i, j]
        vector[i] = value
    for row in range(len(vector) - 1, -1, -1):
        total, vector[row] = vector[row], 0
        for j in range(np.uint64(row), dim):
            total -= upper[row, j] * vector[j]
        vector[row] = total / upper[row, row]


@compiled
def _invert_factor(upper: np.ndarray, blocks: np.ndarray, dim: int, lower: np.ndarray) -> None:
    """Set `lower` to the inverse of U'."""
    for first in range(0, dim, ROWS):
        last = min(first + ROWS, dim)
        for column in range(0, last, COLUMNS):
            multiply_tile(lower, upper.T, lower, first, column, column, first, -1, 0)
        for row in range(first, last):
            lower[row, row] = 1
        for column in range(0, last, COLUMNS):
            multiply_tile(lower, blocks, lower, first, column, first, last, 1, 0)


@compiled
def solve(matrices: np.ndarray, vectors: np.ndarray) -> None:
    """Replace each vector b by L^-1 b, for its matrix L."""
    dim = vectors.shape[1]
    upper, blocks = _workspace(dim, dim), _workspace(dim, dim)
    for number in range(len(matrices)):
        _factor(matrices[number], dim, upper, blocks)
        _substitute(upper, vectors[number])


@compiled
def solve_rows(matrices: np.ndarray, rows: np.ndarray) -> None:
    """As `solve`, with several vectors for each matrix: `rows` is (matrices, count, dim)."""
    _, count, dim = rows.shape
    upper, blocks, lower = _workspace(dim, dim), _workspace(dim, dim), _workspace(dim, dim)
    whole, half = _workspace(dim, count), _workspace(dim, count)
    for number in range(len(matrices)):
        _factor(matrices[number], dim, upper, blocks)
        _invert_factor(upper, blocks, dim, lower)
        for row in range(count):
            _copy(rows[number, row], whole[:, row])
        for column in range(0, count, COLUMNS):
            for first in range(0, dim, ROWS):
                multiply_tile(half, lower, whole, first, column, 0, min(first + ROWS, dim), 1, 0)
            for first in range(0, dim, ROWS):
                multiply_tile(whole, lower.T, half, first, column, first, dim, 1, 0)
        for row in range(count):
            _copy(whole[:, row], rows[number, row])


@compiled
def solve_with_moments(matrices: np.ndarray, vectors: np.ndarray, log_roots: np.ndarray) -> None:
    """Replace each vector b by w = L^-1 b, and its matrix L by L^-1 + w w'. `log_roots` gets half of log det L."""
    dim = vectors.shape[1]
    upper, blocks = _workspace(dim, dim), _workspace(dim, dim)
    lower, work = _workspace(dim + 1, dim), _workspace(dim, dim)
    for number in range(len(matrices)):
        log_roots[number] = _factor(matrices[number], dim, upper, blocks)
        _substitute(upper, vectors[number])
        _invert_factor(upper, blocks, dim, lower)
        _copy(vectors[number], lower[dim])
        _pack_gram(lower, dim + 1, True, work, dim, matrices[number])
