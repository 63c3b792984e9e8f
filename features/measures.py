"""Measures of the conditions in which a recording was made: its length, noise, channel, room and voicing."""

from functools import cache

import numpy as np

from .framing import SILENT_RATIO, Frames, fft_size

FRAME_MS = 32.0
BANDS = 16
SPEECH_RANGE_DB = 30.0
PERCENTILES = (0.05, 0.15, 0.3, 0.5, 0.7)
FLOOR_DB = -70.0
VOICE_BINS = 65  # Up to 2 kHz, where the harmonics are clear.
PITCHES_HZ = np.geomspace(70, 400, 80)

CONDITIONS = {"seconds": 1, "levels": len(PERCENTILES) + 2, "spectrum": BANDS, "noise": BANDS, "voicing": 2}
"""The name and width of each group of columns that `measure_conditions` gives."""


def measure_conditions(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The groups of `CONDITIONS`, side by side. None of them depends on the level or on digital silence.

    seconds: of sound within 30 dB of the loudest.
    levels: percentiles of the frames' power in dB below the loudest, which noise raises; how fast sounds die away,
        which a room slows; and the peak over the loud frames' power, which clipping lowers.
    spectrum, noise: the mean spectra of the louder half and the quietest sixth of the frames, in dB.
    voicing: how clear the harmonics of the louder half are, and how much their pitch moves. A vocoder changes both.
    """
    frames = Frames(samples, sample_rate, FRAME_MS, FRAME_MS)
    blocks = [(block @ _bands(frames.length), *_harmonics(block, frames)) for block in frames.power_spectra()]
    bands, clearness, pitches = (np.concatenate(parts)[frames.live] for parts in zip(*blocks, strict=True))
    level_db = 10 * np.log10(frames.power[frames.live] / frames.loud + SILENT_RATIO)
    order, count = np.argsort(level_db, kind="stable"), len(level_db)
    ranked = np.maximum(level_db[order], FLOOR_DB)
    falls = np.sort(np.diff(level_db, prepend=level_db[0]))[: 1 + count // 10]
    crest_db = 10 * np.log10(np.ptp(frames.samples) ** 2 / frames.loud)
    speech, noise = bands[order[count // 2 :]].mean(axis=0), bands[order[: 1 + count // 6]].mean(axis=0)
    spectra_db = 10 * np.log10(np.concatenate([speech, noise]) / speech.sum() + 10 ** (FLOOR_DB / 10))
    seconds = np.count_nonzero(level_db > -SPEECH_RANGE_DB) * FRAME_MS / 1000
    percentiles = ranked[(np.array(PERCENTILES) * count).astype(int)]
    voicing = _voicing(clearness[order[count // 2 :]], pitches[order[count // 2 :]])
    return np.concatenate([[seconds], percentiles, [falls.mean(), crest_db], spectra_db, voicing], dtype=np.float32)


def _harmonics(power: np.ndarray, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """The height of each frame's cepstral peak, and its place among `PITCHES_HZ`."""
    levels = np.log(power[:, :VOICE_BINS] + 1e-4 * power.max(axis=1, keepdims=True) + 1e-30)
    cepstra = (levels - levels.mean(axis=1, keepdims=True)) @ _combs(frames.sample_rate / fft_size(frames.length))
    return cepstra.max(axis=1), cepstra.argmax(axis=1)


def _voicing(clearness: np.ndarray, pitches: np.ndarray) -> np.ndarray:
    """The logarithms of the mean peak, and of the mean relative change of the clearer half's pitch from its median."""
    voiced = np.log(PITCHES_HZ[pitches[clearness >= np.median(clearness)]])
    movement = np.minimum(np.abs(voiced - np.median(voiced)), 0.3).mean()  # The limit forgives octave errors.
    return np.log([max(clearness.mean(), 0) + 0.01, movement + 0.005])


@cache
def _combs(bin_hz: float) -> np.ndarray:
    """(bins, pitches): the ripple that each pitch puts into a log spectrum, fading towards the top."""
    bins = np.arange(VOICE_BINS)[:, None]
    fade = np.cos(np.pi / 2 * bins / VOICE_BINS) ** 2
    return (fade * np.cos(2 * np.pi * bins * bin_hz / PITCHES_HZ) / (VOICE_BINS / 2)).astype(np.float32)


@cache
def _bands(length: int) -> np.ndarray:
    """(bins, bands): 1 where a bin lies in a band. Bands are narrow at both ends, where channels differ most."""
    bins = fft_size(length) // 2 + 1
    edges = (1 - np.cos(np.pi * np.arange(1, BANDS) / BANDS)) / 2
    return (np.digitize(np.arange(bins) / (bins - 1), edges)[:, None] == np.arange(BANDS)).astype(np.float32)
