"""Commands from file to file: start-up on small inputs, and lists with millions of trials."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
from chain import core
from timing import IVKIT, command, show

from ivkit.pipeline.formats.vectors import Vectors, write_vectors


def write_list(path: Path, frame: pl.DataFrame) -> Path:
    frame.write_csv(path, separator=" ", include_header=False, float_precision=5)
    return path


def all_pairs(models: int, tests: int) -> pl.DataFrame:
    """Utterance n belongs to speaker n mod `models`."""
    left = pl.DataFrame({"m": np.arange(models)}).with_columns(model=pl.format("utt{}", "m").cast(pl.Categorical))
    right = pl.DataFrame({"t": models + np.arange(tests)}).with_columns(
        test=pl.format("utt{}", "t").cast(pl.Categorical)
    )
    label = pl.when(pl.col("t") % models == pl.col("m")).then(pl.lit("target")).otherwise(pl.lit("nontarget"))
    return left.join(right, how="cross").select("model", "test", label=label.cast(pl.Categorical))


def write_scored(folder: Path, models: int, tests: int) -> tuple[Path, Path]:
    """Scores and trials, in different orders."""
    trials = all_pairs(models, tests)
    scores = np.random.default_rng(0).normal(np.where(trials["label"] == "target", 4, -4), 3)
    shuffled = trials.select("model", "test", score=scores).sample(fraction=1, shuffle=True, seed=0)
    return write_list(folder / "scores", shuffled), write_list(folder / "trials", trials)


def write_embeddings(folder: Path, speakers: int, count: int, dim: int) -> tuple[Path, Path]:
    rng, labels, ids = np.random.default_rng(0), np.arange(count) % speakers, [f"utt{n}" for n in range(count)]
    vectors = (rng.normal(0, 0.5, (speakers, dim))[labels] + rng.normal(size=(count, dim))).astype(np.float32)
    write_vectors(folder / "vectors.ark", Vectors(ids, vectors, None))
    return folder / "vectors.ark", write_list(folder / "utt2spk", pl.DataFrame([ids, labels]))


def startup(data: Path, work: Path) -> None:
    """The best of three runs of each command on a small input. The paper-size model is the one that `chain` left."""
    folder, (first, second) = work / "small", sorted((core(data, work) / "wav").iterdir())[:2]
    folder.mkdir(exist_ok=True)
    (scores, trials), (vectors, utt2spk) = write_scored(folder, 20, 100), write_embeddings(folder, 20, 200, 50)
    pair, demo = ("--enroll", first, "--test", second), folder / "demo"
    commands = {
        "--help": ("--help",),
        "run demo, cached": ("run", "demo", "--exp-dir", demo),
        "status": ("status", demo),
        "eval, 2,000 trials": ("eval", scores, trials),
        "calibrate train": ("calibrate", "train", scores, "--trials", trials, "-o", folder / "calibration.npz"),
        "backend train": ("backend", "train", vectors, utt2spk, folder / "backend.npz"),
        "backend score": ("backend", "score", folder / "backend.npz", vectors, trials, folder / "scored"),
        "add-noise": ("add-noise", first, folder / "noisy.wav", "--noise", second, "--snr", 6),
        "extract": ("extract", demo / "model.npz", first, "-o", folder / "one.npz"),
        "verify, the demo's model": ("verify", demo / "model.npz", *pair),
        "verify, a paper-size model": ("verify", work / "chain/model.npz", *pair),
    }
    for name, words in commands.items():
        show(name, min(command(IVKIT, *words) for _ in range(3)))


def lists(data: Path, work: Path) -> None:
    """Six million trials scored beside Kaldi, with one full-rank model, and 35 million evaluated."""
    folder = work / "lists"
    folder.mkdir(exist_ok=True)
    vectors, utt2spk = write_embeddings(folder, 1000, 7000, 600)
    trials = write_list(folder / "pairs", all_pairs(1000, 6000).drop("label"))
    command(IVKIT, "backend", "train", vectors, utt2spk, folder / "backend.npz")
    command(IVKIT, "backend", "export", folder / "backend.npz", folder, "--to", "kaldi")
    ours = min(command(IVKIT, "backend", "score", folder / "plda", vectors, trials, folder / "ours") for _ in range(2))
    show("backend score, 6 million trials of 600 dimensions", ours)
    if shutil.which("ivector-plda-scoring"):
        kaldi = command(
            "ivector-plda-scoring", folder / "plda", f"ark:{vectors}", f"ark:{vectors}", trials, folder / "kaldi"
        )
        show("ivector-plda-scoring", f"{kaldi}, {kaldi.seconds / ours.seconds:.0f} times as long")
    show("eval, 35 million trials", command(IVKIT, "eval", *write_scored(folder, 1000, 35_000)))
    shutil.rmtree(folder)
