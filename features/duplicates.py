"""Telling that two signals are one recording, whatever their format, level, band or trimming."""

from collections.abc import Callable, Sequence

import numpy as np

from .framing import Frames, fft_size

EDGES_HZ = (400, 650, 975, 1350, 1800)
"""Four bands that every telephone line, and every sample rate that ivkit takes, leaves in speech."""

MIN_CORRELATION = 0.8
MIN_OVERLAP = 0.8
MIN_FRAMES = 40
PIECE_FRAMES = 400
PIECES = 6
MUCH_LONGER = 1.25


def contour(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """(frames, 4): how each band's loudness rises and falls, every 5 ms. Codecs keep it, and no speaker repeats it.

    (frames, dim) features may stand for the samples, and their first columns then stand for the bands.
    """
    if samples.ndim == 2:
        levels = samples[:, np.arange(len(EDGES_HZ) - 1) % samples.shape[1]]
        levels = levels / (levels.std(axis=0) + 1e-30)
    else:
        frames = Frames(samples, sample_rate, 20, 5)
        edges = [round(hz * fft_size(frames.length) / sample_rate) for hz in EDGES_HZ]
        power = np.concatenate([np.add.reduceat(block, edges, axis=1)[:, :-1] for block in frames.power_spectra()])
        levels = np.log(power + 1e-2 * power.mean(axis=0) + 1e-30)
    return (levels[4:] - levels[:-4]).astype(float)


def same_recording(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the longer of two results of `contour` holds the shorter, or half of some two-second pieces of it.

    The pieces also find two copies that have lost different parts of their pauses.
    """
    short, long = sorted((first, second), key=len)
    if len(short) < MIN_FRAMES:
        return np.array_equal(short, long)
    if len(short) < 2 * PIECE_FRAMES:
        return _finder(long, len(short))(short)
    holds, found = _finder(long, PIECE_FRAMES), []
    for start in np.linspace(0, len(short) - PIECE_FRAMES, PIECES).astype(int):
        found.append(holds(short[start : start + PIECE_FRAMES]))
        if found.count(False) > PIECES // 2:
            return False
    return True


def distinct_recordings(contours: Sequence[np.ndarray]) -> list[int]:
    """The places of one copy of each recording: the first, unless a later one is much longer."""
    kept: list[int] = []
    for place, own in enumerate(contours):
        copies = [at for at in kept if same_recording(contours[at], own)]
        if all(len(own) > MUCH_LONGER * len(contours[at]) for at in copies):
            kept = [*(at for at in kept if at not in copies), place]
    return kept


def _finder(long: np.ndarray, length: int) -> Callable[[np.ndarray], bool]:
    """A test of whether a piece of `length` frames agrees with the contour `long` at some shift."""
    margin = int((1 - MIN_OVERLAP) * length)
    bands = np.pad(np.ascontiguousarray(long.T), [(0, 0), (margin, margin)])
    size, shifts = 1 << bands.shape[1].bit_length(), bands.shape[1] - length + 1
    spectrum, energy = np.fft.rfft(bands, size), np.append(0, np.cumsum(np.sum(bands**2, axis=0), dtype=float))
    scale = np.sqrt(np.maximum(energy[length:] - energy[:shifts], 1e-3))
    # Two people who say one short word can agree by chance, so less than a piece must agree more closely.
    least = 1 - (1 - MIN_CORRELATION) * min(1, length / PIECE_FRAMES)

    def holds(piece: np.ndarray) -> bool:
        products = np.fft.irfft(np.sum(spectrum * np.fft.rfft(piece.T, size).conj(), axis=0))[:shifts]
        return bool((products / scale).max() > least * np.linalg.norm(piece))

    return holds
