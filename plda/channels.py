"""Channel labels. Channel `3 * type + noise` is of type 0 (telephone) or 1 (microphone); noise is clean, 15 or 6 dB."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .validation import as_indices, as_vectors

NOISE_LEVELS = 3
MAX_CHANNELS = 64


def channel_weights(labels: ArrayLike, count: int, channels: int | None = None) -> np.ndarray:
    """(count, channels) weights that sum to 1 in each row, from (count,) integer labels or from such weights.

    Without `channels`, there are as many as the labels imply.
    """
    if np.ndim(labels) == 1:
        hard = as_indices(labels, "channel labels", MAX_CHANNELS)
        weights = np.eye(hard.max(initial=0) + 1)[hard]
    else:
        weights = as_vectors(labels, "channel weights")
    if len(weights) != count:
        raise InputError(f"there are {len(weights)} channel labels for {count} vectors. Give one for each.")
    totals = weights.sum(axis=1, keepdims=True)
    if weights.shape[1] > MAX_CHANNELS or (weights < 0).any() or not np.allclose(totals, 1, atol=1e-3):
        raise InputError(f"each vector's channel weights must be up to {MAX_CHANNELS} probabilities that sum to 1.")
    weights = weights / totals
    if channels is None:
        return weights
    if weights[:, channels:].any():
        raise InputError(
            f"a vector is labelled as channel {np.flatnonzero(weights.any(axis=0))[-1]}, but the back end was trained "
            f"on channels 0 to {channels - 1}. Train it with every channel."
        )
    return np.pad(weights[:, :channels], ((0, 0), (0, max(0, channels - weights.shape[1]))))


def channel_types(weights: np.ndarray) -> np.ndarray:
    """The (count,) most probable type under (count, channels) weights."""
    return np.add.reduceat(weights, np.arange(0, weights.shape[1], NOISE_LEVELS), axis=1).argmax(axis=1)


def gaussian_posteriors(
    vectors: np.ndarray, means: np.ndarray, covariances: np.ndarray, priors: np.ndarray
) -> np.ndarray:
    """(count, channels) log posteriors under a Gaussian per channel, from (count, channels) priors that may hold 0."""
    joint = np.full(priors.shape, -np.inf)
    for channel, (mean, root) in enumerate(zip(means, np.linalg.cholesky(covariances), strict=True)):
        rows = np.flatnonzero(priors[:, channel])
        white = (vectors[rows] - mean) @ np.linalg.inv(root).T
        joint[rows, channel] = np.log(priors[rows, channel]) - np.vecdot(white, white) / 2 - np.log(np.diag(root)).sum()
    return joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
