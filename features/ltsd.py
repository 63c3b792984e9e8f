"""The long-term spectral divergence speech detector (Ramirez et al., 2004)."""

import numpy as np

from ..compiled import compiled
from .framing import SILENT_RATIO, Frames

ENVELOPE_MS = 60.0
SMOOTHING_MS = 30.0
HANGOVER_MS = 80.0
NOISE_MEMORY_MS = 200.0
NO_HANGOVER_DB = 25.0
# The threshold falls as noise rises. The paper reads the noise in absolute units; we read it below the loudest
# 100 ms, so that level does not matter.
NOISE_DEPTHS_DB = (25.0, 45.0)
THRESHOLDS_DB = (2.5, 6.0)
# Noise alone diverges too: by 5 dB if steady, and more if it fluctuates. That offset is measured, within these bounds.
OFFSETS_DB = (5.0, 10.0)
OFFSET_FRAMES = 100


def detect_ltsd(frames: Frames) -> np.ndarray:
    """True (frames,) where the spectral envelope of the surrounding frames stands out from the noise spectrum."""
    magnitudes = np.concatenate([np.sqrt(block + SILENT_RATIO * frames.loud) for block in frames.power_spectra()])
    quiet = frames.quietest(0.1)
    depth_db = 10 * np.log10(frames.loud / float(frames.power[quiet].mean()))
    reach, smoothing, hangover, memory = map(frames.count, (ENVELOPE_MS, SMOOTHING_MS, HANGOVER_MS, NOISE_MEMORY_MS))
    noise = magnitudes[quiet].mean(axis=0)
    sample = quiet[:: 1 + len(quiet) // OFFSET_FRAMES, None]
    envelopes = magnitudes.take(sample + np.arange(-reach, reach + 1), axis=0, mode="clip").max(axis=1)
    offset_db = np.clip(10 * np.log10(np.median(np.mean((envelopes / noise) ** 2, axis=1))), *OFFSETS_DB)
    threshold = 10 ** (float(offset_db + np.interp(depth_db, NOISE_DEPTHS_DB, THRESHOLDS_DB)) / 10)
    speech = np.zeros(len(magnitudes), bool)
    speech[frames.live] = _decide(magnitudes[frames.live], noise, threshold, reach, smoothing, hangover, 1 / memory)
    return speech


@compiled
def _decide(
    magnitudes: np.ndarray, noise: np.ndarray, threshold: float, reach: int, smoothing: int, hangover: int, step: float
) -> np.ndarray:
    count, bins = magnitudes.shape
    speech = np.zeros(count, np.bool_)
    envelope = np.empty(bins, np.float32)
    remaining = 0
    for t in range(count):
        envelope[:] = 0
        for row in magnitudes[max(t - reach, 0) : t + reach + 1]:
            for k in range(bins):
                envelope[k] = max(envelope[k], row[k])
        divergence = np.float32(0)
        for k in range(bins):
            ratio = envelope[k] / noise[k]
            divergence += ratio * ratio
        if divergence > threshold * bins:
            speech[t] = True
            remaining = hangover if divergence < 10 ** (NO_HANGOVER_DB / 10) * bins else 0
        elif remaining > 0:
            speech[t] = True
            remaining -= 1
        else:
            around = magnitudes[max(t - smoothing, 0) : t + smoothing + 1]
            for k in range(bins):
                noise[k] *= 1 - step
            for row in around:
                for k in range(bins):
                    noise[k] += step / len(around) * row[k]
    return speech
