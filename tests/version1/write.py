"""Write the fixtures in this folder. Run it with ivkit 0.1 (commit 8de386f) installed: `python write.py FOLDER`.

All speech is synthetic. The tests import the corpora from here, and compare today's ivkit with what was written.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from ivkit.pipeline import Verifier, find_recipe
from ivkit.pipeline.calibrate_files import apply_calibration, train_calibration
from ivkit.pipeline.corpora import read_corpus, write_manifest, write_synthetic_corpus
from ivkit.pipeline.embeddings import score_trials, train_backend
from ivkit.pipeline.formats.vectors import Vectors, write_vectors

SMALL = {"ubm.components": 8, "ubm.iterations": 2, "ubm.frames_per_component": None, "ivector.dim": 10}
RUNS = {
    "demo": ("demo", SMALL),
    "baseline": ("baseline", SMALL),
    "gmm-ubm": ("baseline", SMALL | {"plda.scorer": "gmm-ubm"}),
    "pooled": ("baseline", SMALL | {"plda.rule": "pooled-session"}),
    "multi-session": ("baseline", SMALL | {"plda.rule": "multi-session"}),
    "tuned": ("tuned", SMALL | {"ubm.components": 2}),
    "rajan2014": ("rajan2014", SMALL | {"rajan.draws": 3, "rajan.segment_seconds": 2}),
    "villalba2013": ("villalba2013", SMALL | {"villalba.longest_s": 6}),
}
MODELS = ("baseline", "gmm-ubm", "pooled", "multi-session", "tuned")
SESSIONS = [3, 3, 3, 3, 3, 2, 2, 1, 1, 1, 1]


def write_corpus(folder):
    """A manifest of eleven speakers of each sex."""
    write_synthetic_corpus(folder / "voices", speakers=2 * len(SESSIONS), sessions=3, utterances=3, seconds=2)
    number = pl.col("speaker").rank("dense").cast(int) - 1
    table = read_corpus(folder / "voices").utterances
    sessions = pl.lit(pl.Series(SESSIONS)).gather(number // 2)
    table = table.filter(pl.col("session").rank("dense").over("speaker") <= sessions)
    write_manifest(folder / "voices.csv", table.with_columns(sex=(number % 2).replace_strict({0: "f", 1: "m"})))
    return folder / "voices.csv"


def run(name, manifest, folder):
    recipe, settings = RUNS[name]
    find_recipe(recipe).run(data=None if name == "demo" else manifest, exp_dir=folder, settings=settings)


def recordings(folder):
    return [folder / f"voices/speaker{speaker:03}/session{n:02}/00.wav" for speaker in range(4) for n in range(3)]


def llrs(model, paths):
    return [model.verify(paths[:count], test) for count in (1, 2) for test in paths[2:]]


def main(out, work):
    manifest, scores, answers = write_corpus(work), {}, {}
    for name in RUNS:
        run(name, manifest, work / name)
        if (work / name / "scores.txt").exists():
            scores[name] = np.loadtxt(work / name / "scores.txt", usecols=2, dtype=np.float32)
        else:
            tables = json.loads((work / name / "results.json").read_text())["tables"]
            cells = [cell for table in tables.values() for row in table["numbers"] for cell in row]
            scores[name] = np.array([number for cell in cells for number in cell], np.float32)
    np.savez_compressed(out / "scores.npz", **scores)
    shutil.copy(work / "baseline/results.json", out)
    for name in MODELS:
        shutil.copy(work / name / "model.npz", out / f"{name}.npz")
        answers[name] = llrs(Verifier.load(out / f"{name}.npz"), recordings(work))
    (out / "llrs.json").write_text(json.dumps(answers) + "\n")

    paths, model = sorted((work / "voices").rglob("0[01].wav"))[:60], Verifier.load(out / "baseline.npz")
    ids = ["-".join(path.with_suffix("").parts[-3:]) for path in paths]
    write_vectors(out / "vectors.npz", Vectors(ids, model.extract(paths), model.fingerprint))
    (work / "utt2spk").write_text("".join(f"{name} {name[:10]}\n" for name in ids[:42]))
    lines = [f"{a} {b} {'non' * (a[:10] != b[:10])}target {b[18:20]}\n" for a in ids[42::6] for b in ids[43:] if a != b]
    (out / "trials.txt").write_text("".join(["model test label room\n", *lines]))
    train_backend(out / "vectors.npz", work / "utt2spk", out / "backend.npz", normalization="s-norm")
    score_trials(out / "backend.npz", out / "vectors.npz", out / "trials.txt", out / "scores.txt")
    train_calibration([out / "scores.txt"], out / "trials.txt", out / "calibration.npz", by=["room"], min_targets=3)
    apply_calibration(out / "calibration.npz", [out / "scores.txt"], out / "calibrated.txt", trials=out / "trials.txt")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(Path(sys.argv[1]), Path(work))
