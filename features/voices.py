"""Synthetic speech from a formant synthesiser, so that the whole chain can run without a download."""

from typing import NamedTuple

import numpy as np

from ..compiled import compiled
from ..errors import InputError
from .audio import resample
from .degrade.noises import scale_to_peak, synthesize_hvac
from .degrade.perturbation import random_channel
from .framing import neighbors

MIN_RATE = 8000  # Below it, the upper formants would pile up at the edge of the band, and sound like no voice.
STEP_S = 0.005
# Four formants in Hz, the voiced share of the source, and the amplitude.
PHONES = np.array(
    [
        (730, 1090, 2440, 3300, 1, 1.0),  # a
        (530, 1840, 2480, 3350, 1, 0.9),  # e
        (290, 2200, 2850, 3400, 1, 0.7),  # i
        (520, 860, 2410, 3250, 1, 0.9),  # o
        (310, 880, 2240, 3200, 1, 0.7),  # u
        (260, 1250, 2200, 3200, 1, 0.35),  # n
        (360, 1300, 2700, 3300, 1, 0.45),  # l
        (900, 2100, 2800, 3400, 0, 0.2),  # sh
        (500, 1500, 2500, 3300, 0, 0.0),  # a pause
    ]
)
VOWELS, CONSONANTS, PAUSE = range(5), range(5, 8), 8
BANDWIDTHS_HZ = np.array([80, 100, 140, 190])
# Standard deviations of the logarithm of a formant. Their ratios set how hard the speakers are to tell apart.
TRACT_SPREAD, ACCENT_SPREAD, SESSION_SPREAD, PHONE_SPREAD = 0.06, 0.045, 0.032, 0.03


class Voice(NamedTuple):
    formants_hz: np.ndarray  # (phones, 4)
    bandwidths_hz: np.ndarray
    pitch_hz: float
    tilt: float  # The pole that makes the source's spectrum fall.


def synthesize_utterance(
    speaker: int, session: int, utterance: int, *, seconds: float, sample_rate: int = 8000, seed: int = 0
) -> np.ndarray:
    """Synthetic syllables and pauses. Speakers differ in vocal tract and pitch, sessions in channel and noise."""
    if not 0.5 <= seconds <= 3600 or min(speaker, session, utterance, seed) < 0:
        raise InputError(
            f"cannot synthesise {seconds} s for speaker {speaker}, session {session}, utterance {utterance} and "
            f"seed {seed}. Give 0.5 to 3600 s, and numbers from 0."
        )
    if sample_rate < MIN_RATE:
        wide = synthesize_utterance(speaker, session, utterance, seconds=seconds, sample_rate=MIN_RATE, seed=seed)
        return scale_to_peak(resample(wide, MIN_RATE, sample_rate))
    person, room, take = (
        np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(speaker, session, utterance)[:depth]))
        for depth in (1, 2, 3)
    )
    length = round(seconds * sample_rate)
    speech = _speak(_draw_voice(person, room), take, length, sample_rate)
    speech = random_channel(speech, sample_rate, int(room.integers(2**32)), spread_db=3.0)
    # Each utterance hears the session's ventilation at another point.
    noise = np.roll(synthesize_hvac(length, sample_rate, int(room.integers(2**32))), take.integers(length))
    return scale_to_peak(speech + noise * (speech.std() / noise.std() * 10 ** (-room.uniform(18, 32) / 20)))


def _draw_voice(person: np.random.Generator, session: np.random.Generator) -> Voice:
    tract = person.normal(0, TRACT_SPREAD)
    shifts = tract + person.normal(0, ACCENT_SPREAD, (len(PHONES), 4)) + session.normal(0, SESSION_SPREAD, 4)
    return Voice(
        PHONES[:, :4] * np.exp(shifts),
        BANDWIDTHS_HZ * person.lognormal(0, 0.25, 4),
        150 * np.exp(2 * tract) * person.lognormal(0, 0.2) * session.lognormal(0, 0.04),
        person.uniform(0.6, 0.9),
    )


def _draw_phones(rng: np.random.Generator, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Words of four consonant-vowel syllables between pauses: each phone, and its duration in steps."""
    words = 1 + steps // 100  # More than enough, since a word takes at least 120 steps.
    phones = np.full((words, 9), PAUSE)
    phones[:, 1::2] = rng.choice(CONSONANTS, (words, 4))
    phones[:, 2::2] = rng.permuted(np.tile(VOWELS, (words, 1)), axis=1)[:, :4]
    durations = rng.integers([20] + [9, 16] * 4, [45] + [16, 30] * 4, (words, 9))
    return phones.ravel(), durations.ravel()


def _speak(voice: Voice, rng: np.random.Generator, length: int, sample_rate: int) -> np.ndarray:
    hop = round(STEP_S * sample_rate)
    steps = -(-length // hop)
    phones, durations = _draw_phones(rng, steps)
    count = len(phones)
    targets = np.column_stack(
        [
            voice.formants_hz[phones] * rng.lognormal(0, PHONE_SPREAD, (count, 4)),
            PHONES[phones, 4],
            PHONES[phones, 5] * rng.lognormal(0, 0.25, count),
            voice.pitch_hz * rng.lognormal(0, 0.07, count),
        ]
    )
    tracks = neighbors(np.repeat(targets, durations, axis=0)[:steps], 3).mean(axis=-1)
    formants, (voicing, amplitude, pitch) = tracks[:, :4].clip(max=0.48 * sample_rate), tracks[:, 4:].T
    pulses = np.diff(np.floor(np.cumsum(np.repeat(pitch / sample_rate, hop))), prepend=0).reshape(steps, hop)
    pulses -= pitch[:, None] / sample_rate  # Or the voice would carry a DC offset.
    source = pulses * voicing[:, None] + rng.standard_normal((steps, hop)) * (0.1 - 0.09 * voicing[:, None])
    radii = np.exp(-np.pi * voice.bandwidths_hz / sample_rate)
    sound = _resonate(source, voice.tilt * voicing, 2 * radii * np.cos(2 * np.pi * formants / sample_rate), radii**2)
    # The resonators' gain swings with the formants, so the loudness is imposed afterwards.
    gain = amplitude / np.sqrt(neighbors(np.square(sound).mean(axis=1), 2).mean(axis=1))
    return sound.ravel()[:length] * np.interp(np.arange(length) / hop, np.arange(steps) + 0.5, gain)


@compiled
def _resonate(source: np.ndarray, tilt: np.ndarray, feedback: np.ndarray, damping: np.ndarray) -> np.ndarray:
    """Source (steps, hop) through a one-pole filter and a cascade of two-pole resonators that change at each step."""
    sound = np.empty(source.shape)
    last, before = np.zeros(len(damping)), np.zeros(len(damping))
    tilted = 0.0
    for step in range(source.shape[0]):
        for n in range(source.shape[1]):
            value = tilted = source[step, n] + tilt[step] * tilted
            for k in range(len(damping)):
                value += feedback[step, k] * last[k] - damping[k] * before[k]
                before[k], last[k] = last[k], value
            sound[step, n] = value
    return sound
