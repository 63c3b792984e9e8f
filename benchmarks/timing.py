"""Timing functions and commands, and this machine's matrix-multiply rate."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

IVKIT = Path(sys.executable).with_name("ivkit")


class Cost(NamedTuple):
    seconds: float
    memory_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.memory_gb:.2f} GB"


def best_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of some calls; the first may compile."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*words: object) -> Cost:
    """Wall time and peak resident memory of a command that must succeed, by GNU time."""
    words = ("/usr/bin/time", "-f", "%e %M", *words)
    result = subprocess.run([str(word) for word in words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    seconds, kibibytes = result.stderr.split()[-2:]
    return Cost(float(seconds), int(kibibytes) * 1024 / 1e9)


def multiply_gflops() -> float:
    """Float32 GFLOP/s of a large product on all cores."""
    matrix = np.random.default_rng(0).random((4000, 4000), np.float32)
    return 2 * 4000**3 / 1e9 / best_seconds(lambda: matrix @ matrix)


def blas_setting() -> str:
    """What decides OpenBLAS's kernels, for both ivkit and Kaldi."""
    return os.environ.get("OPENBLAS_CORETYPE", "native")


def describe_machine() -> str:
    kernels = {str(library.get("architecture")) for library in threadpool_info() if library["user_api"] == "blas"}
    return f"{os.cpu_count()} cores, OpenBLAS kernels {', '.join(kernels)}, {multiply_gflops():.0f} GFLOP/s in float32"


def show(name: str, figure: object) -> None:
    print(f"{name:58} {figure}", flush=True)
