"""Synthetic sounds that are not speech, drawn at random. Each maker takes a generator and a length in samples."""

from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import fft

from ivkit.features import resample

RATE = 8000
KEY_ROWS_HZ, KEY_COLUMNS_HZ = (697, 770, 852, 941), (1209, 1336, 1477, 1633)
SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 2, 4, 7, 9), (0, 3, 5, 6, 7, 10))


def spread(rng: Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng: Generator, length: int, knots: int) -> np.ndarray:
    """Straight lines between standard normal values."""
    return np.interp(np.linspace(0, knots - 1, length), np.arange(knots), rng.normal(size=knots)).astype(np.float32)


def colored(rng: Generator, samples: np.ndarray, spread_db: float, tilt_db: float = 0.0) -> np.ndarray:
    """Samples through a random smooth filter that also rises by `tilt_db` an octave."""
    size = fft.next_fast_len(len(samples) + 64, real=True) or len(samples)
    octaves = np.log2(np.linspace(0, RATE / 2, size // 2 + 1, dtype=np.float32) + spread(rng, 20, 300))
    gain_db = spread_db * wander(rng, len(octaves), int(rng.integers(3, 14))) + tilt_db * (octaves - 9)
    return np.fft.irfft(np.fft.rfft(samples, size) * np.exp(gain_db * np.float32(0.115)), size)[: len(samples)]


def hiss(rng: Generator, length: int) -> np.ndarray:
    """Noise of any colour: steady, swelling, pulsing or in bursts."""
    noise = rng.standard_normal(length, np.float32)
    if rng.random() < 0.7:
        noise = colored(rng, noise, rng.uniform(0, 8), rng.uniform(-9, 3))
    style = rng.random()
    if style < 0.15:
        noise *= np.exp(rng.uniform(0.2, 1.2) * wander(rng, length, 2 + int(length / RATE * spread(rng, 0.3, 8))))
    elif style < 0.3:
        wave = np.sin(_phase(spread(rng, 0.5, 9), length))
        noise *= 1.01 + rng.uniform(0.5, 1) * (np.sign(wave) if rng.random() < 0.4 else wave)
    return noise


def hum(rng: Generator, length: int) -> np.ndarray:
    """Mains hum, a buzz or an engine."""
    period = round(RATE / (rng.choice([50, 60, 100, 120]) if rng.random() < 0.6 else spread(rng, 25, 400)))
    spectrum = rng.lognormal(0, 1, period // 2) / np.arange(1, period // 2 + 1) ** rng.uniform(0, 2.5)
    spectrum[int(spread(rng, 1, 80)) :] = 0
    cycle = np.fft.irfft(np.append(0, spectrum * np.exp(2j * np.pi * rng.random(len(spectrum)))), period)
    sound = np.resize(cycle / cycle.std(), length).astype(np.float32)
    return sound + spread(rng, 1e-4, 0.3) * rng.standard_normal(length, np.float32)


def tones(rng: Generator, length: int) -> np.ndarray:
    """Key tones, or one or two tones that beep in a cadence."""
    sound, at = np.zeros(length, np.float32), 0
    keys, steady, fade = rng.random() < 0.35, rng.random() < 0.6, int(spread(rng, 1, 150))
    on, off = (spread(rng, 0.05, 0.35) if keys else spread(rng, 0.06, 2.5)), spread(rng, 0.03, 0.3 if keys else 1.5)
    pitches, timbre = [spread(rng, 250, 3400) for _ in range(rng.integers(1, 3))], _timbre(rng, 0.7)
    while at < length:
        count = min(int(RATE * on * (1 if steady else rng.uniform(0.6, 1.6))), length - at)
        if keys:
            pitches, timbre = [float(rng.choice(KEY_ROWS_HZ)), float(rng.choice(KEY_COLUMNS_HZ))], np.ones(1)
        elif not steady:
            pitches = [pitch * rng.uniform(0.8, 1.2) for pitch in pitches]
        sound[at : at + count] = sum(_note(pitch, count, timbre) for pitch in pitches) * _faded(count, fade)
        at += count + int(RATE * off * (1 if steady else rng.uniform(0.3, 2)))
    return sound


def beep(rng: Generator, length: int) -> np.ndarray:
    return _note(spread(rng, 250, 3400), length, _timbre(rng, 0.7)) * _faded(length, int(spread(rng, 1, 200)))


def siren(rng: Generator, length: int) -> np.ndarray:
    """Sweeps, chirps and warbles."""
    turn = _phase(spread(rng, 0.15, 12), length)
    wave = np.sin(turn) if rng.random() < 0.5 else rng.choice([-1, 1]) * (turn / np.pi % 2 - 1)
    sound = _note(spread(rng, 250, 2000) * np.exp(spread(rng, 0.05, 0.9) * wave), length, _timbre(rng, 0.5))
    return sound * (np.sin(_phase(spread(rng, 0.5, 6), length)) > -0.3) if rng.random() < 0.3 else sound


def knock(rng: Generator, length: int) -> np.ndarray:
    """One click, thump or clink."""
    time, style = np.arange(length, dtype=np.float32) / RATE, rng.random()
    if style < 0.5:
        sound = colored(rng, rng.standard_normal(length, np.float32), rng.uniform(0, 10), rng.uniform(-14, 3))
    else:
        pitches = [spread(rng, 30, 200)] if style < 0.7 else [spread(rng, 150, 3800) for _ in range(rng.integers(1, 7))]
        sound = sum(rng.random() * np.sin(_phase(pitch, length) + rng.uniform(0, 6)) for pitch in pitches)
    sound = sound * np.exp(-time * rng.uniform(0, 7) / (length / RATE))
    return sound / (np.abs(sound).max() + 1e-9)


def clatter(rng: Generator, length: int) -> np.ndarray:
    """Knocks, in time or at random."""
    sound, at = np.zeros(length, np.float32), 0
    longest, gap, jitter = spread(rng, 0.001, 0.5), spread(rng, 0.04, 0.8), rng.choice([0, 0.3, 1])
    kinds = [knock(rng, 2 + int(RATE * longest * rng.uniform(0.3, 1))) for _ in range(rng.choice([1, 3, 8]))]
    while at < length:
        one = kinds[rng.integers(len(kinds))][: length - at]
        sound[at : at + len(one)] += one * rng.lognormal(0, 0.7 * jitter)
        at += 1 + int(RATE * gap * rng.lognormal(0, jitter))
    return sound


def tune(rng: Generator, length: int) -> np.ndarray:
    """Notes and chords of a plain synthesiser, some with vibrato, and some through the resonances of a vowel."""
    sound, beat = np.zeros(length, np.float32), spread(rng, 0.1, 0.6)
    for _ in range(rng.choice([1, 1, 2, 3])):
        timbre, base, decay = _timbre(rng, 0.15), spread(rng, 90, 700), rng.choice([0, spread(rng, 1, 15)])
        chord = [(0,), (0,), (0, 7), (0, 4, 7), (-12, 0, 3, 7)][rng.integers(5)]
        vibrato, vibrato_hz = rng.choice([0, 0, spread(rng, 0.003, 0.04)]), rng.uniform(4, 7)
        held, fade, at = min(1, rng.uniform(0.6, 1.4)), int(spread(rng, 5, 1000)), 0
        steps, gain, sung = [(1,), (1, 1, 2), (1, 2, 4)][rng.integers(3)], rng.uniform(0.3, 1), rng.random() < 0.15
        while at < length:
            step = int(RATE * beat * rng.choice(steps))
            count = min(int(step * held), length - at)
            pitch = base * 2 ** (rng.integers(13) / 12) * (1 + vibrato * np.sin(_phase(vibrato_hz, count)))
            note = sum(_note(pitch * 2 ** (up / 12), count, timbre) for up in chord)
            note = note * _faded(count, fade) * np.exp(np.arange(count, dtype=np.float32) * (-decay / RATE))
            sound[at : at + count] += gain * (colored(rng, note, 9) if sung else note)
            at += step
    if rng.random() < 0.3:
        drum = np.zeros(int(RATE * beat * rng.choice([1, 2])), np.float32)
        drum[:700] = knock(rng, 700)
        sound += np.resize(drum, length) * sound.std() * rng.uniform(1, 6)
    return sound


def band_pieces(rng: Generator, soundfont: Path, count: int, seconds: float = 8.0) -> list[np.ndarray]:
    """Random pieces for one to four General MIDI instruments, half of them with drums."""
    from tinysoundfont import Synth  # pyright: ignore[reportMissingImports]

    synth = Synth(samplerate=2 * RATE)
    font, pieces = synth.sfload(str(soundfont)), []
    for _ in range(count):
        parts = [(channel, rng.integers(36, 76), rng.choice([1, 1, 3]), rng.uniform(0.15, 1)) for channel in range(4)]
        parts, scale = parts[: rng.choice([1, 1, 2, 3, 4])], SCALES[rng.integers(len(SCALES))]
        for channel, *_ in parts:
            synth.program_select(channel, font, 0, int(rng.integers(120)))
        synth.program_select(9, font, 0, 0, is_drums=True)
        drums, tick, blocks = rng.integers(35, 82, rng.choice([0, 5])), rng.uniform(0.1, 0.3), []
        for _ in range(int(seconds / tick)):
            for channel, root, notes, busy in parts:
                if not blocks or rng.random() < busy:
                    synth.notes_off(channel)
                    lowest = rng.integers(10)
                    if blocks and rng.random() >= 0.9:  # A rest.
                        continue
                    for degree in lowest + 2 * np.arange(notes):
                        key = root + 12 * (degree // len(scale)) + scale[degree % len(scale)]
                        synth.noteon(channel, int(key), int(rng.integers(60, 120)))
            for drum in drums[rng.random(len(drums)) < 0.3]:
                synth.noteon(9, int(drum), int(rng.integers(60, 120)))
            blocks.append(np.frombuffer(synth.generate(int(2 * RATE * tick)), np.float32)[::2].copy())
        synth.sounds_off()
        pieces.append(resample(np.concatenate(blocks), 2 * RATE, RATE))
    return pieces


def _phase(hertz: float | np.ndarray, length: int) -> np.ndarray:
    turns = np.cumsum(np.broadcast_to(np.float64(1 / RATE) * hertz, length))
    return (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)


def _timbre(rng: Generator, pure_share: float) -> np.ndarray:
    """The amplitudes of a note's partials."""
    count = 1 if rng.random() < pure_share else int(spread(rng, 2, 20))
    amplitudes = rng.lognormal(0, rng.uniform(0, 0.7), count) / np.arange(1, count + 1) ** rng.uniform(0.3, 2)
    if rng.random() >= 0.8:
        amplitudes[1::2] = 0
    return amplitudes


def _note(hertz: float | np.ndarray, length: int, timbre: np.ndarray) -> np.ndarray:
    phase, audible = _phase(hertz, length), max(1, int(RATE / 2 / np.mean(hertz)))
    return timbre[:audible].astype(np.float32) @ np.sin(
        np.arange(1, len(timbre[:audible]) + 1, dtype=np.float32)[:, None] * phase
    )


def _faded(length: int, fade: int) -> np.ndarray:
    ramp = np.arange(1, length + 1, dtype=np.float32)
    return np.minimum(1, np.minimum(ramp, ramp[::-1]) / fade)
