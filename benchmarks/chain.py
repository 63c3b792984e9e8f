"""Audio to scores on the `core` protocol, beside Kaldi and at ten times the training set."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
from timing import IVKIT, Cost, blas_setting, command, show

from ivkit.pipeline.corpora import AddNoise, NoiseBank, concat, derive, read_corpus, with_role, write_manifest

HERE = Path(__file__).parent
LIKE_KALDI = ("--set", "features.shift_ms=10", "--set", "features.detector=energy")
STAGES = {
    "front end": (["features"], ["features"]),
    "UBM": (["ubm"], ["ubm"]),
    "posteriors, extractor and extraction": (
        ["stats", "extractor", "ivectors"],
        ["posteriors", "extractor", "ivectors"],
    ),
    "  of which extractor training": (["extractor"], ["extractor"]),
    "back end and scores": (["plda", "scores"], ["plda", "scoring"]),
    "calibration": (["calibration"], []),
}


def core(data: Path, work: Path) -> Path:
    """The protocol as Kaldi lists over WAV files, which both toolkits read."""
    if not (work / "core/trials").exists():
        command(sys.executable, HERE / "core_protocol.py", data / "LibriSpeech", work / "core")
    return work / "core"


def cold_run(data: Path, folder: Path, *options: str, recipe: str = "baseline") -> Cost:
    shutil.rmtree(folder, ignore_errors=True)
    return command(IVKIT, "run", recipe, "--data", data, "--exp-dir", folder, *options)


def kaldi_figures(lists: Path, work: Path, sizes: tuple[int, int]) -> dict[str, float]:
    """Each stage's seconds and the EER. At the large size Kaldi takes an hour, so its output is kept."""
    kept = work / f"kaldi-{sizes[0]}-{sizes[1]}-{blas_setting()}.txt"
    if not kept.exists() and shutil.which("ivector-extract"):
        words = [HERE / "kaldi_baseline.sh", lists, work / "kaldi", *map(str, sizes)]
        kept.write_bytes(subprocess.check_output(words))
    lines = kept.read_text().splitlines() if kept.exists() else []
    return {line.split()[0]: float(line.split()[1]) for line in lines}


def beside(kaldi: dict[str, float], cost: Cost, folder: Path) -> None:
    results = json.loads((folder / "results.json").read_text())
    rows = {name: (sum(results["seconds"][stage] for stage in ours), theirs) for name, (ours, theirs) in STAGES.items()}
    for name, (seconds, theirs) in (rows | {"whole command": (cost.seconds, ["total"])}).items():
        other = sum(kaldi.get(stage, 0) for stage in theirs)
        show(
            name, f"{seconds:.1f} s" + (f"; Kaldi {other:.0f} s, {other / seconds:.1f} times as long" if other else "")
        )
    disk = sum(path.stat().st_size for path in (folder / "cache").rglob("*") if path.is_file())
    show("peak memory, and the cache", f"{cost.memory_gb:.2f} GB, {disk / 1e9:.2f} GB")
    show("EER", f"{results['eer_percent']:.2f} %" + (f"; Kaldi {kaldi['EER']:.2f} %" if kaldi else ""))
    show("Cllr, and its minimum", f"{results['cllr']:.3f}, {results['min_cllr']:.3f}")


def chain(data: Path, work: Path) -> None:
    """1024 components by 600 dimensions, from an empty cache."""
    lists = core(data, work)
    beside(kaldi_figures(lists, work, (1024, 600)), cold_run(lists, work / "chain", *LIKE_KALDI), work / "chain")


def small(data: Path, work: Path) -> None:
    """256 by 100, and then `tuned` beside the same run of Kaldi."""
    lists, sizes = core(data, work), ("--set", "ubm.components=256", "--set", "ivector.dim=100")
    kaldi = kaldi_figures(lists, work, (256, 100))
    beside(kaldi, cold_run(lists, work / "small-run", *LIKE_KALDI, *sizes), work / "small-run")
    print("tuned")
    beside(kaldi, cold_run(lists, work / "tuned-run", recipe="tuned"), work / "tuned-run")


def exact(data: Path, work: Path) -> None:
    """The same with five exact iterations, on the cache that `chain` left."""
    options = (*LIKE_KALDI, "--set", "ivector.exact_iterations=5")
    command(IVKIT, "run", "baseline", "--data", core(data, work), "--exp-dir", work / "chain", *options)
    results = json.loads((work / "chain/results.json").read_text())
    show(
        "five exact iterations",
        f"extractor {results['seconds']['extractor']:.1f} s, EER {results['eer_percent']:.2f} %",
    )


def scale(data: Path, work: Path) -> None:
    """The training set, and the same with nine noisy copies, to i-vectors with one exact iteration."""
    training = with_role(read_corpus(core(data, work)).utterances, "extractor")
    noise = AddNoise(files=NoiseBank.from_folder(data / "noise").files("babble", "train"), snr_db=6, snr_range_db=14)
    evaluation = with_role(read_corpus(core(data, work)).utterances, "test").gather_every(50)
    evaluation = evaluation.with_columns(roles=pl.lit(["test"]))
    costs = []
    for copies in (1, 10):
        noisy = (derive(training, f"noisy{copy}", noise) for copy in range(1, copies))
        write_manifest(work / "scale.csv", concat(evaluation, training, *noisy))
        options = ("--set", "features.detector=energy", "--set", "ivector.iterations=1", "--until", "ivectors")
        costs.append(cold_run(work / "scale.csv", work / "scale", *options))
        show(f"{copies * training.height} training utterances", costs[-1])
    show("ten times the data takes", f"{costs[1].seconds / costs[0].seconds:.1f} times as long")
    shutil.rmtree(work / "scale")
