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


def detect_vq(frames: Frames) -> np.ndarray:
    """True (frames,) where the cepstra are nearer a codebook of the loudest frames than one of the quietest."""
    power = frame_power(enhance(frames), frames.length, frames.shift)
    cepstra = mfcc(frames, CEPSTRA)
    live = np.flatnonzero(frames.live)
    ranked = live[np.argsort(power[live], kind="stable")]
    count = max(1, round(TRAINING_SHARE * len(ranked)))
    to_pause, to_speech = (
        _nearest(cepstra, train_codebook(cepstra[np.sort(chosen)]))[1] for chosen in (ranked[:count], ranked[-count:])
    )
    return frames.live & (to_speech <= to_pause) & (power >= frames.loud * 10 ** (-FLOOR_DB / 10))


def train_codebook(points: np.ndarray) -> np.ndarray:
    """K-means centres of (count, dim), started from evenly spaced points so that no seed is needed."""
    size = min(CODEBOOK_SIZE, len(points))
    codebook = points[np.arange(size) * len(points) // size]
    previous = np.inf
    for _ in range(ROUNDS):
        cells, distances = _nearest(points, codebook)
        error = float(distances.sum())
        if previous - error <= 1e-5 * error:
            break
        previous = error
        members = (cells == np.arange(len(codebook))[:, None]).astype(np.float32)
        members = members[members.any(axis=1)]
        codebook = members @ points / members.sum(axis=1, keepdims=True)
    return codebook


@compiled
def _nearest(points: np.ndarray, codebook: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre and the squared distance to it."""
    cells, distances = np.zeros(len(points), np.int64), np.zeros(len(points), np.float32)
    for t in range(len(points)):
        for cell in range(len(codebook)):
            distance = np.float32(0)
            for d in range(points.shape[1]):
                gap = points[t, d] - codebook[cell, d]
                distance += gap * gap
            if cell == 0 or distance < distances[t]:
                cells[t], distances[t] = cell, distance
    return cells, distances
