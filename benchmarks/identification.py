"""How often `identify` names the right person and a stranger, and how long a search among 100,000 people takes.

usage: python benchmarks/identification.py DATA MODEL [accuracy] [search]

DATA holds LibriSpeech/. MODEL is a model.npz that was not trained on test-clean or test-other.

accuracy: 30 of the test speakers who have two chapters are enrolled, each on the first 10 s of their first chapter.
They are tested on their other chapters, and all other test speakers are strangers. The result depends much on the
tests' length, so two kinds are tried. Five galleries are drawn, since 30 people are few.

search: the gallery holds 100,000 vectors drawn from a Gaussian fitted to real ones, which cost the same to search.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import IVKIT, command, show

from ivkit.features import read_audio
from ivkit.pipeline import Embedded, Gallery, Verifier
from ivkit.pipeline.corpora import find_audio

ENROLLED, STRETCH_S, GALLERIES = 30, 10, 5
CROWD = 100_000


def chapters(data: Path) -> dict[str, list[list[Path]]]:
    """The files of each chapter of each test speaker."""
    speakers = sorted(path for name in ("test-clean", "test-other") for path in (data / "LibriSpeech" / name).iterdir())
    return {speaker.name: [find_audio(chapter) for chapter in sorted(speaker.iterdir())] for speaker in speakers}


def stretches(files: list[Path], rate: int, count: int) -> list[np.ndarray]:
    """Up to `count` consecutive stretches of 10 s, from the start of a chapter."""
    samples, length = np.empty(0, np.float32), STRETCH_S * rate
    for path in files:
        if len(samples) < count * length:
            samples = np.append(samples, read_audio(path, sample_rate=rate))
    return [samples[at * length : (at + 1) * length] for at in range(min(count, max(1, len(samples) // length)))]


def accuracy(data: Path, model: Path, work: Path) -> None:
    verifier, files = Verifier.load(model), chapters(data)
    repeated, rate = [speaker for speaker, own in files.items() if len(own) > 1], verifier.sample_rate
    openings = verifier.embed([stretches(files[speaker][0], rate, 1)[0] for speaker in repeated])
    galleries = [Gallery(work / f"{seed}.db") for seed in range(GALLERIES)]
    for seed, gallery in enumerate(galleries):
        chosen = np.random.default_rng(seed).permutation(len(repeated))[:ENROLLED]
        gallery.add(verifier, [repeated[at] for at in chosen], openings[chosen])
    kinds = {
        "stretches of 10 s": lambda chapter: stretches(chapter, rate, 3),
        "single utterances": lambda chapter: chapter[:: -(-len(chapter) // 6)],
    }
    for kind, tests_of in kinds.items():
        trials = [
            (speaker, number, audio)
            for speaker, own in files.items()
            for number, chapter in enumerate(own)
            for audio in tests_of(chapter)
        ]
        speakers, numbers, audio = zip(*trials, strict=True)
        tests, speakers, shares = verifier.embed(audio), np.array(speakers), []
        for gallery in galleries:
            named = np.array([answer.speaker or "" for answer in gallery.identify(verifier, tests)])
            strangers, right, some = ~np.isin(speakers, list(gallery.speakers())), named == speakers, named != ""
            known = ~strangers & (np.array(numbers) > 0)
            shares.append([right[known].mean(), (some & ~right)[known].mean(), some[strangers].mean()])
        print(f"{len(trials):,} {kind}, with a median of {np.median(tests.measures['seconds']):.1f} s of speech")
        titles = ("enrolled people named rightly", "enrolled people given another's name", "strangers given a name")
        for title, values in zip(titles, 100 * np.transpose(shares), strict=True):
            show(f"  {title}", f"{values.mean():.1f} % (galleries from {values.min():.1f} to {values.max():.1f})")


def search(data: Path, model: Path, work: Path) -> None:
    verifier, files = Verifier.load(model), chapters(data)
    real = verifier.embed([chapter[0] for own in files.values() for chapter in own])
    mean, rng = real.vectors.mean(axis=0), np.random.default_rng(0)
    drawn = mean + real.vectors.std(axis=0) * rng.standard_normal((CROWD, len(mean)), np.float32)
    crowd = Embedded(drawn, real[rng.integers(len(real), size=CROWD)].measures)
    speaker, (chapter, *_) = next(iter(files.items()))
    seconds = []
    for size in (1, CROWD):
        gallery = Gallery(work / f"crowd{size}.db")
        gallery.add(verifier, [f"person {number}" for number in range(size - 1)] + [speaker], crowd[np.arange(size)])
        costs = [command(IVKIT, "identify", model, gallery.path, chapter[1]) for _ in range(3)]
        show(f"identify among {size:,} ({gallery.path.stat().st_size / 1e6:.0f} MB)", min(costs))
        seconds.append(min(costs).seconds)
    show("the search adds", f"{seconds[1] - seconds[0]:.2f} s")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (accuracy, search)}
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= set(sections):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[3:] or sections:
            sections[name](Path(sys.argv[1]), Path(sys.argv[2]), Path(folder))
