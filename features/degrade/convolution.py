"""Designing FIR filters and applying them by FFT.

`scipy.signal` does the same, but importing it would add half to the time of `ivkit add-noise`.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from ..framing import fft_size

BLOCK_SAMPLES = 2**18


def design_fir(gains: np.ndarray) -> np.ndarray:
    """Linear-phase taps (2 * n - 1,) for amplitude gains (n,) evenly spaced from 0 Hz to half the sample rate."""
    half = len(gains) - 1
    return (np.fft.irfft(gains)[np.arange(-half, half + 1)] * np.hanning(2 * half + 1)).astype(np.float32)


def convolve(samples: np.ndarray, taps: np.ndarray, delay: int | None = None) -> np.ndarray:
    """Float32 samples (n,) filtered by overlap-save, less `delay` samples (by default a linear-phase filter's)."""
    overlap = len(taps) - 1
    delay = overlap // 2 if delay is None else delay
    size = fft_size(max(3 * overlap, 1024))
    step = size - overlap
    result = np.empty((-(-len(samples) // step), step), np.float32)
    padded = np.zeros(result.size + overlap + delay, np.float32)
    padded[overlap : overlap + len(samples)] = samples
    pieces = sliding_window_view(padded[delay:], size)[::step]
    response = np.asarray(fft.rfft(taps.astype(np.float32), size))
    rows = max(1, BLOCK_SAMPLES // size)
    for first in range(0, len(result), rows):
        spectra = np.asarray(fft.rfft(pieces[first : first + rows]))
        spectra *= response
        result[first : first + rows] = np.asarray(fft.irfft(spectra))[:, overlap:]
    return result.ravel()[: len(samples)]
