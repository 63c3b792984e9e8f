"""Time the UBM and the extractor on several devices, and compare their i-vectors.

The frames are random, so this measures speed and agreement, not accuracy. Times include every transfer.
"""

import argparse
import time
from collections.abc import Generator
from contextlib import contextmanager

import numpy as np
from timing import describe_machine, show

from ivkit.ivector import IVectorExtractor
from ivkit.ubm import UBM
from ivkit.ubm.devices import open_device

FRAME_DIM, SOUNDS = 60, 2000


def random_utterances(count: int, frames: int) -> list[np.ndarray]:
    """Frames around shared centres, with an offset for each utterance."""
    rng = np.random.default_rng(0)
    centres = 0.6 * rng.standard_normal((SOUNDS, FRAME_DIM), np.float32)
    offsets = 0.2 * rng.standard_normal((count, FRAME_DIM), np.float32)
    return [
        centres[rng.integers(SOUNDS, size=frames)] + offset + 0.8 * rng.standard_normal((frames, FRAME_DIM), np.float32)
        for offset in offsets
    ]


@contextmanager
def timed(name: str) -> Generator[None]:
    start = time.perf_counter()
    yield
    show(name, f"{time.perf_counter() - start:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("devices", nargs="+", help="cpu, cuda, cuda:N or torch:cpu")
    for name, default in {"utterances": 4222, "frames": 1000, "components": 1024, "dim": 600}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"the number of {name}")
    parser.add_argument("--covariance", choices=["diagonal", "full"], default="diagonal", help="of the UBM")
    options = parser.parse_args()
    for device in options.devices:
        open_device(device)
    print(describe_machine())
    utterances, first = random_utterances(options.utterances, options.frames), None
    for device in options.devices:
        small = UBM(2, covariance=options.covariance, device=device)  # Compiles, or starts the GPU, off the clock.
        IVectorExtractor(small, 2, device=device).fit_transform(utterances[:8])
        with timed(f"{device}: UBM training"):
            ubm = UBM(options.components, covariance=options.covariance, device=device).fit(utterances)
        with timed(f"{device}: statistics"):
            statistics = ubm.statistics(utterances)
        with timed(f"{device}: extractor training"):
            extractor = IVectorExtractor(ubm, options.dim, device=device).fit(statistics)
        with timed(f"{device}: extraction"):
            vectors = extractor.transform(statistics)
        extractor.release()
        first = first or (extractor, vectors[:100])
        again = first[0].set_params(device=device, ubm__device=device).transform(utterances[:100])
        error = np.linalg.norm(again - first[1]) / np.linalg.norm(first[1])
        show(f"{device}: relative error with the first device's models", f"{error:.1e}")
        first[0].release()


if __name__ == "__main__":
    main()
