"""Simulated changes of speed, channel, band, room and overload, for training copies."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...errors import InputError
from ..audio import resample
from ..framing import fft_size
from ..samples import as_samples
from .convolution import apply_fir, design_fir

KNOT_SPACING_HZ = 500
ROOM_VOLUME_M3 = 60.0
DISTANCES_M = (0.3, 1.5)


def change_speed(samples: np.ndarray, factor: float) -> np.ndarray:
    """Samples played `factor` times as fast, so that pitch and formants rise with the tempo."""
    if not 0.25 <= factor <= 4:
        raise InputError(f"the speed factor is {factor}. Give one between 0.25 and 4, such as 0.9 or 1.1.")
    return resample(samples, factor, 1)


def random_channel(samples: np.ndarray, sample_rate: int, seed: int, spread_db: float = 5.0) -> np.ndarray:
    """Samples through a smooth filter whose gains, one per 500 Hz, have standard deviation `spread_db`."""
    if not 0 <= spread_db <= 40:
        raise InputError(f"the channel's spread is {spread_db} dB. Give one between 0 and 40.")
    samples = as_samples(samples)
    knots_db = np.random.default_rng(seed).normal(0, spread_db, sample_rate // (2 * KNOT_SPACING_HZ) + 1)
    positions = np.linspace(0, len(knots_db) - 1, fft_size(sample_rate // 128) + 1)
    gain_db = np.interp(positions, np.arange(len(knots_db)), knots_db)
    return _match_peak(apply_fir(samples, design_fir(10 ** (gain_db / 20))), samples)


def limit_band(samples: np.ndarray, sample_rate: int, low_hz: float, high_hz: float, order: int = 8) -> np.ndarray:
    """Samples (n,) with the band from `low_hz` to `high_hz` kept, and no delay.

    The gain is a Butterworth filter's: 3 dB down at each edge, then falling by 6 * `order` dB per octave.
    A `low_hz` of 0, or a `high_hz` of half the sample rate or more, leaves that side open.
    """
    if not (0 <= low_hz < min(high_hz, sample_rate / 2) and 1 <= order <= 32):
        raise InputError(
            f"cannot keep the band from {low_hz:g} to {high_hz:g} Hz at {sample_rate} Hz with order {order}. "
            "Give rising edges that start below half the sample rate, and an order from 1 to 32."
        )
    hertz = np.linspace(0, sample_rate / 2, fft_size(sample_rate // 32) + 1).clip(1)
    below = (low_hz / hertz) ** (2 * order)
    above = (hertz / high_hz) ** (2 * order) if high_hz < sample_rate / 2 else 0
    return apply_fir(as_samples(samples), design_fir(((1 + below) * (1 + above)) ** -0.5))


def clip_peaks(samples: np.ndarray, depth_db: float) -> np.ndarray:
    """Samples (n,) cut off at `depth_db` below their peak, as by an overloaded amplifier."""
    if not 0 <= depth_db <= 60:
        raise InputError(f"the clipping depth is {depth_db} dB. Give one between 0 and 60.")
    samples = as_samples(samples)
    limit = np.abs(samples).max() * np.float32(10 ** (-depth_db / 20))
    return samples.clip(-limit, limit)


def reverberate(samples: np.ndarray, sample_rate: int, seed: int, rt60_s: float) -> np.ndarray:
    """Samples in a simulated room: the direct sound, then noise that decays by 60 dB in `rt60_s` seconds."""
    if not 0.01 <= rt60_s <= 10:
        raise InputError(f"the reverberation time is {rt60_s} s. Give one between 0.01 and 10.")
    samples = as_samples(samples)
    rng = np.random.default_rng(seed)
    # By Sabine's formula, direct and reverberant sound are equally strong at this distance.
    critical_m = 0.057 * np.sqrt(ROOM_VOLUME_M3 / rt60_s)
    distance_m = rng.uniform(*DISTANCES_M)
    length = round(rt60_s * sample_rate)
    response = rng.standard_normal(length) * np.geomspace(1, 1e-3, length)
    response *= distance_m / critical_m / np.linalg.norm(response[1:])
    response[0] = 1
    return _match_peak(apply_fir(samples, response, delay=0), samples)


def add_echo(samples: np.ndarray, sample_rate: int, delay_ms: float, gain: float) -> np.ndarray:
    """Samples (n,) with one reflection, as from a table or a line. A short delay puts notches in the spectrum."""
    samples, delay = as_samples(samples), max(1, round(delay_ms * sample_rate / 1000))
    echoed = samples.copy()
    echoed[delay:] += np.float32(gain) * samples[:-delay]
    return _match_peak(echoed, samples)


def change_dynamics(samples: np.ndarray, sample_rate: int, ratio: float) -> np.ndarray:
    """Samples (n,) whose differences of loudness, in dB, are `ratio` times as large.

    Below 1 it acts as an automatic gain control, and above 1 as a noise gate.
    """
    samples, step = as_samples(samples), sample_rate // 50
    starts = np.arange(0, len(samples), step)
    power = np.add.reduceat(np.square(samples, dtype=np.float64), starts)
    gains = np.clip(power / (power.mean() + 1e-30), 1e-4, None) ** ((ratio - 1) / 2)
    gains = np.interp(np.arange(len(samples)), starts + step / 2, np.maximum(gains, 3e-3))
    return _match_peak(samples * gains.astype(np.float32), samples)


def overdrive(samples: np.ndarray, drive_db: float) -> np.ndarray:
    """Samples (n,) through an amplifier that saturates softly, and that their mean power exceeds by `drive_db`."""
    samples = as_samples(samples)
    return _match_peak(np.tanh(samples * np.float32(10 ** (drive_db / 20) / (samples.std() + 1e-30))), samples)


def smear_phase(samples: np.ndarray, sample_rate: int, seed: int, frame_ms: float) -> np.ndarray:
    """Samples (n,) that keep the spectrum of each frame, but not its phases: a hoarse voice, as from a poor vocoder.

    Frames shorter than two periods of the voice lose its pitch altogether.
    """
    samples, half = as_samples(samples), max(2, round(frame_ms * sample_rate / 2000))
    padded, window = np.pad(samples, (half, 2 * half)), np.sin(np.pi * (np.arange(2 * half) + 0.5) / (2 * half))
    sizes = np.abs(np.fft.rfft(sliding_window_view(padded, 2 * half)[::half] * window))
    frames = np.fft.irfft(sizes * np.exp(2j * np.pi * np.random.default_rng(seed).random(sizes.shape))) * window
    return _match_peak((frames[1:, :half] + frames[:-1, half:]).ravel()[: len(samples)].astype(np.float32), samples)


def hold_samples(samples: np.ndarray, sample_rate: int, lower_rate: int) -> np.ndarray:
    """Samples (n,) taken at a lower rate and held, with no filter: the aliasing of a careless conversion."""
    samples, ratio = as_samples(samples), min(1, lower_rate / sample_rate)
    return samples[(np.floor(np.arange(len(samples)) * ratio) / ratio).astype(int)]


def select_sounds(samples: np.ndarray, sample_rate: int, seed: int, share: float) -> np.ndarray:
    """The `share` of the quarter seconds of samples (n,) whose spectra lean most in a direction that `seed` draws.

    It simulates a narrow choice of words, such as digits: recordings with one seed keep the same kinds of sound.
    """
    samples, length = as_samples(samples), sample_rate // 4
    if len(samples) < 2 * length:
        return samples
    pieces = samples[: len(samples) // length * length].reshape(-1, length)
    power = np.abs(np.fft.rfft(pieces)) ** 2
    edges = (np.geomspace(0.05, 1, 9)[:-1] * power.shape[1]).astype(int)
    bands = np.log(np.add.reduceat(power, edges, axis=1) + 1e-6 * power.mean() + 1e-30)
    direction = np.random.default_rng(seed).normal(size=len(edges))
    leaning = bands @ (direction - direction.mean() + 0.05)  # A little towards loud pieces, so that speech is kept.
    kept = pieces[np.sort(np.argsort(-leaning, kind="stable")[: max(2, round(share * len(pieces)))])]
    fade = np.minimum(1, np.minimum(np.arange(length), np.arange(length)[::-1]) / (0.005 * sample_rate))
    return (kept * fade.astype(np.float32)).ravel()


def _match_peak(changed: np.ndarray, original: np.ndarray) -> np.ndarray:
    changed *= np.abs(original).max() / np.abs(changed).max(initial=1e-30)
    return changed
