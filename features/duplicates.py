"""Telling that two signals are one recording, whatever their format, level, band or trimming."""

from collections.abc import Sequence

import numpy as np

from .framing import Frames, fft_size

EDGES_HZ = (400, 650, 975, 1350, 1800)
"""Four bands that every telephone line, and every sample rate that ivkit takes, leaves in speech."""

MIN_CORRELATION = 0.8
MIN_OVERLAP = 0.8
MIN_FRAMES = 40
PIECE_FRAMES = 400
MAX_PIECES = 12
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
    return levels[4:] - levels[:-4]


def same_recording(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the longer of two results of `contour` holds the shorter: whole, or half of its two-second pieces.

    The pieces find two copies that have lost different parts of their pauses.
    """
    short, long = sorted((first.astype(float), second.astype(float)), key=len)
    if len(short) < MIN_FRAMES:
        return np.array_equal(short, long)
    count = min(MAX_PIECES, 2 * len(short) // PIECE_FRAMES - 1)
    starts = np.linspace(0, len(short) - PIECE_FRAMES, count).astype(int) if count > 2 else ()
    pieces = np.array([short[start : start + PIECE_FRAMES] for start in starts])
    return bool(_found(short[None], long)[0] or (len(pieces) and _found(pieces, long).mean() >= 0.5))


def distinct_recordings(contours: Sequence[np.ndarray]) -> list[int]:
    """The places of one copy of each recording: the first, unless a later one is much longer."""
    kept: list[int] = []
    for place, own in enumerate(contours):
        copies = [at for at in kept if same_recording(contours[at], own)]
        if all(len(own) > MUCH_LONGER * len(contours[at]) for at in copies):
            kept = [*(at for at in kept if at not in copies), place]
    return kept


def _found(pieces: np.ndarray, long: np.ndarray) -> np.ndarray:
    """Whether each of (count, frames, bands) `pieces` agrees with `long` at some shift."""
    length = pieces.shape[1]
    long = np.pad(long, [(int((1 - MIN_OVERLAP) * length),) * 2, (0, 0)])
    size, shifts = 1 << len(long).bit_length(), len(long) - length + 1
    spectrum, energy = np.fft.rfft(long.T, size), np.append(0, np.cumsum(np.sum(long**2, axis=1)))
    scale = np.sqrt(np.maximum(energy[length:] - energy[:shifts], 1e-9))

    def correlation(piece: np.ndarray) -> float:
        products = np.fft.irfft(np.sum(spectrum * np.fft.rfft(piece.T, size).conj(), axis=0))[:shifts]
        return (products / scale).max() / (np.linalg.norm(piece) + 1e-9)

    # Two people who say one short word can agree by chance, so less than a piece must agree more closely.
    least = 1 - (1 - MIN_CORRELATION) * min(1, length / PIECE_FRAMES)
    return np.array([correlation(piece) > least for piece in pieces])
