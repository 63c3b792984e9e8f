"""Noise suppression by over-subtraction, which the VQ detector uses to rank frames by energy."""

import math

import numpy as np
from scipy import fft

from ..compiled import compiled
from .framing import SILENT_RATIO, Frames, spectra

HOP_S = 0.016
PRIOR_SNR = 10**1.5


def enhance(frames: Frames) -> np.ndarray:
    """The samples of `frames` with steady noise attenuated. Meant for measuring, not for listening."""
    hop = round(HOP_S * frames.sample_rate)
    # Periodic Hamming windows that overlap by half sum to 1.08.
    window = np.sqrt(np.hamming(2 * hop + 1)[:-1] / 1.08).astype(np.float32)
    padded = np.pad(frames.samples, (hop, hop + -len(frames.samples) % hop), mode="reflect")
    result = np.zeros_like(padded).reshape(-1, hop)
    floor = SILENT_RATIO * frames.loud * hop
    first, noise, presence = 0, np.empty(0), np.empty(0)
    for block in spectra(padded, window, hop):
        if first == 0:
            noise = np.array(0.5 * np.mean(np.abs(block[:5]) ** 2, axis=0) + floor, np.float64)
            presence = np.full(len(noise), 0.5)
        _subtract_noise(block, noise, presence, floor)
        pieces = np.asarray(fft.irfft(block))[:, : 2 * hop] * window
        result[first : first + len(block)] += pieces[:, :hop]
        result[first + 1 : first + 1 + len(block)] += pieces[:, hop:]
        first += len(block)
    return result.ravel()[hop : hop + len(frames.samples)]


@compiled
def _subtract_noise(block: np.ndarray, noise: np.ndarray, presence: np.ndarray, floor: float) -> None:
    """Attenuate spectra (frames, bins) in place, while Gerkmann and Hendriks's tracker updates `noise` (bins,)."""
    bins = len(noise)
    power = np.empty(bins)
    for t in range(len(block)):
        total = total_noise = 0.0
        for k in range(bins):
            power[k] = block[t, k].real ** 2 + block[t, k].imag ** 2 + floor
            total += power[k]
        if total < 2 * floor * bins:
            continue  # Digital silence says nothing about the noise.
        for k in range(bins):
            exponent = min(power[k] / noise[k], 30.0) * PRIOR_SNR / (1 + PRIOR_SNR)
            speech = 1 / (1 + (1 + PRIOR_SNR) * math.exp(-exponent))
            presence[k] = 0.9 * presence[k] + 0.1 * speech
            if presence[k] > 0.99:
                speech = min(speech, 0.99)  # Or an estimate that is too low would never rise.
            noise[k] += 0.2 * (1 - speech) * (power[k] - noise[k])
            total_noise += noise[k]
        snr_db = min(max(10 * math.log10(total / total_noise), -5.0), 20.0)
        excess = 1 + 9 * (20 - snr_db) / 25
        for k in range(bins):
            ratio = noise[k] / power[k]
            block[t, k] *= np.float32(max(1 - excess * ratio, min(1.0, 0.01 * ratio)))
