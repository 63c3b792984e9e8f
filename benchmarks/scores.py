"""`eval`, `calibrate` and `compare` on score files of 2,000 trials and of 10 million."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
from commands import all_pairs, write_list
from timing import IVKIT, command, show

SIZES = ((20, 100), (1000, 10_000))


def write_systems(folder: Path, models: int, tests: int) -> None:
    """`trials`, `utt2dur`, and the scores `a` and `b` in other orders. Longer tests are told apart better."""
    rng, trials = np.random.default_rng(0), all_pairs(models, tests)
    seconds = np.exp(rng.uniform(1, 4, models + tests))
    write_list(folder / "trials", trials)
    write_list(folder / "utt2dur", pl.DataFrame([[f"utt{n}" for n in range(len(seconds))], seconds]))
    gaps = np.where(trials["label"] == "target", 0.5, -0.5) * np.tile(np.log(seconds[models:]), models)
    for seed, name in enumerate("ab"):
        scored = trials.select("model", "test", score=rng.normal(gaps) * (1 + seed))
        write_list(folder / name, scored.sample(fraction=1, shuffle=True, seed=seed))


def scores(data: Path, work: Path, sizes: tuple[tuple[int, int], ...] = SIZES) -> None:
    """Each command on simulated scores; the best of three runs on the small list."""
    folder = work / "scores"
    a, b, trials, fusion, quality = (folder / name for name in ("a", "b", "trials", "fusion.npz", "quality.npz"))
    durations, train = ("--utterances", folder / "utt2dur"), ("calibrate", "train", "--trials", trials)
    commands = {
        "eval": ("eval", a, trials),
        "eval by duration, with a report": (
            "eval",
            a,
            trials,
            *durations,
            "--by",
            "dur",
            "--report",
            folder / "e.html",
        ),
        "calibrate train, two systems": (*train, a, b, "-o", fusion),
        "calibrate apply, two systems": ("calibrate", "apply", fusion, a, b, "-o", folder / "llrs"),
        "calibrate train, by duration": (*train, a, *durations, "--quality", "dur", "-o", quality),
        "compare, with a report": ("compare", a, b, "--trials", trials, "--report", folder / "c.html"),
    }
    for models, tests in sizes:
        folder.mkdir(exist_ok=True)
        write_systems(folder, models, tests)
        for name, words in commands.items():
            repeats = 3 if models * tests < 100_000 else 1
            show(f"{name}, {models * tests:,} trials", min(command(IVKIT, *words) for _ in range(repeats)))
        shutil.rmtree(folder)
