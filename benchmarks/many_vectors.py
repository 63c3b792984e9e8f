"""Time and peak memory of `ivkit backend train` and `score` on a million simulated vectors, as many as VoxCeleb2 has.

usage: python benchmarks/many_vectors.py WORK [npz] [scp]

WORK is a folder of the benchmark's own, with 3 GB free.
"""

import sys
from pathlib import Path

import numpy as np
from timing import IVKIT, command, show

from ivkit.pipeline.formats.vectors import Vectors, write_vectors

COUNT, DIM, SPEAKERS = 1_000_000, 256, 6_000


def many_vectors(work: Path, suffixes: list[str]) -> None:
    """The trial list uses every vector once as a model and once as a test."""
    rng = np.random.default_rng(0)
    speakers = np.sort(rng.integers(SPEAKERS, size=COUNT))
    vectors = rng.standard_normal((COUNT, DIM), np.float32)
    vectors += 0.4 * rng.standard_normal((SPEAKERS, DIM), np.float32)[speakers]
    ids = [f"id{speaker:05}/video{row // 10:06}/{row:07}.wav" for row, speaker in enumerate(speakers)]
    utt2spk, trials, model = work / "utt2spk", work / "trials", work / "backend.npz"
    utt2spk.write_text("".join(f"{name} {name[:7]}\n" for name in ids))
    trials.write_text("".join(f"{name} {ids[row]}\n" for name, row in zip(ids, rng.permutation(COUNT), strict=True)))
    for suffix in suffixes:
        write_vectors(path := work / f"vectors.{suffix}", Vectors(ids, vectors))
        show(f"backend train, .{suffix}", command(IVKIT, "backend", "train", path, utt2spk, model))
        show(f"backend score, .{suffix}", command(IVKIT, "backend", "score", model, path, trials, work / "scores"))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    many_vectors(Path(sys.argv[1]), sys.argv[2:] or ["npz", "scp"])
