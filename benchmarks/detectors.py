"""Accuracy of the speech detectors in noise, and of removing the other talker, on mixtures of real speech.

usage: python benchmarks/detectors.py DATA

DATA holds LibriSpeech/test-clean and the noise recordings noise/babble and noise/hvac.
The reference marks the frames of the clean speech that are within 30 dB of its loudest 100 ms.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ivkit.features import AUDIO_SUFFIXES, FrontEnd, add_noise, read_audio, remove_crosstalk, remove_interviewer

RATE = 8000
REFERENCE = FrontEnd(detector="energy", energy_range_db=30)
DETECTORS = {name: FrontEnd(detector=name) for name in ("vq", "ltsd", "energy")}

Removal = Callable[[FrontEnd, np.ndarray, np.ndarray], np.ndarray]

# The method, the other talker in the target channel, the target in the reference channel, and that channel's gain (dB).
SCENES: dict[str, tuple[Removal, float, float, float]] = {
    "call": (remove_crosstalk, -15, -15, 0),
    "interview": (remove_interviewer, -3, -25, -20),
    "interview, target loud in the reference": (remove_interviewer, -3, -12, -20),
}


def recordings(folder: Path, count: int) -> list[np.ndarray]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix in AUDIO_SUFFIXES)
    return [read_audio(path, sample_rate=RATE) for path in paths[:count]]


def speakers(data: Path, count: int, utterances: int) -> list[list[np.ndarray]]:
    return [recordings(folder, utterances) for folder in sorted((data / "LibriSpeech/test-clean").iterdir())[:count]]


def detection(front_end: FrontEnd, speech: list[np.ndarray], noises: list[np.ndarray], snr_db: float) -> np.ndarray:
    """Percentages of all frames labelled rightly, of speech frames found, and of pause frames dropped."""
    truths, founds = [], []
    for number, clean in enumerate(speech):
        # Read speech has few pauses, so each utterance gets two seconds of them, as a conversation would have.
        clean = np.pad(clean, RATE)
        noisy = add_noise(clean, noises[number % len(noises)], RATE, snr_db=snr_db, seed=number).samples
        truths.append(REFERENCE.detect(clean))
        founds.append(front_end.detect(noisy))
    truth, found = np.concatenate(truths), np.concatenate(founds)
    return 100 * np.array([np.mean(found == truth), found[truth].mean(), 1 - found[~truth].mean()])


def take_turns(target: list[np.ndarray], other: list[np.ndarray]) -> np.ndarray:
    """Two equally loud tracks (2, n): turns of up to 8 s and 4 s, the other talker coming in 0.3 s early."""
    tracks = np.zeros((2, 13 * RATE * len(target)), np.float32)
    at = 0
    for turns in zip(target, other, strict=True):
        for track, turn, seconds, gap in zip(tracks, turns, (8, 4), (-0.3, 0.4), strict=True):
            turn = turn[: seconds * RATE]
            track[at : at + len(turn)] += 0.05 * turn / turn.std()
            at += len(turn) + round(gap * RATE)
    return tracks[:, :at]


def removal(front_end: FrontEnd, talkers: list[list[np.ndarray]], scene: str) -> np.ndarray:
    """Percentages of the other talker's solo frames removed, and of the target's solo frames kept."""
    remove, *levels_db = SCENES[scene]
    leak, back_leak, gain = 10 ** (np.array(levels_db) / 20)
    rng = np.random.default_rng(0)
    removed, kept = [], []
    for pair in zip(talkers[::2], talkers[1::2], strict=True):
        target, other = take_turns(*pair)
        hiss = rng.normal(0, 2e-4, (2, len(target)))
        speech = remove(front_end, target + leak * other + hiss[0], gain * (other + back_leak * target + hiss[1]))
        ours, theirs = REFERENCE.detect(target), REFERENCE.detect(other)
        removed.append(~speech[theirs & ~ours])
        kept.append(speech[ours & ~theirs])
    return 100 * np.array([np.concatenate(removed).mean(), np.concatenate(kept).mean()])


def main(data: Path) -> None:
    def row(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|")

    talkers = speakers(data, 40, 5)
    speech = [utterance for talker in talkers for utterance in talker[:2]]
    print("Frame accuracy in % (speech found, pauses dropped)")
    row("Noise", "SNR", *DETECTORS)
    for kind in ("babble", "hvac"):
        noises = recordings(data / "noise" / kind, 20)
        for snr_db in (15, 6):
            results = (detection(front_end, speech, noises, snr_db) for front_end in DETECTORS.values())
            row(kind, f"{snr_db} dB", *("{:.1f} ({:.0f}, {:.0f})".format(*result) for result in results))
    print("\nSolo frames in %: the other talker's removed, the target's kept")
    row("Scene", *DETECTORS)
    for scene in SCENES:
        row(scene, *("{:.1f}, {:.1f}".format(*removal(front_end, talkers, scene)) for front_end in DETECTORS.values()))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
