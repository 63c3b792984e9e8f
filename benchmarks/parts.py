"""What Kaldi lacks, through the Python interface, on a small and a large input."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from chain import core
from timing import best_seconds, show

from ivkit.evaluation import Calibration, ScoredTrials
from ivkit.features import FrontEnd, add_noise, read_audio
from ivkit.pipeline.reports import Report
from ivkit.plda import RULES, Backend

Steps = dict[str, Callable[[], object]]


def audio_steps(speech: np.ndarray, noise: np.ndarray) -> Steps:
    front_ends = {f"front end, {name} detector": FrontEnd(detector=name) for name in ("energy", "vq", "ltsd")}
    front_ends["front end, energy detector and warping"] = FrontEnd(detector="energy", normalization="warp")
    steps: Steps = {name: partial(front_end.extract, speech) for name, front_end in front_ends.items()}
    return steps | {"noise addition": partial(add_noise, speech, noise, 8000, snr_db=6)}


def vector_steps(speakers: int, dim: int, report: Path) -> Steps:
    """20 training vectors a speaker; as many models of 5 vectors, against 10 tests each."""
    rng = np.random.default_rng(0)
    vectors = (rng.normal(0, 0.2, (speakers, 1, dim)) + rng.normal(size=(speakers, 20, dim))).reshape(-1, dim)
    labels, channels = np.arange(speakers).repeat(20), rng.integers(6, size=len(vectors))
    models, tests = list(vectors.reshape(speakers, 20, dim)[:, :5]), vectors[::2]
    plain, multi = Backend().fit(vectors, labels), Backend(rank=min(100, speakers - 1)).fit(vectors, labels, channels)
    sides = np.arange(speakers).repeat(len(tests)), np.tile(labels[::2], speakers)
    targets = sides[0] == sides[1]
    trials = ScoredTrials(rng.normal(np.where(targets, 4, -4), 3), targets, *sides)

    def write_report() -> None:
        page = Report("benchmark")
        page.add_score_plots(trials)
        page.write(report)

    model_channels = list(channels.reshape(speakers, 20)[:, :5])
    return {
        "PLDA training": partial(Backend().fit, vectors, labels),
        **{
            f"{rule} scores": partial(plain.score_matrix, models, tests, rule=rule)
            for rule in RULES
            if rule != "pooled-session"
        },
        "multi-channel PLDA training": partial(multi.fit, vectors, labels, channels),
        "multi-channel scores": partial(
            multi.score_matrix, models, tests, enroll_channels=model_channels, test_channels=channels[::2]
        ),
        "calibration": partial(Calibration().fit, trials.scores, trials.labels),
        "metrics with intervals": trials.measure,
        "report with plots": write_report,
    }


def parts(data: Path, work: Path) -> None:
    speech = np.concatenate(
        [read_audio(path, sample_rate=8000) for path in sorted((core(data, work) / "wav").iterdir())[:200]]
    )
    noise = read_audio(data / "noise/babble/babble_1.flac", sample_rate=8000)
    for seconds in (5, 600):
        for name, step in audio_steps(speech[: 8000 * seconds], noise).items():
            show(f"{name}, {seconds} s of speech", f"{seconds / best_seconds(step):,.0f} times real time")
    for speakers, dim in ((40, 100), (400, 600)):
        print(f"{20 * speakers:,} training vectors of {dim} dimensions, {10 * speakers**2:,} trials:")
        for name, step in vector_steps(speakers, dim, work / "report.html").items():
            show(f"  {name}", f"{best_seconds(step, 2):.3f} s")
