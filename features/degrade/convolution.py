"""Designing FIR filters and applying them."""

import numpy as np


def design_fir(gains: np.ndarray) -> np.ndarray:
    """Linear-phase taps (2 * n - 1,) for amplitude gains (n,) evenly spaced from 0 Hz to half the sample rate."""
    half = len(gains) - 1
    return (np.fft.irfft(gains)[np.arange(-half, half + 1)] * np.hanning(2 * half + 1)).astype(np.float32)


def apply_fir(samples: np.ndarray, taps: np.ndarray, delay: int | None = None) -> np.ndarray:
    """Float32 samples (n,) through a filter, less `delay` samples (by default a linear-phase filter's)."""
    from scipy.signal import oaconvolve  # Late, as it is slow to load.

    delay = (len(taps) - 1) // 2 if delay is None else delay
    filtered = oaconvolve(np.asarray(samples, np.float32), np.asarray(taps, np.float32))
    return filtered[delay : delay + len(samples)]
