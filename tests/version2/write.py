"""Write the fixtures in this folder. Run it with ivkit 0.2 (commit 560e1b0) installed: `python write.py FOLDER`.

All speech is synthetic, and the network has random weights. The tests import the corpora from here, and compare
today's ivkit with what was written.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from ivkit.features import FilterBanks, FrameFunction
from ivkit.pipeline import Gallery, Settings, Verifier, adapt, find_recipe, recipe, run_system
from ivkit.pipeline.calibrate_files import apply_calibration, train_calibration
from ivkit.pipeline.corpora import write_synthetic_corpus
from ivkit.pipeline.embeddings import score_trials, train_backend
from ivkit.pipeline.formats.vectors import Vectors, write_vectors

SMALL = {"ubm.components": 8, "ubm.iterations": 2, "ivector.dim": 12}
RUNS = {
    "baseline": ("baseline", SMALL),
    "gmm-ubm": ("baseline", SMALL | {"plda.scorer": "gmm-ubm"}),
    "pooled": ("baseline", SMALL | {"plda.rule": "pooled-session"}),
    "tuned": ("tuned", SMALL | {"ubm.components": 2}),
}
MODELS = (*RUNS, "adapted", "network", "function")


def bands(samples):
    frames = FilterBanks(sample_rate=8000, bands=12).extract(samples)
    return frames - frames.mean()


FUNCTION = FrameFunction("bands", bands)


def write_strangers(folder):
    """Four speakers whom no model has heard, with three files each."""
    write_synthetic_corpus(folder / "strangers", speakers=4, sessions=3, utterances=1, seconds=3, seed=2)
    return sorted((folder / "strangers").rglob("*.wav"))


def write_reference(folder):
    return write_synthetic_corpus(folder / "reference", speakers=24, sessions=3, utterances=1, seconds=3, seed=1)


def llrs(model, paths):
    return [model.verify(paths[:count], test) for count in (1, 2) for test in paths[2:]]


def main(out, work):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from networks import write_network

    voices = write_synthetic_corpus(work / "voices", speakers=30, sessions=3, utterances=2, seconds=3)
    paths, reference = write_strangers(work), write_reference(work)
    own = recipe(Settings().change(SMALL))(lambda run: run_system(run, run.corpus(), title="", front_end=FUNCTION))
    own.run(data=voices, exp_dir=work / "function")
    for name, (kind, settings) in RUNS.items():
        find_recipe(kind).run(data=voices, exp_dir=work / name, settings=settings)
    for name in (*RUNS, "function"):
        shutil.copy(work / name / "model.npz", out / f"{name}.npz")
    shutil.copy(work / "baseline/results.json", out)
    adapt(out / "baseline.npz", reference).save(out / "adapted.npz")
    adapt(write_network(work / "network.onnx", dim=32), reference).save(out / "network.npz")
    answers = {name: llrs(Verifier.load(out / f"{name}.npz", FUNCTION), paths) for name in MODELS}

    model, gallery = Verifier.load(out / "baseline.npz"), Gallery(out / "gallery.db")
    gallery.path.unlink(missing_ok=True)
    for number, name in enumerate(("Ann", "Zoë", "Bob")):
        gallery.enroll(model, name, paths[3 * number : 3 * number + 2])
    found = gallery.identify(model, paths[2::3])
    answers["gallery"] = [{each.speaker: each.llr for each in answer.candidates} for answer in found]
    (out / "llrs.json").write_text(json.dumps(answers) + "\n")

    paths = sorted(reference.rglob("*.wav"))
    ids, embedded = ["-".join(path.parts[-3:-1]) for path in paths], model.embed(paths)
    write_vectors(out / "vectors.npz", Vectors(ids, embedded.vectors, model.fingerprint, embedded.measures))
    (work / "utt2spk").write_text("".join(f"{name} {name[:10]}\n" for name in ids[:48]))
    lines = [f"{a} {b} {'non' * (a[:10] != b[:10])}target\n" for a in ids[48::3] for b in ids[48:] if a != b]
    trials = out / "trials.txt"
    trials.write_text("".join(lines))
    train_backend(out / "vectors.npz", work / "utt2spk", out / "backend.npz", normalization="adaptive")
    score_trials(out / "backend.npz", out / "vectors.npz", trials, out / "scores.txt")
    score_trials(out / "baseline.npz", out / "vectors.npz", trials, out / "llrs.txt")
    train_calibration([out / "scores.txt"], trials, out / "calibration.npz")
    apply_calibration(out / "calibration.npz", [out / "scores.txt"], out / "calibrated.txt")
    assert np.ptp([llr for name in MODELS for llr in answers[name]]) > 2


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(Path(sys.argv[1]), Path(work))
