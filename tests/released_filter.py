"""The FIR filter of releases 0.1 and 0.2, for its rounding alone.

The scores that those releases stored were computed on synthetic speech, which the tests make again. Any other
rounding changes one 16-bit sample in 2,000 by a step, and that moves a small model's scores by more than 1e-3.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft


def apply_fir(samples, taps, delay=None):
    overlap = len(taps) - 1
    delay = overlap // 2 if delay is None else delay
    size = 1 << (max(3 * overlap, 1024) - 1).bit_length()
    step = size - overlap
    padded = np.zeros(-(-len(samples) // step) * step + overlap + delay, np.float32)
    padded[overlap : overlap + len(samples)] = samples
    spectra = fft.rfft(sliding_window_view(padded[delay:], size)[::step])
    spectra *= fft.rfft(taps.astype(np.float32), size)
    return fft.irfft(spectra)[:, overlap:].ravel()[: len(samples)]
