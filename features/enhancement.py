"""Noise suppression by over-subtraction, which the VQ detector uses to rank frames by energy."""

import math
from functools import cache

import numpy as np
from scipy import fft

from ..compiled import compiled
from .framing import SILENT_RATIO, Frames, spectra

HOP_S = 0.016
PRIOR_SNR = 10**1.5


def enhance(frames: Frames) -> np.ndarray:
    """The samples of `frames` with steady noise attenuated. Meant for measuring, not for listening."""
    hop = round(HOP_S * frames.sample_rate)
    window, padded = _window(hop), _mirrored(frames.samples, hop, hop + -len(frames.samples) % hop)
    result = np.zeros(len(padded), np.float32)
    floor, first, tracks = np.float32(SILENT_RATIO * frames.loud * hop), 0, np.empty(0, np.float32)
    for block in spectra(padded, window, hop):
        if first == 0:
            tracks = np.zeros((2, block.shape[1]), np.float32)
        _subtract_noise(block, tracks, floor, first == 0)
        _overlap_add(np.asarray(fft.irfft(block)), window, result[first * hop :])
        first += len(block)
    return result[hop : hop + len(frames.samples)]


@cache
def _window(hop: int) -> np.ndarray:
    # Periodic Hamming windows that overlap by half sum to 1.08.
    return np.sqrt(np.hamming(2 * hop + 1)[:-1] / 1.08).astype(np.float32)


def _mirrored(samples: np.ndarray, before: int, after: int) -> np.ndarray:
    if max(before, after) >= len(samples):
        return np.pad(samples, (before, after), mode="reflect")
    return np.concatenate([samples[before:0:-1], samples, samples[-2 : -2 - after : -1]])  # Five times as fast.


@compiled
def _overlap_add(pieces: np.ndarray, window: np.ndarray, result: np.ndarray) -> None:
    for t in range(len(pieces)):
        target = result[t * len(window) // 2 :]
        for i in range(len(window)):
            target[i] += pieces[t, i] * window[i]


@compiled
def _exp(x: np.float32) -> np.float32:
    """Within 1e-5 from 0 to 15, and large beyond. Unlike the C library's, it vectorises."""
    result = np.float32(1)
    for term in range(7, 0, -1):  # The series of exp(x / 32).
        result = np.float32(1) + result * x * np.float32(1 / (32 * term))
    for _ in range(5):
        result *= result
    return result


@compiled
def _subtract_noise(block: np.ndarray, tracks: np.ndarray, floor: np.float32, begin: bool) -> None:
    """Attenuate spectra (frames, bins) in place, while Gerkmann and Hendriks's tracker updates `tracks`.

    Its two rows are each bin's noise power and smoothed probability of speech. `begin` starts them from zeros.
    """
    real, bins = np.float32, block.shape[1]
    noise, presence, power = tracks[0], tracks[1], np.empty(bins, np.float32)
    parts = block.view(np.float32)
    for k in range(bins if begin else 0):
        for t in range(min(5, len(block))):
            noise[k] += (parts[t, 2 * k] ** 2 + parts[t, 2 * k + 1] ** 2) / (2 * min(5, len(block)))
        noise[k], presence[k] = noise[k] + floor, 0.5
    for t in range(len(block)):
        total = total_noise = real(0)
        for k in range(bins):
            value = block[t, k]
            power[k] = value.real * value.real + value.imag * value.imag + floor
            total += power[k]
        if total < 2 * floor * bins:
            continue  # Digital silence says nothing about the noise.
        for k in range(bins):
            odds = _exp(min(power[k] / noise[k], real(30)) * real(PRIOR_SNR / (1 + PRIOR_SNR)))
            absent = real(1 + PRIOR_SNR) / (odds + real(1 + PRIOR_SNR))
            presence[k] += real(0.1) * (real(1) - absent - presence[k])
            if presence[k] > real(0.99):
                absent = max(absent, real(0.01))  # Or an estimate that is too low would never rise.
            noise[k] += real(0.2) * absent * (power[k] - noise[k])
            total_noise += noise[k]
        snr_db = min(max(10 * math.log10(total / total_noise), -5.0), 20.0)
        excess, row = real(1 + 9 * (20 - snr_db) / 25), parts[t]
        for k in range(bins):
            ratio = noise[k] / power[k]
            gain = max(real(1) - excess * ratio, min(real(1), real(0.01) * ratio))
            row[np.uint64(2 * k)] *= gain
            row[np.uint64(2 * k + 1)] *= gain
