"""What counts as a usable signal."""

import math

import numpy as np

from ..errors import InputError

# Full scale is 1. Outside this range, squares of samples leave the range of float32.
MIN_SWING, MAX_SWING = 1e-9, 1e10


def as_samples(samples: np.ndarray, what: str = "the audio") -> np.ndarray:
    """One channel with at least one sample, as contiguous float32."""
    samples = np.ascontiguousarray(samples, dtype=np.float32)
    if samples.ndim != 1:
        raise InputError(f"{what} has shape {samples.shape}, but must be one channel. Choose a channel.")
    if not len(samples):
        raise InputError(f"{what} has no samples. Replace it or leave it out.")
    return samples


def as_sound(samples: np.ndarray, what: str = "the audio") -> np.ndarray:
    """As `as_samples`, and also finite and not digital silence (with or without a DC offset)."""
    samples = as_samples(samples, what)
    swing = float(samples.max()) - float(samples.min())
    if not math.isfinite(swing):
        count = np.count_nonzero(~np.isfinite(samples))
        raise InputError(f"{what} has {count} NaN or infinite samples. Convert it again from its original.")
    if swing > MAX_SWING:
        raise InputError(f"{what} has samples of size {swing:.0e}, where full scale is 1. Scale it down.")
    if swing < MIN_SWING:
        raise InputError(f"{what} is digital silence. Check the channel and the segment, or leave it out.")
    return samples
