"""Telling that two signals are one recording, whatever their format, level, band or trimming."""

from collections.abc import Callable, Sequence

import numpy as np

from ..compiled import compiled
from .framing import Frames, fft_size

FRAME_MS, SHIFT_MS, LAG = 64.0, 16.0, 4
BITS = 16
LOW_HZ, HIGH_HZ = 300, 1950  # Every telephone line, and every sample rate that ivkit takes, leaves this band.
PHRASE_FRAMES = 125

PIECE_FRAMES, PIECES = 125, 5
MIN_AGREEMENT = 0.5
"""The bits that agree less those that do not, as a share of all. Other speech gives about 0, and a GSM copy 0.65."""

CHANCE = 2.8
"""Two people who say one short word can agree by up to this over the root of the number of frames."""

MUCH_LONGER = 1.25


def contour(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """A recording's signature: 16 bits for each 16 ms, as uint16 (frames,). It holds too little to be listened to.

    Each bit says which of two neighbouring bands has just gained more (after Haitsma and Kalker, 2002). Codecs keep
    that, and no speaker repeats it. The quieter frames are 0 and do not count, as two recordings may share their noise.
    (frames, dim) features may stand for the samples, and their columns then stand for the bands.
    """
    if samples.ndim == 2:
        levels, loud = samples[:, np.arange(BITS) % samples.shape[1]], True
    else:
        frames = Frames(np.pad(samples, (0, max(0, sample_rate // 8 - len(samples)))), sample_rate, FRAME_MS, SHIFT_MS)
        edges = np.round(np.geomspace(LOW_HZ, HIGH_HZ, BITS + 2) * fft_size(frames.length) / sample_rate).astype(int)
        power = np.concatenate([np.add.reduceat(block, edges, axis=1)[:, :-1] for block in frames.power_spectra()])
        usual = _phrase_means(power) + 1e-30
        levels = np.diff(np.log(power + 0.02 * usual), axis=1)
        loudness = (power / usual).mean(axis=1)
        loud = np.maximum(loudness[LAG:], loudness[:-LAG]) > 0.8
    words = (levels[LAG:] > levels[:-LAG]) @ (1 << np.arange(BITS))
    return np.where(loud, words, 0).astype(np.uint16)


def same_recording(first: np.ndarray, second: np.ndarray, *, partly: bool = False) -> bool:
    """Whether the longer of two results of `contour` holds most two-second pieces of the shorter.

    The pieces also find two copies that have lost different parts of their pauses. With `partly`, it is enough that
    one goes on where the other ends, and that they share a piece there.
    """
    short, long = sorted((first, second), key=len)
    return _holds(long, short, partly)


def keep_longest(lengths: Sequence[int], are_copies: Callable[[int, int], bool]) -> list[int]:
    """The places of one copy of each recording: the first, unless a later one is much longer."""
    kept: list[int] = []
    for place, length in enumerate(lengths):
        copies = [at for at in kept if are_copies(at, place)]
        if all(length > MUCH_LONGER * lengths[at] for at in copies):
            kept = [*(at for at in kept if at not in copies), place]
    return kept


def _phrase_means(power: np.ndarray) -> np.ndarray:
    """The mean of (frames, bands) over the two seconds around each frame, which trimming elsewhere does not change."""
    sums = np.vstack([np.zeros(power.shape[1]), np.cumsum(power, axis=0, dtype=np.float64)])
    first = np.clip(np.arange(len(power)) - PHRASE_FRAMES // 2, 0, max(0, len(power) - PHRASE_FRAMES))
    stop = np.minimum(first + PHRASE_FRAMES, len(power))
    return np.maximum(sums[stop] - sums[first], 0) / (stop - first)[:, None]


@compiled
def _holds(long: np.ndarray, short: np.ndarray, partly: bool) -> bool:
    length = len(short) if len(short) < 1.5 * PIECE_FRAMES else PIECE_FRAMES
    if length == len(short):
        return _has_piece(long, short)
    head, tail = _has_piece(long, short[:length]), _has_piece(long, short[-length:])
    # Each must hold one end of the other. Two calls that open or close with the same announcements do not.
    if partly and head != tail and _has_speech(short, long[-length:] if head else long[:length]):
        return True
    found = int(head) + int(tail)
    for number in range(1, PIECES - 1):
        start = number * (len(short) - length) // (PIECES - 1)
        found += _has_piece(long, short[start : start + length])
        if found > PIECES // 2 or number + 2 - found > PIECES // 2:
            break
    return found > PIECES // 2


@compiled
def _has_speech(whole: np.ndarray, piece: np.ndarray) -> bool:
    """Whether `whole` has the piece, and the piece does not repeat itself, as a hum or a tone does."""
    third = len(piece) // 3
    return _has_piece(whole, piece) and not _has_piece(piece[:-third], piece[-third:])


@compiled
def _has_piece(whole: np.ndarray, piece: np.ndarray) -> bool:
    """Whether the piece agrees with `whole` at some shift."""
    margin = len(piece) // 5  # It may hang over either end by this much.
    long = np.zeros(len(whole) + 2 * margin, np.uint16)
    long[margin : margin + len(whole)] = whole
    agreements, counted = np.zeros(len(long) - len(piece) + 1, np.int16), 0
    for t in range(len(piece)):
        word, others = piece[t], long[t:]
        if word:
            counted += 1
            for shift in range(len(agreements)):
                gain = np.int16(BITS - 2 * _ones(np.uint16(word ^ others[shift])))
                agreements[shift] += gain if others[shift] else np.int16(0)
    least = min(0.9, max(MIN_AGREEMENT, CHANCE / np.sqrt(max(counted, 1))))
    return counted > 0 and bool(agreements.max() >= least * BITS * counted)


@compiled
def _ones(word: np.uint16) -> np.uint16:
    """The number of set bits, in a form that the processor works out for many words at once."""
    word = np.uint16(word - ((word >> 1) & 0x5555))
    word = np.uint16((word & 0x3333) + ((word >> 2) & 0x3333))
    word = np.uint16((word + (word >> 4)) & 0x0F0F)
    return np.uint16((word + (word >> 8)) & 0x1F)
