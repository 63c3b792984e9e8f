"""Mel filter banks: triangles of height 1, evenly spaced on the HTK mel scale, as float32 weights (bins, bands)."""

from functools import cache

import numpy as np


@cache
def librosa_bank(sample_rate: int, fft_size: int, bands: int, low_hz: float, high_hz: float) -> np.ndarray:
    """Triangles whose sides are straight in hertz, for cepstra. Models store these, as librosa is slow to load."""
    from librosa.filters import mel

    bank = mel(sr=sample_rate, n_fft=fft_size, n_mels=bands, fmin=low_hz, fmax=high_hz, htk=True, norm=None)
    return np.ascontiguousarray(bank.T)


@cache
def kaldi_bank(sample_rate: int, fft_size: int, bands: int, low_hz: float, high_hz: float) -> np.ndarray:
    """Triangles whose sides are straight on the mel scale, which networks were trained with and librosa lacks."""
    bins, corners = _positions(sample_rate, fft_size, bands, low_hz, high_hz)
    triangles = [np.interp(bins, corners[band : band + 3], (0, 1, 0)) for band in range(bands)]
    return np.stack(triangles, axis=1).astype(np.float32)


def has_empty_band(sample_rate: int, fft_size: int, bands: int, low_hz: float, high_hz: float) -> bool:
    """Whether a triangle, of either kind, is so narrow that it falls between two bins."""
    bins, corners = _positions(sample_rate, fft_size, bands, low_hz, high_hz)
    inside = (corners[:-2, None] < bins) & (bins < corners[2:, None])
    return not inside.any(axis=1).all()


def _positions(
    sample_rate: int, fft_size: int, bands: int, low_hz: float, high_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """Where the bins (bins,) and the triangles' corners (bands + 2,) lie on the mel scale, up to a factor."""
    bins = np.log1p(np.fft.rfftfreq(fft_size, 1 / sample_rate) / 700)
    return bins, np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), bands + 2)
