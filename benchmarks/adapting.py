"""Measure what `adapt` on speech like the training speech does to a model's ratios, and to its guard.

usage: python benchmarks/adapting.py DATA MODEL [FOLDER]

Each of five draws adapts to 20 of LibriSpeech's test-clean speakers. The test-other speakers judge it as in
mismatch_cases.py: as recorded, with simulated mains hum, and with a steady tone. FOLDER gets the adapted models.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from mismatch_cases import RATE, Step, librispeech, sexes, trials

from ivkit.evaluation import cllr
from ivkit.pipeline import Verifier, adapt

DRAWS, SPEAKERS = 5, 20


def tones(*hertz: float) -> Step:
    """A steady sound, 10 dB below the speech."""

    def add(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        waves = np.sin(2 * np.pi * np.outer(np.arange(len(samples)) / RATE, hertz)) @ np.power(hertz, -0.5)
        return samples + waves * samples.std() / waves.std() * 10**-0.5

    return add


CASES = {"as recorded": [], "hum": [tones(*range(50, 2000, 100))], "1.7 kHz": [tones(1700)]}


def draw_reference(root: Path, folder: Path, seed: int) -> Path:
    speakers, sex = sorted((root / "test-clean").iterdir()), sexes(root)
    chosen = [speakers[at] for at in np.random.default_rng(seed).permutation(len(speakers))[:SPEAKERS]]
    for speaker in chosen:
        (folder / speaker.name).symlink_to(speaker.resolve())
    (folder / "spk2gender").write_text("".join(f"{each.name} {sex[each.name].lower()}\n" for each in chosen))
    return folder


def main(root: Path, model: Verifier, output: Path | None) -> None:
    judges = list(librispeech(root, "test-other"))

    def show(title: str, each: Verifier) -> None:
        for case, steps in CASES.items():
            llrs, same = trials(each, judges, steps)
            print(f"{title:18} {case:12} Cllr {cllr(llrs, same):.3f}; over 10: {np.mean(llrs[~same] > np.log(10)):.1%}")

    show("before", model)
    for draw in range(DRAWS):
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            adapted = adapt(model, draw_reference(root, Path(folder), draw))
        show(f"draw {draw}, {time.perf_counter() - start:.0f} s", adapted)
        if output:
            adapted.save(output / f"adapted{draw}.npz")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(Path(sys.argv[1], "LibriSpeech"), Verifier.load(sys.argv[2]), Path(sys.argv[3]) if sys.argv[3:] else None)
