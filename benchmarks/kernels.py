"""The heavy stages through the Python interface, beside the matrix-multiply rate."""

from functools import partial
from pathlib import Path

import numpy as np
from chain import core
from timing import best_seconds, multiply_gflops, show

from ivkit.features import FrontEnd, read_audio
from ivkit.ivector import IVectorExtractor
from ivkit.ubm import UBM, AdaptedModels
from ivkit.ubm.em import accumulate
from ivkit.ubm.threads import thread_map

E_STEP_GFLOP, EXTRACTION_GFLOP = 1.1, 0.52
"""Per utterance, at 1024 components of 60 dimensions and i-vectors of 600."""


def kernels(data: Path, work: Path) -> None:
    """On 1,024 utterances of real speech, with models of the paper's size trained on them."""
    front_end, paths = (
        FrontEnd(shift_ms=10, detector="energy"),
        sorted((core(data, work) / "wav").iterdir())[::9][:1024],
    )
    utterances = [front_end.extract(read_audio(path, sample_rate=8000)) for path in paths]
    ubm, frames, limit = UBM(1024).fit(utterances), np.concatenate(utterances), multiply_gflops()
    rows, parameters = np.ones((256, 121), np.float32), np.ones((121, 1024), np.float32)

    def products(start: int) -> None:
        out = np.empty((256, 1024), np.float32)
        for _ in range(start, min(start + 16384, len(frames)), 256):
            np.matmul(rows, parameters, out=out)

    alone = best_seconds(lambda: list(thread_map(products, range(0, len(frames), 16384))))
    for name, step in {
        "UBM E-step": lambda: accumulate(ubm, [frames]),
        "statistics": lambda: ubm.statistics(utterances),
    }.items():
        seconds = best_seconds(step)
        show(name, f"{len(frames) / seconds / 1e6:.2f} M frames/s, {alone / seconds:.0%} of its product alone")

    statistics = ubm.statistics(utterances)
    extractor = (
        IVectorExtractor(dim=600, iterations=2, exact_iterations=0)
        .fit(statistics)
        .set_params(iterations=3, exact_iterations=1)
    )
    extractor.transform(statistics[:1])
    sums = accumulate(extractor, [statistics[:1]])
    steps = {
        "extractor E-step": (
            E_STEP_GFLOP,
            lambda: [extractor.accumulate(statistics[at : at + 512], sums) for at in (0, 512)],
        ),
        "extraction": (EXTRACTION_GFLOP, lambda: extractor.transform(statistics)),
    }
    for name, (gflop, step) in steps.items():
        rate = gflop * len(statistics) / best_seconds(step, 2)
        show(name, f"{rate:.0f} GFLOP/s, {rate / limit:.0%} of the matrix-multiply rate of {limit:.0f}")

    full, models = UBM(256, covariance="full").fit(utterances[:256]), AdaptedModels(ubm.mixture_, statistics[:100])
    for name, step in {
        "full-covariance statistics, 256 components": full.statistics,
        "GMM-UBM scores of 100 models": models.score,
    }.items():
        seconds = best_seconds(partial(step, utterances[:256]), 2)
        show(name, f"{sum(map(len, utterances[:256])) / seconds / 1e6:.2f} M frames/s")
