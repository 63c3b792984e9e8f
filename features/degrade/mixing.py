"""Adding noise at a measured signal-to-noise ratio, as FaNT does or as Villalba et al. (2013, section 2) do."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np

from ...errors import InputError
from ..energy import detect_energy
from ..framing import Frames
from ..samples import as_samples, as_sound
from .filters import apply_filter
from .level import active_level

Meter = Literal["p56", "detector"]


class Mixture(NamedTuple):
    """Noisy samples, and what went into them."""

    samples: np.ndarray
    snr_db: float
    offset: int  # The first noise sample used.
    gain: float  # What the noise was multiplied by.
    speech_db: float  # Weighted levels of the two inputs, in dBov.
    noise_db: float
    overflow_db: float  # How far the whole mixture was turned down to fit full scale.


def add_noise(
    speech: np.ndarray,
    noise: np.ndarray | None,
    sample_rate: int,
    *,
    snr_db: float,
    snr_range_db: float = 0.0,
    weighting: str = "g712",
    meter: Meter = "p56",
    output_filter: str | None = None,
    noise_filter: str | None = None,
    level_db: float | None = None,
    offset: int | None = None,
    seed: int = 0,
) -> Mixture:
    """Mix speech (n,) with a stretch of noise at the same rate, at an SNR from `snr_db` to `snr_db + snr_range_db`.

    Both levels are measured on copies under the filter `weighting`: the speech by `meter`, the noise by its mean
    power. `noise_filter` acts before that measurement and `output_filter` after it. `level_db` brings the speech
    to that level in dBov. The stretch starts at sample `offset`, by default a seeded one, and wraps around.
    Without noise, only the level and the output filter apply.
    """
    for name, value, low, high in (
        ("the SNR", snr_db, -100, 200),
        ("the SNR range", snr_range_db, 0, 200),
        ("the speech level", level_db or 0, -100, 0),
    ):
        if not low <= value <= high:
            raise InputError(f"{name} is {value} dB. Give a number between {low} and {high}.")
    speech = as_sound(speech, "the speech")
    speech_db = _speech_level(_weighted(speech, sample_rate, weighting), sample_rate, meter)
    level_db = speech_db if level_db is None else level_db
    mixed = speech * np.float32(10 ** ((level_db - speech_db) / 20))
    if noise is None:
        snr_db, offset, gain, noise_db = math.inf, 0, 0.0, -math.inf
    else:
        position, share = np.random.default_rng(seed).random(2).tolist()
        snr_db += share * snr_range_db
        noise = as_samples(noise, "the noise")
        offset = int(position * max(0, len(noise) - len(speech))) if offset is None else offset
        stretch = apply_filter(_stretch(noise, offset, len(speech)), sample_rate, noise_filter or "flat")
        noise_db = 10 * math.log10(np.square(_weighted(stretch, sample_rate, weighting)).mean())
        gain = 10 ** ((level_db - snr_db - noise_db) / 20)
        mixed += np.float32(gain) * stretch
    mixed = apply_filter(mixed, sample_rate, output_filter or "flat")
    peak = max(1.0, float(mixed.max()), -float(mixed.min()))
    mixed /= peak
    return Mixture(mixed, snr_db, offset, gain, speech_db, noise_db, 20 * math.log10(peak))


def _weighted(samples: np.ndarray, sample_rate: int, weighting: str) -> np.ndarray:
    # G.712 lets a fifth of a DC offset through, which would count as speech.
    return apply_filter(samples - samples.mean(), sample_rate, weighting)


def _speech_level(weighted: np.ndarray, sample_rate: int, meter: Meter) -> float:
    if meter not in get_args(Meter):
        raise InputError(f"there is no meter {meter!r}. Choose from {', '.join(get_args(Meter))}.")
    if meter == "p56":
        return active_level(weighted, sample_rate)
    frames = Frames(weighted, sample_rate)
    return 10 * math.log10(frames.power[detect_energy(frames)].mean())


def _stretch(noise: np.ndarray, offset: int, length: int) -> np.ndarray:
    if not 0 <= offset < len(noise):
        raise InputError(f"the noise offset is {offset}, but the noise has {len(noise)} samples. Give one within it.")
    stretch = noise[offset : offset + length]
    if len(stretch) < length:
        stretch = np.resize(np.roll(noise, -offset), length)
    return as_sound(stretch, f"the noise from sample {offset}")
