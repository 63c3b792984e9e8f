"""Telephone filters and noise weightings."""

from functools import cache
from typing import Literal, get_args

import numpy as np

from ...compiled import compiled
from ...errors import InputError
from ..framing import fft_size
from ..samples import as_samples
from .convolution import apply_fir, design_fir

FilterName = Literal["g712", "p341", "irs", "mirs", "a", "psophometric", "flat", "flat-4khz"]
FILTERS: tuple[str, ...] = get_args(FilterName)

# FaNT's G.712 filter at 8 kHz.
G712_NUMERATOR = 0.69529625 * np.convolve([1, 1.9714084, 1], [1, -1.9930131, 1])
G712_DENOMINATOR = np.convolve([1, 1.5681495, 0.69044531], [1, -1.7970440, 0.8301293])

# Gains in dB by frequency in Hz: measured on FaNT's filters, and ITU-T O.41 for the psophometric weighting.
# fmt: off
_P341_NARROWBAND = {0: -40, 50: -6, 75: -1, 100: -0.1, 150: 0}
_RESPONSES: dict[str, dict[int, float]] = {
    "p341": {0: -50, 20: -24, 30: -13.4, 50: -2.7, 70: 0, 6800: 0, 7000: -3.3, 7200: -70},
    "irs": {
        0: -80, 50: -63.5, 100: -45.7, 150: -28.3, 200: -19.5, 250: -14.5, 300: -11.2, 400: -8.1, 500: -6.7,
        700: -5.6, 1000: -4, 1500: -0.9, 2000: 0.4, 2500: 1.5, 3000: 1.8, 3200: 1.3, 3400: -2.3, 3500: -7.5,
        3600: -13.3, 3800: -25.2, 3950: -33.4, 4400: -80,
    },
    "mirs": {
        0: -70, 50: -49.3, 100: -31.7, 150: -18.9, 200: -13.3, 250: -10.3, 300: -8.6, 400: -7, 500: -6.3,
        700: -5.5, 1000: -3.6, 1500: -0.9, 2000: -0.2, 2500: 1.3, 3000: 2.1, 3200: 1.9, 3400: 0.5, 3500: -0.3,
        3600: -3, 3800: -29.9, 3950: -93.7,
    },
    "psophometric": {
        17: -85, 50: -63, 100: -41, 200: -21, 300: -10.6, 400: -6.3, 500: -3.6, 600: -2, 700: -0.9, 800: 0,
        900: 0.6, 1000: 1, 1200: 0, 1400: -0.9, 1600: -1.7, 1800: -2.4, 2000: -3, 2500: -4.2, 3000: -5.6,
        3500: -8.5, 4000: -15, 4500: -25, 5000: -36, 6000: -43,
    },
    "flat-4khz": {3950: 0, 4050: -100},
}
# fmt: on


def apply_filter(samples: np.ndarray, sample_rate: int, name: str) -> np.ndarray:
    """Samples (n,) through one of FILTERS, with the same length. FIR filters add no delay."""
    if name not in FILTERS:
        raise InputError(f"there is no filter {name!r}. Choose from {', '.join(FILTERS)}.")
    samples = as_samples(samples)
    if name == "flat" or (name == "flat-4khz" and sample_rate <= 8000):
        return samples
    if name == "g712" and sample_rate == 8000:
        return _fourth_order(samples, G712_NUMERATOR, G712_DENOMINATOR)
    return apply_fir(samples, _taps(name, sample_rate))


@cache
def _taps(name: str, sample_rate: int) -> np.ndarray:
    hertz = np.fft.rfftfreq(fft_size(sample_rate // 8), 1 / sample_rate)  # 8 Hz apart, for the steep low edges.
    if name == "g712":
        z = np.exp(2j * np.pi * hertz / 8000)
        return design_fir(np.abs(np.polyval(G712_NUMERATOR, z) / np.polyval(G712_DENOMINATOR, z)) * (hertz < 4000))
    if name == "a":
        return design_fir(_a_weighting(hertz) / _a_weighting(np.array(1000.0)))
    table = _P341_NARROWBAND if name == "p341" and sample_rate <= 8000 else _RESPONSES[name]
    return design_fir(10 ** (np.interp(hertz, list(table), list(table.values())) / 20))


def _a_weighting(hertz: np.ndarray) -> np.ndarray:
    f2 = hertz**2
    return f2**2 / ((f2 + 20.6**2) * (f2 + 12200.0**2) * np.sqrt((f2 + 107.7**2) * (f2 + 737.9**2)))


@compiled
def _fourth_order(samples: np.ndarray, b: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Transposed direct form II, with its state in float64."""
    result = np.empty(len(samples), np.float32)
    s1 = s2 = s3 = s4 = 0.0
    for n in range(len(samples)):
        x = samples[n]
        y = b[0] * x + s1
        s1, s2, s3, s4 = (
            b[1] * x + s2 - a[1] * y,
            b[2] * x + s3 - a[2] * y,
            b[3] * x + s4 - a[3] * y,
            b[4] * x - a[4] * y,
        )
        result[n] = y
    return result
