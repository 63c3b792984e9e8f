"""Time derivatives of features."""

from functools import cache

import numpy as np

from ..compiled import compiled


def add_deltas(features: np.ndarray, order: int = 2, window: int = 2, keep: np.ndarray | None = None) -> np.ndarray:
    """Features (frames, dim) with `order` derivatives appended, each a regression over `window` frames on either side.

    As in Kaldi, every order is one kernel on the static features, whose first and last frames are repeated.
    With a mask `keep` (frames,), only those rows are computed, though from all their neighbours.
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
    result = np.zeros((len(rows), orders, dim), np.float32)
    for row in range(len(rows)):
        for lag in range(width):
            source = features[min(max(rows[row] + lag - width // 2, 0), count - 1)]
            for order in range(orders):
                weight = kernels[order, lag]
                if weight != 0:
                    for d in range(dim):
                        result[row, order, d] += weight * source[d]
    return result.reshape(len(rows), orders * dim)
