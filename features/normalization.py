"""Per-utterance normalisation of features: mean, variance, and short-time Gaussianisation."""

import numpy as np
from scipy.special import ndtri

from ..compiled import compiled


@compiled
def standardize(features: np.ndarray, variance: bool) -> None:
    """Give each column of (frames, dim) mean 0 and, if asked, variance 1, in place. A constant column becomes 0."""
    count, dim = features.shape
    mean, scale = np.zeros(dim), np.zeros(dim)
    for t in range(count):
        for d in range(dim):
            mean[d] += features[t, d]
            scale[d] += np.float64(features[t, d]) ** 2
    for d in range(dim):
        mean[d] /= count
        scale[d] = max(scale[d] / count - mean[d] ** 2, 1e-8) ** -0.5 if variance else 1.0
    for t in range(count):
        for d in range(dim):
            features[t, d] = (features[t, d] - mean[d]) * scale[d]


def warp(features: np.ndarray, window: int = 301) -> np.ndarray:
    """Replace each value of (frames, dim) by the normal quantile of its rank among `window` frames around it.

    Frames near an end are ranked in the first or last full window. Ties share their mean rank.
    """
    window = min(window, len(features))
    quantiles = ndtri(np.arange(2 * window) / (2 * window)).astype(np.float32)
    return quantiles[_doubled_ranks(np.ascontiguousarray(features.T, np.float32), window)]


@compiled
def _doubled_ranks(tracks: np.ndarray, window: int) -> np.ndarray:
    """Twice (rank - 1/2) of each value in `tracks` (dim, frames), as (frames, dim)."""
    dim, count = tracks.shape
    ranks = np.empty((count, dim), np.int32)
    for d in range(dim):
        for t in range(count):
            first = min(max(t - window // 2, 0), count - window)
            others, value = tracks[d, first : first + window], tracks[d, t]
            rank = np.float32(0)  # Counting in the width of the data keeps the vector lanes full.
            for i in range(window):
                rank += np.float32(others[i] < value) + np.float32(others[i] <= value)
            ranks[t, d] = rank
    return ranks
