"""Training recordings: speech in a random room, noise and channel, with other sounds beside it and over it."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import sounds
from numpy.random import Generator
from scipy import ndimage, signal
from sounds import RATE, colored, spread

from ivkit.features import change_speed, mix_babble, reverberate, synthesize_hvac, synthesize_utterance
from ivkit.features.sound_classes import OTHER, PAUSE, SPEECH

UNSURE = -1
BLOCK = 80  # Samples that share a label. A labelled sound is a pair: samples (blocks, BLOCK) and labels (blocks,).
PER_SECOND = RATE // BLOCK
Labelled = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Sources:
    read_speech: Sequence[Path]
    prompts: Sequence[Path]
    music: Sequence[np.ndarray]
    band: Sequence[np.ndarray]
    effects: Sequence[np.ndarray]
    noises: Sequence[np.ndarray]
    crowds: Sequence[np.ndarray]


def scene(rng: Generator, sources: Sources) -> tuple[np.ndarray, np.ndarray]:
    """Samples (n,), and the class of each."""
    if rng.random() < 0.27:
        samples = _foreign(rng, sources, int(PER_SECOND * rng.uniform(1, 9)))
        labels = np.full(len(samples), OTHER)
        if rng.random() < 0.25:
            samples = samples + _background(rng, sources, len(samples), alone=True) * _gain(rng.uniform(-50, -5))
    else:
        samples, labels = _speech_scene(rng, sources)
    if rng.random() < 0.25:
        samples = _channel(rng, samples)
    samples = samples / np.abs(samples).max()
    if rng.random() < 0.4:
        samples = np.round(samples * spread(rng, 300, 32000))
    return samples.ravel().astype(np.float32), np.repeat(labels, BLOCK)


def _speech_scene(rng: Generator, sources: Sources) -> Labelled:
    samples, labels = _talk(rng, sources)
    if rng.random() < 0.25:
        samples = reverberate(samples.ravel(), RATE, _seed(rng), spread(rng, 0.15, 1.3)).reshape(-1, BLOCK)
    samples = samples / np.sqrt(_power(samples)[labels == SPEECH].mean())
    noise_db = rng.choice([rng.uniform(-8, 2), rng.uniform(-35, -5), -120], p=[0.15, 0.35, 0.5])
    noise_is_last = noise_db > -100 and rng.random() < 0.3
    if not noise_is_last:
        if noise_db > -100:
            samples = samples + _background(rng, sources, len(samples)) * _gain(noise_db)
        if rng.random() < 0.55:
            samples = _channel(rng, samples)
    if rng.random() < 0.15:
        samples, labels = _overlay(rng, sources, samples, labels)
    pauses = np.flatnonzero(labels == PAUSE)
    middle = rng.choice(pauses) if len(pauses) and rng.random() < 0.5 else rng.integers(len(labels))
    for at in np.array([len(labels), middle, 0])[rng.random(3) < 0.3]:
        other = _insert(rng, sources)
        if noise_is_last:  # It must stand out of the noise, or it would be a pause.
            other *= max(1, _gain(noise_db + 10) / np.sqrt(_power(other).mean()))
        samples, labels = np.insert(samples, at, other, axis=0), np.insert(labels, at, np.full(len(other), OTHER))
    if noise_is_last:
        noise = _background(rng, sources, len(samples)) * _gain(noise_db)
        labels[(labels == OTHER) & (_power(samples) < _power(noise))] = UNSURE
        samples = samples + noise
    near = ndimage.maximum_filter1d(labels == SPEECH, 2 * PER_SECOND + 20)
    return samples, np.where((labels == PAUSE) & np.logical_not(near), UNSURE, labels)


def _talk(rng: Generator, sources: Sources) -> Labelled:
    """Up to 8 s of one clean voice, labelled by its level."""
    kind = rng.random()
    if kind < 0.08:
        voice = synthesize_utterance(_seed(rng), 0, 0, seconds=spread(rng, 1, 6), seed=1000)
    elif kind < 0.18:
        voice = np.concatenate([_read(rng, sources.prompts) for _ in range(rng.integers(1, 5))])
    else:
        voice = _read(rng, sources.read_speech)
    length = int(RATE * (rng.uniform(3, 8) if rng.random() < 0.8 else rng.uniform(0.8, 3)))
    spare = max(0, len(voice) - length)
    voice = voice[rng.choice([0, spare, int(rng.integers(spare + 1))]) :][:length]
    if rng.random() < 0.4:
        voice = change_speed(voice, spread(rng, 0.72, 1.35))
    samples = voice[: len(voice) // BLOCK * BLOCK].reshape(-1, BLOCK)
    level_db = 10 * np.log10(ndimage.uniform_filter1d(_power(np.diff(samples) + 0.3 * samples[:, 1:]), 3) + 1e-12)
    floor_db, loud_db = np.percentile(level_db, [4, 97])
    active = level_db > np.clip(floor_db + 8, loud_db - 33, loud_db - 15)
    active = ndimage.maximum_filter1d(ndimage.minimum_filter1d(active, 5), 7)
    active = ndimage.minimum_filter1d(ndimage.maximum_filter1d(active, 13), 13)
    if active.sum() < 20 or loud_db < -70:
        return _talk(rng, sources)
    if rng.random() < 0.05:
        samples = _whisper(rng, samples.ravel()).reshape(-1, BLOCK)
    labels = np.where(active, SPEECH, PAUSE)
    if rng.random() < 0.4:
        samples, labels = _hesitate(rng, samples, labels, level_db)
    if rng.random() < 0.07:  # A noise gate.
        opening = ndimage.uniform_filter1d(ndimage.maximum_filter1d(labels == SPEECH, 7).astype(np.float32), 3)
        samples = samples * np.maximum(opening, rng.choice([0, spread(rng, 0.02, 0.3)]))[:, None]
    return samples, labels


def _hesitate(rng: Generator, samples: np.ndarray, labels: np.ndarray, level_db: np.ndarray) -> Labelled:
    """Longer pauses, made of noise with the spectrum of the recording's own, as between spelled letters."""
    quiet = ndimage.maximum_filter1d(level_db, 7)
    at = max(0, int(quiet.argmin()) - 3)
    if labels[at : at + 6].min() == SPEECH:
        return samples, labels
    response = samples[at : at + 6].ravel()
    response = (response - response.mean()) * np.hanning(len(response)) / np.sqrt(0.375 * len(response))
    dips = np.flatnonzero((level_db == ndimage.minimum_filter1d(level_db, 35)) & (level_db < level_db.max() - 22))
    places = [len(labels), *dips[rng.random(len(dips)) < rng.uniform(0, 1.3)][::-1], 0]
    longest = spread(rng, 0.2, 1.5)
    for place in places:
        count = 1 + int(PER_SECOND * rng.uniform(0, longest if 0 < place < len(labels) else 1.1))
        noise = rng.standard_normal(count * BLOCK + len(response) - 1)
        tone = signal.fftconvolve(noise, response, "valid").reshape(-1, BLOCK)
        samples, labels = np.insert(samples, place, tone, axis=0), np.insert(labels, place, np.full(count, PAUSE))
    return samples, labels


def _whisper(rng: Generator, samples: np.ndarray) -> np.ndarray:
    """Noise with the moving spectral envelope of the samples, less their lowest band."""
    spectra = signal.stft(samples, nperseg=128)[2]
    envelope = np.sqrt(ndimage.uniform_filter1d(np.abs(spectra) ** 2, 4, axis=0).clip(0))
    envelope *= np.minimum(1, np.arange(len(envelope)) / rng.uniform(4, 16))[:, None] ** 2
    noise = signal.stft(rng.standard_normal(len(samples), np.float32), nperseg=128)[2]
    return signal.istft(envelope * noise)[1][: len(samples)]


def _foreign(rng: Generator, sources: Sources, blocks: int) -> np.ndarray:
    """Any sound but speech, at unit power."""
    makers = {
        (lambda rng, length: _excerpt(rng, sources.music, length)): 28,
        (lambda rng, length: _excerpt(rng, sources.band, length)): 17,
        (lambda rng, length: _excerpt(rng, sources.effects, length)): 8,
        (lambda rng, length: _excerpt(rng, sources.noises, length)): 4,
        (lambda rng, length: _excerpt(rng, sources.crowds, length)): 2,
        (lambda rng, length: _chatter(rng, sources, length, rng.integers(6, 14))): 4,
        sounds.tune: 10,
        sounds.hiss: 8,
        sounds.hum: 4,
        sounds.tones: 10,
        sounds.siren: 4,
        sounds.clatter: 9,
    }
    shares = np.array(list(makers.values()))
    sound = list(makers)[rng.choice(len(shares), p=shares / shares.sum())](rng, blocks * BLOCK)
    if sound.std() < 1e-6:
        return _foreign(rng, sources, blocks)
    if rng.random() < 0.12:
        sound = reverberate(sound, RATE, _seed(rng), spread(rng, 0.15, 1.0))
    sound = _unit(sound)
    if rng.random() < 0.3:
        sound = _channel(rng, sound)
    if rng.random() < 0.35:
        sound += rng.standard_normal(sound.shape, np.float32) * _gain(rng.uniform(-65, -15))
    return sound


def _insert(rng: Generator, sources: Sources) -> np.ndarray:
    """A stretch to put beside speech of unit power."""
    kind, blocks = rng.random(), int(PER_SECOND * spread(rng, 0.4, 4))
    if kind < 0.25:
        return _background(rng, sources, blocks, alone=True) * _gain(rng.uniform(-60, -10))
    if kind < 0.4:
        return _event(rng, sources) * _gain(rng.uniform(-10, 35))
    return _foreign(rng, sources, blocks) * _gain(rng.choice([rng.uniform(-10, 10), rng.uniform(-40, 30)]))


def _event(rng: Generator, sources: Sources) -> np.ndarray:
    """One beep, thump or the like, at unit power."""
    kind = rng.random()
    if kind < 0.8:
        maker, shortest = (sounds.beep, 0.08) if kind < 0.4 else (sounds.knock, 0.02)
        return _unit(maker(rng, BLOCK * int(PER_SECOND * spread(rng, shortest, 1))))
    return _foreign(rng, sources, int(PER_SECOND * rng.uniform(0.2, 1.5)))


def _overlay(rng: Generator, sources: Sources, samples: np.ndarray, labels: np.ndarray) -> Labelled:
    """An event on top of the speech. It is OTHER where it drowns the speech."""
    if rng.random() < 0.4:  # A tone that two recordings share misleads a model even if it is no louder than the speech.
        maker, longest = (sounds.beep, 1) if rng.random() < 0.5 else (sounds.tones, 3)
        event, gain_db, drowning = _unit(maker(rng, BLOCK * int(PER_SECOND * spread(rng, 0.15, longest)))), -8, 0.3
    else:
        event, gain_db, drowning = _event(rng, sources), 0, 6
    event = event[: len(labels)] * _gain(gain_db + rng.uniform(0, 32))
    start = rng.integers(len(labels) - len(event) + 1)
    span = slice(start, start + len(event))
    ratio = _power(event) / np.where(labels[span] == SPEECH, 1, np.maximum(0.003, _power(samples[span])))
    labels[span] = np.where(ratio > drowning, OTHER, np.where(ratio > drowning / 6, UNSURE, labels[span]))
    samples[span] += event
    return samples, labels


def _background(rng: Generator, sources: Sources, blocks: int, *, alone: bool = False) -> np.ndarray:
    """A sound that goes on behind the speech, at unit power. Music and voices are left out if it is heard `alone`."""
    kind, length = rng.uniform(0, 0.5 if alone else 1), blocks * BLOCK
    if kind < 0.27:
        sound = colored(rng, rng.standard_normal(length, np.float32), rng.uniform(0, 5), rng.uniform(-7, 2))
        sound = sound if rng.random() < 0.6 else rng.standard_normal(length, np.float32)
    elif kind < 0.33:
        sound = sounds.hum(rng, length)
    elif kind < 0.37:
        sound = synthesize_hvac(length, RATE, _seed(rng))
    elif kind < 0.5:
        sound = _excerpt(rng, sources.noises, length)
    elif kind < 0.7:
        sound = _excerpt(rng, sources.crowds, length)
    elif kind < 0.83:
        sound = _chatter(rng, sources, length, int(rng.integers(3, 10)))
    elif kind < 0.87:
        return 0.5 * _unit(sounds.clatter(rng, length))
    else:
        return 0.6 * _unit(
            _excerpt(rng, [sources.music, sources.band, sources.effects][rng.choice([0, 0, 1, 2])], length)
        )
    return _unit(sound)


def _chatter(rng: Generator, sources: Sources, length: int, talkers: int) -> np.ndarray:
    """Several people talking at once, most often in a room."""
    sound = mix_babble([_read(rng, sources.read_speech) for _ in range(talkers)], length, _seed(rng))
    if rng.random() < 0.7:
        sound = reverberate(sound, RATE, _seed(rng), rng.uniform(0.3, 1.5))
    return colored(rng, sound, 3, rng.uniform(-2, 3))


def _channel(rng: Generator, samples: np.ndarray) -> np.ndarray:
    """A random microphone, band, overload and codec, which keep the power."""
    sound = samples.ravel().astype(np.float32)
    if rng.random() < 0.6:
        sound = colored(rng, sound, rng.uniform(0, 7), rng.uniform(-3, 3))
    if rng.random() < 0.45:
        edges = [spread(rng, 100, 600), 3950 - spread(rng, 100, 2200)]
        sections = signal.butter(rng.integers(2, 9), edges, "bandpass", fs=RATE, output="sos")
        sound = np.asarray(signal.sosfilt(sections, sound))
    if rng.random() < 0.15:
        sound = np.clip(sound / sound.std(), -(limit := spread(rng, 0.15, 3)), limit)
    if rng.random() < 0.3:
        coded = io.BytesIO()
        subtype = rng.choice(["ULAW", "ALAW", "GSM610", "IMA_ADPCM"])
        soundfile.write(coded, sound / np.abs(sound).max() * spread(rng, 0.05, 0.9), RATE, subtype, format="WAV")
        sound = soundfile.read(io.BytesIO(coded.getvalue()), dtype="float32")[0][: len(sound)]
    return _unit(sound) * samples.std()


def _excerpt(rng: Generator, recordings: Sequence[np.ndarray], length: int) -> np.ndarray:
    """A stretch of one recording, or of several if they are short, often at another speed."""
    speed = spread(rng, 0.65, 1.5) if rng.random() < 0.6 else 1
    needed, sound = int(length * speed) + 8, np.zeros(0, np.float32)
    while len(sound) < needed:
        one = recordings[int(rng.integers(len(recordings)))]
        sound = np.append(sound, one[rng.integers(max(1, len(one) - needed)) :][:needed])
    return change_speed(sound[:needed], speed)[:length]


def _read(rng: Generator, paths: Sequence[Path]) -> np.ndarray:
    return soundfile.read(paths[int(rng.integers(len(paths)))], dtype="float32")[0]


def _unit(sound: np.ndarray) -> np.ndarray:
    return (sound / (sound.std() + 1e-12)).astype(np.float32).reshape(-1, BLOCK)


def _power(samples: np.ndarray) -> np.ndarray:
    return np.square(samples).mean(axis=1)


def _gain(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**31))
