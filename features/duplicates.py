"""Telling that two signals are one recording, whatever their format, level or trimming."""

import numpy as np

from .framing import Frames

MIN_CORRELATION = 0.9
MIN_OVERLAP = 0.8
MIN_FRAMES = 40


def contour(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """How the loudness rises and falls, every 5 ms. Codecs keep it, and nobody repeats it when speaking again."""
    frames = Frames(samples, sample_rate, 20, 5)
    level = np.log(frames.power + 1e-3 * frames.loud)
    return level[4:] - level[:-4]


def same_recording(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two results of `contour` agree, at some shift, over nearly all of the shorter."""
    short, long = sorted((first.astype(float), second.astype(float)), key=len)
    if len(short) < MIN_FRAMES:
        return False
    long = np.pad(long, int((1 - MIN_OVERLAP) * len(short)))
    size, shifts = 1 << len(long).bit_length(), len(long) - len(short) + 1
    products = np.fft.irfft(np.fft.rfft(long, size) * np.fft.rfft(short, size).conj())[:shifts]
    energy = np.append(0, np.cumsum(long**2))
    scale = np.sqrt(np.maximum(energy[len(short) :] - energy[:shifts], 1e-9) * max(short @ short, 1e-9))
    return bool((products / scale).max() > MIN_CORRELATION)
