"""Calibration across sizes of model and training set, on the `core` protocol and on AN4.

usage: python benchmarks/sizes.py DATA WORK

DATA holds LibriSpeech/ and an4/. Each row is a whole run. The `core` rows train on some of its speakers or utterances,
and are judged on all of its trials; the AN4 rows train on two thirds of its speakers and are judged on the rest.
"""

import json
import sys
from pathlib import Path

from chain import core

from ivkit.pipeline import find_recipe

# The recipe, its sizes (None: its own choice), and every how-manyth training speaker and utterance it gets.
ROWS = [
    ("baseline", None, 5, 1),
    ("baseline", (256, 100), 2, 1),
    ("baseline", (64, 40), 1, 1),
    ("baseline", (256, 100), 1, 1),
    ("baseline", (1024, 600), 1, 3),
    ("tuned", None, 5, 1),
    ("tuned", None, 2, 2),
]


def thinned(lists: Path, folder: Path, speaker_step: int, utterance_step: int) -> Path:
    """The protocol with fewer training utterances."""
    (folder / "train").mkdir(parents=True, exist_ok=True)
    pairs = [line.split() for line in (lists / "train/utt2spk").read_text().splitlines()]
    speakers = sorted({speaker for _, speaker in pairs})[::speaker_step]
    kept = {*[utterance for utterance, speaker in pairs if speaker in speakers][::utterance_step], *speakers}
    for path in (lists / "train").iterdir():
        lines = [line for line in path.read_text().splitlines(keepends=True) if line.split()[0] in kept]
        (folder / "train" / path.name).write_text("".join(lines))
    for name in ("eval", "enroll", "trials"):
        if not (folder / name).exists():
            (folder / name).symlink_to(lists / name)
    return folder


def run(name: str, recipe: str, data: Path, work: Path, sizes: tuple[int, int] | None) -> str:
    settings = {"ubm.components": sizes[0], "ivector.dim": sizes[1]} if sizes else {}
    find_recipe(recipe).run(data=data, exp_dir=work / recipe, settings=settings)
    found = json.loads((work / recipe / "results.json").read_text())
    size = " by ".join(str(found["settings"][key]) for key in ("ubm.components", "ivector.dim"))
    figures = f"{found['eer_percent']:.2f} | {found['cllr']:.2f} | {found['min_cllr']:.2f}"
    return f"| `{recipe}` | {size} | {name} | {figures} |"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    data, work = (Path(argument).resolve() for argument in sys.argv[1:])
    rows = [run("AN4", recipe, data / "an4", work, None) for recipe in ("baseline", "tuned")]
    for recipe, sizes, *steps in ROWS:
        lists = thinned(core(data, work), work / f"lists-{steps[0]}-{steps[1]}", *steps)
        speakers, utterances = (
            len((lists / "train" / name).read_text().splitlines()) for name in ("spk2gender", "utt2spk")
        )
        rows.append(run(f"{speakers} speakers, {utterances:,} utterances", recipe, lists, work, sizes))
    print(*rows, sep="\n")
