"""Time ivkit beside Kaldi and beside this machine's matrix-multiply rate. Run it with nothing else going on.

usage: python benchmarks/run.py DATA WORK [SECTION...]

The sections are chain, small, startup, cases, exact, kernels, parts, lists, scores and scale; by default all.

DATA holds LibriSpeech/ and noise/babble/. WORK is a folder of the benchmark's own, with 30 GB free. Kaldi's side
runs if its programs are on PATH.
"""

import sys
from pathlib import Path

from cases import cases
from chain import chain, exact, scale, small
from commands import lists, startup
from kernels import kernels
from parts import parts
from scores import scores
from timing import describe_machine

SECTIONS = {
    section.__name__: section for section in (chain, small, startup, cases, exact, kernels, parts, lists, scores, scale)
}

if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= set(SECTIONS):
        sys.exit(__doc__)
    data, work = (Path(argument).resolve() for argument in sys.argv[1:3])
    work.mkdir(parents=True, exist_ok=True)
    print(describe_machine())
    for name in sys.argv[3:] or SECTIONS:
        print(f"\n{name}")
        SECTIONS[name](data, work)
