"""How far other sounds move a model's likelihood ratios, and what `keep_speech` does to ordinary recordings.

usage: python benchmarks/speech.py DATA DEBIAN MODEL

DATA holds LibriSpeech/, an4/ and noise/. DEBIAN holds the Debian packages named below, each unpacked with `dpkg -x`
into a folder of its name. MODEL is the model.npz of an 8 kHz run. The detector was trained on none of these recordings.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import linalg, signal

from ivkit.errors import InputError
from ivkit.features import (
    apply_codec,
    clip_peaks,
    keep_speech,
    limit_band,
    read_audio,
    resample,
    reverberate,
    synthesize_utterance,
)
from ivkit.pipeline import Verifier

RATE = 8000
SECONDS = 10
SUBSET = "test-other"  # The rules of `keep_speech` were chosen on test-clean.
MUSIC = {"hold music": "asterisk-moh-opsound-wav/**/*.wav", "game music": "drascula-music/**/*.ogg"}
CHIMES = "oxygen-sounds/**/*.ogg"
PROMPTS = {"Italian prompts": "asterisk-core-sounds-it-wav", "Russian prompts": "asterisk-core-sounds-ru-wav"}
WORDS = "ktuberling-data"

Sound = Callable[[Generator], np.ndarray]
"""Draws samples to put beside speech of unit power."""
Scores = Callable[[Sequence[np.ndarray], Sequence[np.ndarray]], np.ndarray]
"""The LLR of each known recording against the questioned one at its place."""


def sine(seconds: float, *hertz: float) -> np.ndarray:
    return np.sin(2 * np.pi * np.outer(hertz, np.arange(round(seconds * RATE)) / RATE)).sum(axis=0)


def cadence(sound: np.ndarray, gap_s: float, count: int) -> np.ndarray:
    return np.tile(np.pad(sound, (0, round(gap_s * RATE))), count)


def at(level_db: float, sound: np.ndarray) -> np.ndarray:
    return sound / sound.std() * 10 ** (level_db / 20)


def key_tones(rng: Generator) -> np.ndarray:
    rows, columns = rng.choice([697, 770, 852, 941], 10), rng.choice([1209, 1336, 1477], 10)
    return np.concatenate([cadence(sine(0.2, *pair), 0.1, 1) for pair in zip(rows, columns, strict=True)])


def fax(rng: Generator) -> np.ndarray:
    """An answer tone, then data by frequency shifts, then by phase shifts."""
    shifts = np.sin(2 * np.pi * np.cumsum(np.repeat(rng.choice([1650, 1850], 900), 27)) / RATE)
    phases = np.sin(2 * np.pi * (1800 * np.arange(24000) / RATE + np.repeat(rng.integers(8, size=4800), 5) / 8))
    return np.concatenate([cadence(sine(2.6, 2100), 0.075, 1), shifts, phases])


def thump(rng: Generator) -> np.ndarray:
    return np.asarray(signal.lfilter([1], [1, -0.98], rng.normal(size=2400))) * np.exp(-np.arange(2400) / 500)


def melody(rng: Generator) -> np.ndarray:
    notes = [
        sine(0.3, *pitch * np.array([1, 1.26, 1.5, 2, 3])) for pitch in 220 * 2 ** (rng.integers(12, size=50) / 12)
    ]
    return (np.array(notes) * np.exp(-np.arange(2400) / 1200)).ravel()


def synthetic_sounds() -> dict[str, Sound]:
    return {
        "faint hiss, 60 s": lambda rng: at(-45, rng.normal(size=60 * RATE)),
        "loud hiss, 10 s": lambda rng: at(0, rng.normal(size=10 * RATE)),
        "hum, 20 s": lambda rng: at(-20, sine(20, 50, 100, 150, 250)) + at(-50, rng.normal(size=20 * RATE)),
        "ten key tones": lambda rng: at(0, key_tones(rng)),
        "ringing tone": lambda rng: at(0, cadence(sine(2, 440, 480), 4, 3)) + at(-45, rng.normal(size=18 * RATE)),
        "busy tone": lambda rng: at(0, cadence(sine(0.5, 480, 620), 0.5, 8)),
        "fax": lambda rng: at(0, fax(rng)),
        "beep, 25 dB louder": lambda rng: at(25, sine(0.5, rng.uniform(400, 2000))),
        "thump, 30 dB louder": lambda rng: at(30, thump(rng)),
        "clicks, 5 s": lambda rng: at(0, rng.random(5 * RATE) < 8 / RATE) + at(-40, rng.normal(size=5 * RATE)),
        "synthetic chords, 15 s": lambda rng: at(0, melody(rng)),
    }


def excerpts(paths: Sequence[Path], seconds: float, level_db: float) -> Sound:
    recordings = [read_audio(path, sample_rate=RATE, side=0) for path in paths]

    def draw(rng: Generator) -> np.ndarray:
        one, length = recordings[rng.integers(len(recordings))], round(seconds * RATE)
        return at(level_db, one[rng.integers(max(1, len(one) - length)) :][:length])

    return draw


def recorded_sounds(data: Path, debian: Path) -> dict[str, Sound]:
    noise = data / "noise"
    return {
        **{f"{name}, 20 s": excerpts(sorted(debian.glob(files))[:12], 20, 0) for name, files in MUSIC.items()},
        "desktop chimes": excerpts(sorted(debian.glob(CHIMES)), 5, 5),
        "ventilation, 20 s": excerpts([noise / f"hvac/steady_{n}.flac" for n in (5, 6, 7)], 20, -20),
        "street and wind, 20 s": excerpts([noise / f"environment/{name}.flac" for name in ("city", "wind")], 20, -5),
        "crowd, 20 s": excerpts([noise / f"babble/babble_{n}.flac" for n in (10, 11, 12)], 20, -10),
    }


def beside(speech: np.ndarray, sound: np.ndarray, place: int) -> np.ndarray:
    """The sound before (0), in the middle of (1) or after (2) the speech."""
    return np.insert(speech, len(speech) * place // 2, sound * speech.std())


def behind(speech: np.ndarray, sound: np.ndarray, snr_db: float, rng: Generator) -> np.ndarray:
    return speech + speech.std() * at(-snr_db, np.resize(np.roll(sound, rng.integers(len(sound))), len(speech)))


def kept(samples: np.ndarray, rate: int = RATE) -> np.ndarray | None:
    try:
        return keep_speech(samples, rate)
    except InputError:
        return None


def speaker_pairs(root: Path) -> list[list[np.ndarray]]:
    """For each speaker with two chapters, up to 10 s from each."""
    chapters = [sorted(speaker.iterdir())[:2] for speaker in sorted(root.iterdir())]
    return [[joined(sorted(one.iterdir())[:4])[: SECONDS * RATE] for one in two] for two in chapters if len(two) == 2]


def joined(paths: Sequence[Path]) -> np.ndarray:
    return np.concatenate([read_audio(path, sample_rate=RATE, side=0) for path in paths])


def shifts(scores: Scores, pairs: list[list[np.ndarray]], sound: Sound) -> np.ndarray:
    """The change of LLR (2, 2, speakers), with the sound on one side and on both, for targets and for strangers.

    Each speaker meets themself and the next speaker. The sound's place turns from speaker to speaker.
    """

    def llrs(known: list[np.ndarray], questioned: list[np.ndarray]) -> np.ndarray:
        return scores(known * 2, questioned + questioned[1:] + questioned[:1]).reshape(2, -1)

    rng, plain = np.random.default_rng(0), [[pair[side] for pair in pairs] for side in (0, 1)]
    known, questioned = ([beside(one, sound(rng), n % 3) for n, one in enumerate(side)] for side in plain)
    return np.array([llrs(plain[0], questioned), llrs(known, questioned)]) - llrs(*plain)


def print_shifts(scores: Scores, pairs: list[list[np.ndarray]], sounds: dict[str, Sound]) -> None:
    print("| Sound | One side | Both sides | Strangers, signed | Refused alone |\n|---|--:|--:|--:|--:|")
    for name, sound in sounds.items():
        one, both = shifts(scores, pairs, sound)
        refused = np.mean([kept(sound(np.random.default_rng(seed))) is None for seed in range(50)])
        print(
            f"| {name} | {np.abs(one).mean():.2f} | {np.abs(both).mean():.2f} | {both[1].mean():+.2f} "
            f"| {100 * refused:.0f} % |",
            flush=True,
        )


def verifying(verifier: Verifier) -> Scores:
    def scores(known: Sequence[np.ndarray], questioned: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([verifier.compare([a], b).score for a, b in zip(known, questioned, strict=True)])

    return scores


def whispered(samples: np.ndarray, rng: Generator) -> np.ndarray:
    """Noise through each 20 ms of the recording's linear predictor."""
    emphasized, result = signal.lfilter([1, -0.9], [1], samples), np.zeros(len(samples))
    for start in range(0, len(samples) - 320, 160):
        frame = emphasized[start : start + 320] * np.hanning(320) + 1e-7 * rng.normal(size=320)
        lags = np.correlate(frame, frame, "full")[319:330]
        predictor = linalg.solve_toeplitz(lags[:-1], lags[1:])
        noise = np.asarray(signal.lfilter([1], [1, *-predictor], rng.normal(size=480)))[160:]
        result[start : start + 320] += noise / noise.std() * frame.std() * np.hanning(320)
    return result


def ordinary_recordings(data: Path, debian: Path) -> Iterator[tuple[str, list[np.ndarray], int]]:
    """The name, recordings and sample rate of each kind."""
    rng = np.random.default_rng(0)
    read = [joined([path]) for path in sorted((data / "LibriSpeech" / SUBSET).rglob("*.opus"))[::10]]
    crowd = excerpts([data / f"noise/babble/babble_{n}.flac" for n in (10, 11, 12)], 40, 0)
    music = excerpts(sorted(debian.glob(MUSIC["hold music"])), 40, 0)
    changes: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        f"LibriSpeech {SUBSET}": lambda x: x,
        "telephone band, G.726": lambda x: apply_codec(limit_band(x, RATE, 300, 3400), RATE, "g726"),
        "room, 0.7 s": lambda x: reverberate(x, RATE, len(x), 0.7),
        "clipped by 20 dB": lambda x: clip_peaks(x, 20),
        "30 dB quieter, 16 bits": lambda x: np.round(x * 1000) / 32768,
        "simulated whisper": lambda x: whispered(x, rng),
        "babble at 6 dB": lambda x: behind(x, crowd(rng), 6, rng),
        "babble at 0 dB": lambda x: behind(x, crowd(rng), 0, rng),
        "music behind, at 10 dB": lambda x: behind(x, music(rng), 10, rng),
    }
    for name, change in changes.items():
        yield name, [change(one) for one in read], RATE
    yield "resampled to 44.1 kHz", [resample(one, RATE, 44100) for one in read], 44100
    yield "AN4, 16 kHz", [read_audio(path, sample_rate=16000) for path in sorted(data.glob("an4/*/*"))[::2]], 16000
    for name, package in PROMPTS.items():
        prompts = [joined([path]) for path in sorted((debian / package).rglob("vm-*.wav"))]
        yield name, [one for one in prompts if len(one) > RATE], RATE
    languages = [sorted(folder.glob("*.ogg"))[:24] for folder in sorted((debian / WORDS).glob("**/sounds/*/"))]
    yield (
        "four words, many languages",
        [joined(one[n : n + 4]) for one in languages for n in range(0, len(one) - 3, 4)],
        RATE,
    )
    yield "synthetic voices, 1 s", [synthesize_utterance(n, 0, 0, seconds=1) for n in range(300)], RATE


def print_changes(recordings: Iterator[tuple[str, list[np.ndarray], int]]) -> None:
    print("| Recordings | Count | Changed | Refused | Time cut | Times real time |\n|---|--:|--:|--:|--:|--:|")
    for name, kind, rate in recordings:
        kept(kind[0], rate)
        started = time.process_time()
        results = [(one, kept(one, rate)) for one in kind]
        speed = sum(map(len, kind)) / rate / (time.process_time() - started)
        accepted = [(one, result) for one, result in results if result is not None]
        changed = sum(result is not one for one, result in accepted) / len(kind)
        cut = 1 - sum(len(result) for _, result in accepted) / sum(len(one) for one, _ in accepted)
        print(
            f"| {name} | {len(kind)} | {100 * changed:.1f} % | {100 - 100 * len(accepted) / len(kind):.1f} % "
            f"| {100 * cut:.2f} % | {round(speed, -2):,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    data, debian, verifier = Path(sys.argv[1]), Path(sys.argv[2]), Verifier.load(sys.argv[3])
    print_changes(ordinary_recordings(data, debian))
    sounds = synthetic_sounds() | recorded_sounds(data, debian)
    print_shifts(verifying(verifier), speaker_pairs(data / "LibriSpeech" / SUBSET), sounds)
