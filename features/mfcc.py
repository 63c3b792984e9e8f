"""Mel-frequency cepstral coefficients."""

from functools import cache

import numpy as np

from ..errors import InputError
from .framing import Frames, fft_size

# Resamplers and telephone filters differ most just below half the sample rate, so the bands stop short of it.
TOP_SHARE = 0.925
FLOOR_RATIO = 1e-8  # Relative to the recording's level, so that the floor does not make features depend on it.


@cache
def mel_bank(sample_rate: int, length: int, bands: int, low_hz: float, high_hz: float | None) -> np.ndarray:
    """Triangles (bins, bands) of height 1, evenly spaced on the HTK mel scale, for frames of `length` samples."""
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
    matrix = np.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(cepstra)))
    matrix[:, 0] /= np.sqrt(2)
    return matrix.astype(np.float32)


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
    powers = np.concatenate([block @ bank for block in frames.power_spectra(preemphasis)])
    powers += FLOOR_RATIO * frames.loud
    return np.log(powers, out=powers) @ _cosines(bands, cepstra)
