"""Noise for those who have no recordings of it: babble mixed from speech, and synthetic ventilation and tones."""

from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ..samples import as_sound
from .convolution import apply_fir, design_fir

PEAK = 0.5


def mix_babble(talkers: Sequence[np.ndarray], length: int, seed: int) -> np.ndarray:
    """`length` samples of all the talkers at once, equally loud, each looped from a seeded start."""
    if not len(talkers) or length < 2:
        raise InputError(f"cannot mix {length} samples of babble from {len(talkers)} talkers. Give more of each.")
    rng = np.random.default_rng(seed)
    babble = np.zeros(length, np.float32)
    for number, talker in enumerate(talkers, 1):
        talker = as_sound(talker, f"babble talker {number}")
        babble += np.resize(np.roll((talker - talker.mean()) / talker.std(), rng.integers(len(talker))), length)
    return scale_to_peak(babble)


def synthesize_hvac(length: int, sample_rate: int, seed: int) -> np.ndarray:
    """`length` samples of synthetic ventilation: a rumble with duct resonances and the harmonics of a fan."""
    rng = np.random.default_rng(seed)
    hertz = np.linspace(0, sample_rate / 2, 1025)
    gain_db = -rng.uniform(4, 8) * np.log2(1 + hertz / rng.uniform(60, 200))
    for center in rng.uniform(150, 2500, 3):
        gain_db += rng.uniform(2, 8) * np.exp(-(((hertz - center) / (0.2 * center)) ** 2))
    noise = apply_fir(rng.standard_normal(length, np.float32), design_fir(10 ** (gain_db / 20)))
    period = round(sample_rate / rng.uniform(45, 120))
    phases = 2 * np.pi * (np.outer(np.arange(period) / period, np.arange(1, 7)) + rng.random(6))
    hum = np.sin(phases) @ (rng.uniform(0.1, 0.6, 6) / np.arange(1, 7))
    return scale_to_peak(noise + noise.std() * np.resize(hum.astype(np.float32), length))


def synthesize_tones(length: int, sample_rate: int, seed: int) -> np.ndarray:
    """`length` samples of a steady sound: one to three whistles, or the harmonics of a buzz."""
    rng = np.random.default_rng(seed)
    if rng.random() < 0.5:
        hertz = rng.uniform(150, min(3800, 0.45 * sample_rate), rng.integers(1, 4))
    else:
        hertz = np.exp(rng.uniform(np.log(45), np.log(400))) * np.arange(1, rng.integers(4, 40))
    hertz = np.round(hertz[hertz < sample_rate / 2]).astype(int)
    spectrum = np.zeros(sample_rate // 2 + 1, complex)  # Of one second, which then repeats.
    spectrum[hertz] = rng.uniform(0.1, 1, len(hertz)) * np.exp(2j * np.pi * rng.random(len(hertz))) / np.sqrt(hertz)
    return scale_to_peak(np.resize(np.fft.irfft(spectrum, sample_rate), length))


def scale_to_peak(samples: np.ndarray) -> np.ndarray:
    """Float32 samples that peak at half of full scale."""
    return (samples * (PEAK / np.abs(samples).max(initial=1e-30))).astype(np.float32)
