"""Refusing recordings that hold no speech. The detectors cannot: they find a louder class in anything."""

import numpy as np

from ..errors import InputError
from .energy import detect_energy
from .framing import Frames, fft_size, neighbors

MIN_SOUND_MS = 500.0
BAND_EDGES_HZ = (200, 700, 1300, 2200, 3400)
BAND_FLOOR = 1e-3  # Of the strongest band: what is weaker may be mere leakage.
SMOOTHING_REACH_MS = 30.0
SYLLABLE_REACH_MS = 400.0
MIN_RISE_DB = 6.0
MIN_RISEN_MS = 250.0
PHRASE_MS = 3000.0
MIN_RISEN_SHARE = 0.25  # Of the densest phrase, so that neither long pauses nor scattered knocks count.
TONE_WIDTH_HZ = 250.0
TONE_SHARE = 0.9


def keep_speech(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The samples (n,) to score. Raises InputError if they hold no speech. Nothing is cut out yet."""
    require_speech(samples, sample_rate)
    return samples


def require_speech(samples: np.ndarray, sample_rate: int) -> None:
    """Raise InputError unless the recording has half a second of sound that comes and goes as syllables do."""
    frames = Frames(samples, sample_rate)
    sounding = np.count_nonzero(detect_energy(frames, 40.0))
    if sounding < frames.count(MIN_SOUND_MS):
        raise InputError(
            f"the audio has too little speech to judge: {sounding * frames.shift / sample_rate:.2f} s of sound, "
            f"where {MIN_SOUND_MS / 1000:g} s is the least. Give a longer recording."
        )
    hertz = np.fft.rfftfreq(fft_size(frames.length), 1 / sample_rate)
    membership = (np.digitize(hertz, BAND_EDGES_HZ)[:, None] == np.arange(1, len(BAND_EDGES_HZ))).astype(np.float32)
    blocks = [(block @ membership, block.sum(axis=0)) for block in frames.power_spectra(0.97)]
    spectrum = np.sort(np.sum([total for _, total in blocks], axis=0))
    if spectrum[-round(TONE_WIDTH_HZ / hertz[1]) :].sum() > TONE_SHARE * spectrum.sum():
        raise InputError("the audio holds tones or hum, and no speech. Give a recording of someone talking.")
    rise_db = _rise_db(np.concatenate([bands for bands, _ in blocks])[frames.live], frames)
    phrase = min(frames.count(PHRASE_MS), len(rise_db))
    risen = np.convolve(rise_db > MIN_RISE_DB, np.ones(phrase)).max()
    if risen < max(frames.count(MIN_RISEN_MS), MIN_RISEN_SHARE * phrase):
        raise InputError(
            "the audio is steady noise, with no speech or too little to judge. Give a recording of someone talking."
        )


def _rise_db(bands: np.ndarray, frames: Frames) -> np.ndarray:
    """How far each frame of (frames, bands) stands above its surroundings, in the band where it stands highest."""
    smooth = neighbors(bands, frames.count(SMOOTHING_REACH_MS)).mean(axis=-1)
    level_db = 10 * np.log10(smooth + BAND_FLOOR * smooth.mean(axis=0).max())
    # A morphological opening follows steps and fades, but not peaks as short as a syllable.
    reach = frames.count(SYLLABLE_REACH_MS)
    base_db = neighbors(neighbors(level_db, reach).min(axis=-1), reach).max(axis=-1)
    return (level_db - base_db).max(axis=1)
