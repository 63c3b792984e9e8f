"""The self-adaptive vector-quantisation speech detector (Kinnunen and Rajan, 2013)."""

import numpy as np

from ..compiled import compiled
from .enhancement import enhance
from .framing import Frames, frame_power
from .mfcc import mfcc

TRAINING_SHARE = 0.1
CODEBOOK_SIZE = 16
CEPSTRA = 12
ROUNDS = 20
FLOOR_DB = 55.0  # Below the loudest 100 ms. The authors' floor is absolute, which would depend on the level.


def detect_vq(frames: Frames, bank: np.ndarray) -> np.ndarray:
    """True (frames,) where the cepstra are nearer a codebook of the loudest frames than one of the quietest.

    `bank` (bins, bands) is the mel filter bank of those cepstra.
    """
    power = frame_power(enhance(frames), frames.length, frames.shift)
    cepstra = mfcc(frames, bank, CEPSTRA)
    ranked = np.argsort(power, kind="stable")
    return _label(cepstra, power, frames.live, ranked[frames.live[ranked]], frames.loud * 10 ** (-FLOOR_DB / 10))


@compiled
def _label(cepstra: np.ndarray, power: np.ndarray, live: np.ndarray, ranked: np.ndarray, floor: float) -> np.ndarray:
    """`ranked` lists the live frames from the quietest to the loudest."""
    count = max(1, round(TRAINING_SHARE * len(ranked)))
    pause, loud = _train_codebook(cepstra, ranked[:count]), _train_codebook(cepstra, ranked[len(ranked) - count :])
    to_pause, to_speech, speech = _nearest(cepstra, pause)[1], _nearest(cepstra, loud)[1], np.empty_like(live)
    for t in range(len(live)):
        speech[t] = live[t] and to_speech[t] <= to_pause[t] and power[t] >= floor
    return speech


@compiled
def _train_codebook(cepstra: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """K-means centres of the chosen frames, started from some that are evenly spaced so that no seed is needed."""
    wanted, points, count = np.zeros(len(cepstra), np.bool_), np.empty((len(chosen), CEPSTRA), np.float32), 0
    for t in chosen:
        wanted[t] = True
    for t in range(len(cepstra)):
        if wanted[t]:
            for d in range(CEPSTRA):
                points[count, d] = cepstra[t, d]
            count += 1
    size = min(CODEBOOK_SIZE, count)
    codebook, previous = np.empty((size, CEPSTRA), np.float32), 1e30
    for cell in range(size):
        for d in range(CEPSTRA):
            codebook[cell, d] = points[cell * count // size, d]
    for _ in range(ROUNDS):
        cells, distances = _nearest(points, codebook[:size])
        sums, error = np.zeros((size, CEPSTRA + 1)), 0.0  # The last column counts the members.
        for t in range(count):
            error += distances[t]
            sums[cells[t], CEPSTRA] += 1
            for d in range(CEPSTRA):
                sums[cells[t], d] += points[t, d]
        if previous - error <= 1e-5 * error:
            break
        previous, size = error, 0
        for cell in range(len(sums)):
            if sums[cell, CEPSTRA]:
                for d in range(CEPSTRA):
                    codebook[size, d] = sums[cell, d] / sums[cell, CEPSTRA]
                size += 1
    return codebook[:size]


@compiled
def _nearest(points: np.ndarray, codebook: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre and the squared distance to it."""
    count = len(points)
    tracks = np.empty((CEPSTRA, count), np.float32)  # Transposed, so that the loop over points vectorises.
    cells, distances = np.zeros(count, np.int32), np.empty(count, np.float32)
    for t in range(count):
        distances[t] = 3e38
        for d in range(CEPSTRA):
            tracks[d, t] = points[t, d]
    for cell in range(len(codebook)):
        for t in range(count):
            distance = np.float32(0)
            for d in range(CEPSTRA):
                gap = tracks[d, t] - codebook[cell, d]
                distance += gap * gap
            cells[t] = cell if distance < distances[t] else cells[t]
            distances[t] = min(distance, distances[t])
    return cells, distances
