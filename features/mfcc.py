"""Mel-frequency cepstral coefficients."""

from functools import cache

import numpy as np
from scipy import fft

from ..compiled import compiled
from ..compiled.vectors import COLUMNS, ROWS, multiply_tile, padded
from ..errors import InputError
from .framing import Frames, fft_size, hamming, spectra

# Resamplers and telephone filters differ most just below half the sample rate, so the bands stop short of it.
TOP_SHARE = 0.925
FLOOR_RATIO = 1e-8  # Relative to the recording's level, so that the floor does not make features depend on it.


@cache
def mel_bank(sample_rate: int, length: int, bands: int, low_hz: float, high_hz: float | None) -> np.ndarray:
    """Triangles (bins, bands) of height 1, evenly spaced on the HTK mel scale, for frames of `length` samples.

    They equal librosa's, whose import would add over half to the time of `ivkit verify`.
    """
    high_hz = TOP_SHARE * sample_rate / 2 if high_hz is None else high_hz
    if not 0 <= low_hz < high_hz <= sample_rate / 2:
        raise InputError(
            f"features.low_hz is {low_hz:g} and features.high_hz is {high_hz:g}. "
            f"Give them in that order, between 0 and half the sample rate ({sample_rate / 2:g})."
        )
    edges = np.geomspace(700 + low_hz, 700 + high_hz, bands + 2) - 700
    hertz = np.fft.rfftfreq(fft_size(length), 1 / sample_rate)
    bank = np.stack([np.interp(hertz, edges[band : band + 3], (0, 1, 0)) for band in range(bands)], axis=1)
    if not bank.any(axis=0).all():
        raise InputError(
            f"features.bands is {bands}, but frames of {length} samples leave some of those bands without a "
            "frequency bin. Lower it or raise features.frame_ms."
        )
    return bank.astype(np.float32)


@cache
def _cosines(bands: int, cepstra: int) -> np.ndarray:
    """The orthonormal DCT-II (bands, cepstra)."""
    return np.asarray(fft.dct(np.eye(bands), norm="ortho"))[:, :cepstra].astype(np.float32)


def mfcc(
    frames: Frames,
    cepstra: int,
    *,
    bands: int = 27,
    low_hz: float = 20.0,
    high_hz: float | None = None,
    preemphasis: float = 0.0,
) -> np.ndarray:
    """Float32 (frames, cepstra), c0 first, from the natural logarithm of the mel band powers."""
    bank = mel_bank(frames.sample_rate, frames.length, bands, low_hz, high_hz)
    blocks = [
        _band_powers(block, bank, np.float32(FLOOR_RATIO * frames.loud))
        for block in spectra(frames.samples, hamming(frames.length), frames.shift, preemphasis)
    ]
    powers = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    return np.log(powers, out=powers) @ _cosines(bands, cepstra)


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
