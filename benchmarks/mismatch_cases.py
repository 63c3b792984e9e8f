"""Measure a model's likelihood ratios on recordings unlike its training speech.

usage: python benchmarks/mismatch_cases.py DATA MODEL [CASE...]

DATA holds LibriSpeech/, an4/ and noise/. Each speaker has a known and a questioned recording of up to 10 s, from
different chapters (AN4 has one session), and both go through the same simulated channel. Strangers are of the same
sex. A refused trial counts as a likelihood ratio of 1. The case `adapted` first adapts to 20 other AN4 speakers.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import linalg, signal

from ivkit.evaluation import cllr, min_cllr
from ivkit.pipeline import Verifier
from ivkit.pipeline.model.supplied import Supplied

RATE = 8000
SECONDS = 10
STRANGER_TRIALS = 600

Step = Callable[[np.ndarray, np.random.Generator], np.ndarray]
Speaker = tuple[str, str, list[np.ndarray]]
"""A name, a sex, and the known and questioned samples."""


def telephone(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    band = np.asarray(signal.sosfilt(signal.butter(4, [300, 3400], "bandpass", fs=RATE, output="sos"), samples))
    band /= np.abs(band).max()
    mu_law = np.round(np.sign(band) * np.log1p(255 * np.abs(band)) / np.log(256) * 127) / 127
    return np.sign(mu_law) * np.expm1(np.abs(mu_law) * np.log(256)) / 255


def room(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    response = 0.12 * np.random.default_rng(5).normal(size=4000) * 10 ** (-3 * np.arange(4000) / 4000)
    response[0] = 1
    return signal.fftconvolve(samples, response)[: len(samples)]


def noise(path: Path, snr_db: float) -> Step:
    source = soundfile.read(path)[0]

    def add(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        part = np.take(source, rng.integers(len(source)) + np.arange(len(samples)), mode="wrap")
        return samples + part * samples.std() / part.std() * 10 ** (-snr_db / 20)

    return add


# A run trains and calibrates on none of the next four, though it simulates tones, overdrive and another vocoder.


def suppressor(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A phone's noise suppression: spectral subtraction, with the musical noise that it leaves."""
    spectra = signal.stft(samples, nperseg=256)[2]
    floor = np.quantile(np.abs(spectra), 0.3, axis=1, keepdims=True)
    return signal.istft(spectra * np.maximum(1 - 2 * floor / (np.abs(spectra) + 1e-12), 0.02), nperseg=256)[1]


def loudspeaker(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A small, overdriven loudspeaker: soft saturation, and then three sharp resonances."""
    driven = np.tanh(samples / (2 * samples.std()))
    peaks = [np.asarray(signal.lfilter(*signal.iirpeak(hertz, 6, RATE), driven)) for hertz in (750, 1700, 2900)]
    return 0.15 * driven + np.sum(peaks, axis=0)


def vocoder(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whisper-like resynthesis: each frame's tenth-order linear prediction, driven by noise."""
    result, window = np.zeros(len(samples)), np.hanning(240)
    for start in range(0, len(samples) - 240, 120):
        frame = samples[start : start + 240] * window
        lags = np.correlate(frame, frame, "full")[239:250] * np.r_[1.001, np.ones(10)] + np.r_[1e-12, np.zeros(10)]
        taps = linalg.solve_toeplitz(lags[:-1], lags[1:])
        made = np.asarray(signal.lfilter([1], np.r_[1, -taps], rng.normal(size=240))) * window
        result[start : start + 240] += made * frame.std() / made.std()
    return result


def tape(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A worn tape: wow and flutter, dropouts of level, mains hum and crackle."""
    seconds = np.arange(len(samples)) / RATE
    wobble = 0.004 * np.sin(2 * np.pi * 1.3 * seconds) + 0.0003 * np.sin(2 * np.pi * 14 * seconds)
    played = np.interp(seconds + wobble, seconds, samples) * (1 + 0.5 * np.sin(2 * np.pi * 3 * seconds))
    hum = sum(np.sin(2 * np.pi * 50 * harmonic * seconds) / harmonic for harmonic in range(1, 12, 2))
    return played + samples.std() * (
        0.15 * hum + 3 * rng.normal(size=len(samples)) * (rng.random(len(samples)) < 0.002)
    )


def joined(paths: Sequence[Path]) -> np.ndarray:
    return np.concatenate([soxr.resample(*soundfile.read(path), RATE) for path in paths])[: SECONDS * RATE]


def sexes(root: Path) -> dict[str, str]:
    rows = (line.split("|") for line in (root / "SPEAKERS.TXT").read_text().splitlines())
    return {row[0].strip(): row[1].strip() for row in rows if not row[0].startswith(";")}


def librispeech(root: Path, subsets: str = "test-*") -> Iterator[Speaker]:
    sex = sexes(root)
    for speaker in sorted(root.glob(f"{subsets}/*")):
        chapters = sorted(speaker.iterdir())[:2]
        if len(chapters) == 2:
            files = [sorted(path for path in each.iterdir() if path.suffix != ".txt")[:4] for each in chapters]
            yield speaker.name, sex[speaker.name], [joined(paths) for paths in files]


def an4(folders: Sequence[Path]) -> Iterator[Speaker]:
    for folder in folders:
        paths = sorted(folder.iterdir())
        yield folder.name, folder.name[0], [joined(paths[: len(paths) // 2]), joined(paths[len(paths) // 2 :])]


def through(speakers: Sequence[Speaker], steps: Sequence[Step], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Each speaker's two recordings in turn, through the steps and rounded to 16 bits."""
    for samples in (samples for *_, recordings in speakers for samples in recordings):
        for step in steps:
            samples = step(samples, rng)
        yield (np.round(16384 * samples / np.abs(samples).max()) / 32768).astype(np.float32)


def trials(model: Verifier, speakers: Sequence[Speaker], steps: Sequence[Step]) -> tuple[np.ndarray, np.ndarray]:
    """The LLRs and labels of each speaker against themselves and against strangers."""
    rng, count = np.random.default_rng(0), len(speakers)
    embedded, faults = model.embed_usable(Supplied(each, RATE) for each in through(speakers, steps, rng))
    llrs, usable = np.zeros((2 * count, 2 * count)), [place for place in range(2 * count) if place not in faults]
    if embedded is not None:
        llrs[np.ix_(usable, usable)] = model.score(model.enroll(embedded, [1] * len(usable)), embedded)
    strangers = [(a, b) for a in range(count) for b in range(count) if a != b and speakers[a][1] == speakers[b][1]]
    chosen = [strangers[at] for at in rng.permutation(len(strangers))[:STRANGER_TRIALS]]
    known, questioned = np.array([(a, a) for a in range(count)] + chosen).T
    return llrs[2 * known, 2 * questioned + 1], known == questioned


def adapted(model: Verifier, speakers: Sequence[Speaker]) -> Verifier:
    from ivkit.pipeline import adapt

    with tempfile.TemporaryDirectory() as folder:
        for name, _, recordings in speakers:
            Path(folder, name).mkdir()
            for number, samples in enumerate(recordings):
                soundfile.write(Path(folder, name, f"{number}.wav"), samples, RATE, "FLOAT")
        Path(folder, "spk2gender").write_text("".join(f"{name} {sex}\n" for name, sex, _ in speakers))
        return adapt(model, folder)


def main(data: Path, model: Verifier, wanted: Sequence[str]) -> None:
    readers, babble = list(librispeech(data / "LibriSpeech")), noise(data / "noise/babble/babble_10.flac", 10)
    folders = sorted(path for path in (data / "an4").iterdir() if path.is_dir())
    spellers, street = list(an4(folders[::2])), noise(next((data / "noise/environment").glob("city*")), 10)
    cases = {
        "clean": (readers, []),
        "telephone": (readers, [telephone]),
        "telephone+babble": (readers, [babble, telephone]),
        "room": (readers, [room]),
        "an4": (spellers, []),
        "suppressor": (readers, [street, suppressor]),
        "loudspeaker": (readers, [loudspeaker]),
        "vocoder": (readers, [vocoder]),
        "tape": (readers, [tape]),
        "adapted": (spellers, []),
    }
    for case in wanted or cases:
        own = adapted(model, list(an4(folders[1::4][:20]))) if case == "adapted" else model
        llrs, same = trials(own, *cases[case])
        over = [100 * np.mean(llrs[~same] > np.log(ratio)) for ratio in (10, 100)]
        print(
            f"{case:17} Cllr {cllr(llrs, same):.2f} (minimum {min_cllr(llrs, same):.2f}); strangers over 10: "
            f"{over[0]:.1f} %, over 100: {over[1]:.1f} %; no ratio: {100 * np.mean(llrs == 0):.0f} %",
            flush=True,
        )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Verifier.load(sys.argv[2]), sys.argv[3:])
