"""Mel-frequency cepstral coefficients."""

from functools import cache

import numpy as np
from scipy import fft

from ..compiled import compiled
from ..compiled.vectors import COLUMNS, ROWS, multiply_tile, padded
from .framing import Frames, hamming, spectra

FLOOR_RATIO = 1e-8  # Relative to the recording's level, so that the floor does not make features depend on it.


@cache
def _cosines(bands: int, cepstra: int) -> np.ndarray:
    """The orthonormal DCT-II (bands, cepstra)."""
    return np.asarray(fft.dct(np.eye(bands), norm="ortho"))[:, :cepstra].astype(np.float32)


def mfcc(frames: Frames, bank: np.ndarray, cepstra: int, preemphasis: float = 0.0) -> np.ndarray:
    """Float32 (frames, cepstra), c0 first, from the natural logarithm of the powers in a mel `bank` (bins, bands)."""
    blocks = [
        _band_powers(block, bank, np.float32(FLOOR_RATIO * frames.loud))
        for block in spectra(frames.samples, hamming(frames.length), frames.shift, preemphasis)
    ]
    powers = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    return np.log(powers, out=powers) @ _cosines(bank.shape[1], cepstra)


@compiled
def _band_powers(block: np.ndarray, bank: np.ndarray, floor: np.float32) -> np.ndarray:
    """`abs(block) ** 2 @ bank + floor`, a few frames at a time so that their power spectra stay in the cache."""
    (count, bins), bands = block.shape, bank.shape[1]
    weights = np.zeros((bins, padded(bands, COLUMNS)), np.float32)
    for k in range(bins):
        for band in range(bands):
            weights[k, band] = bank[k, band]
    power, sums = np.zeros((ROWS, bins), np.float32), np.zeros((ROWS, weights.shape[1]), np.float32)
    result = np.empty((count, bands), np.float32)
    for first in range(np.uint64(0), np.uint64(count), np.uint64(ROWS)):
        rows = range(min(np.uint64(ROWS), np.uint64(count) - first))
        for row in rows:
            for k in range(bins):
                value = block[first + row, k]
                power[row, k] = value.real * value.real + value.imag * value.imag
        for column in range(0, bands, COLUMNS):
            multiply_tile(sums, power, weights, 0, column, 0, bins, 1, 0)
        for row in rows:
            for band in range(bands):
                result[first + row, band] = sums[row, band] + floor
    return result
