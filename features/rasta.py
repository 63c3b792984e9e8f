"""RASTA filtering: a band-pass along time that removes a fixed channel from cepstra."""

import numpy as np

from ..compiled import compiled


def rasta_filter(features: np.ndarray, pole: float = 0.98) -> np.ndarray:
    """Filter each track of (frames, dim). The first four frames are 0, so that a track's mean leaves no spike."""
    return _filter(np.ascontiguousarray(features, np.float32), np.float32(pole))


@compiled
def _filter(x: np.ndarray, pole: np.float32) -> np.ndarray:
    y = np.zeros(x.shape, np.float32)
    for t in range(4, len(x)):
        for d in range(x.shape[1]):
            slope = np.float32(0.2) * (x[t, d] - x[t - 4, d]) + np.float32(0.1) * (x[t - 1, d] - x[t - 3, d])
            y[t, d] = pole * y[t - 1, d] + slope
    return y
