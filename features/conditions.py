"""Measures of the conditions in which a recording was made: its length, noise, channel and room."""

from functools import cache

import numpy as np

from .framing import SILENT_RATIO, Frames, fft_size

FRAME_MS = 32.0
BANDS = 16
SPEECH_RANGE_DB = 30.0
PERCENTILES = (0.05, 0.15, 0.3, 0.5, 0.7)
FLOOR_DB = -70.0

CONDITIONS = {"seconds": 1, "levels": len(PERCENTILES) + 2, "spectrum": BANDS, "noise": BANDS}
"""The name and width of each group of columns that `measure_conditions` gives."""


def measure_conditions(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The groups of `CONDITIONS`, side by side. None of them depends on the level or on digital silence.

    seconds: of sound within 30 dB of the loudest.
    levels: percentiles of the frames' power in dB below the loudest, which noise raises; how fast sounds die away,
        which a room slows; and the peak over the loud frames' power, which clipping lowers.
    spectrum, noise: the mean spectra of the louder half and the quietest sixth of the frames, in dB.
    """
    frames = Frames(samples, sample_rate, FRAME_MS, FRAME_MS)
    bands = np.concatenate([block @ _bands(frames.length) for block in frames.power_spectra()])[frames.live]
    level_db = 10 * np.log10(frames.power[frames.live] / frames.loud + SILENT_RATIO)
    order, count = np.argsort(level_db, kind="stable"), len(level_db)
    ranked = np.maximum(level_db[order], FLOOR_DB)
    falls = np.sort(np.diff(level_db, prepend=level_db[0]))[: 1 + count // 10]
    crest_db = 10 * np.log10(np.ptp(frames.samples) ** 2 / frames.loud)
    speech, noise = bands[order[count // 2 :]].mean(axis=0), bands[order[: 1 + count // 6]].mean(axis=0)
    spectra_db = 10 * np.log10(np.concatenate([speech, noise]) / speech.sum() + 10 ** (FLOOR_DB / 10))
    seconds = np.count_nonzero(level_db > -SPEECH_RANGE_DB) * FRAME_MS / 1000
    percentiles = ranked[(np.array(PERCENTILES) * count).astype(int)]
    return np.concatenate([[seconds], percentiles, [falls.mean(), crest_db], spectra_db], dtype=np.float32)


@cache
def _bands(length: int) -> np.ndarray:
    """(bins, bands): 1 where a bin lies in a band. Bands are narrow at both ends, where channels differ most."""
    bins = fft_size(length) // 2 + 1
    edges = (1 - np.cos(np.pi * np.arange(1, BANDS) / BANDS)) / 2
    return (np.digitize(np.arange(bins) / (bins - 1), edges)[:, None] == np.arange(BANDS)).astype(np.float32)
