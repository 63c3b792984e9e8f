"""Time derivatives of features."""

from functools import cache

import numpy as np

from ..compiled import compiled


def add_deltas(features: np.ndarray, order: int = 2, window: int = 2, keep: np.ndarray | None = None) -> np.ndarray:
    """Features (frames, dim) with `order` derivatives appended, each a regression over `window` frames on either side.

    As in Kaldi, every order is one kernel on the static features, whose first and last frames are repeated.
    With a mask `keep` (frames,), only those rows are given, though computed from all their neighbours.
    """
    rows = np.arange(len(features)) if keep is None else np.flatnonzero(keep)
    return _apply(np.ascontiguousarray(features, np.float32), _kernels(order, window), rows)


@cache
def _kernels(order: int, window: int) -> np.ndarray:
    lags = np.arange(-window, window + 1)
    kernels = [np.ones(1)]
    for _ in range(order):
        kernels.append(np.convolve(kernels[-1], lags / (lags @ lags)))
    return np.array([np.pad(kernel, (order - n) * window) for n, kernel in enumerate(kernels)], np.float32)


@compiled
def _apply(features: np.ndarray, kernels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    count, dim = features.shape
    orders, width = kernels.shape
    reach, result = width // 2, np.empty((len(rows), orders, dim), np.float32)
    # A lag is a shift of the flattened frames, which makes the loops long enough to vectorise.
    extended, track = np.empty((count + 2 * reach) * dim, np.float32), np.empty(count * dim, np.float32)
    for t in range(count + 2 * reach if count else 0):
        source, target = features[min(max(t - reach, 0), count - 1)], extended[t * dim :]
        for d in range(dim):
            target[d] = source[d]
    for order in range(orders):
        track[:] = 0
        for lag in range(width):
            weight, shifted = kernels[order, lag], extended[lag * dim :]
            for index in range(len(track) if weight != 0 else 0):
                track[index] += weight * shifted[index]
        for row in range(len(rows)):
            source = track[rows[row] * dim :]
            for d in range(dim):
                result[row, order, d] = source[d]
    return result.reshape(len(rows), orders * dim)
