"""Print the EER of `tuned` with one part taken away at a time.

usage: python benchmarks/ablation.py CORE CHANNEL BABBLE EXP_DIR SPEAKERS.TXT

The first three are the folders that core_protocol.py writes.
"""

import contextlib
import sys
from pathlib import Path

import polars as pl

from ivkit.evaluation import ScoredTrials
from ivkit.pipeline import find_recipe
from ivkit.pipeline.formats.scores import read_scores
from ivkit.pipeline.formats.trials import read_trials

ROWS = {
    "`tuned`": ("tuned", {}),
    "without adaptive S-norm": ("tuned", {"plda.normalization": "none"}),
    "without shrinkage": ("tuned", {"plda.shrinkage": 0, "plda.within_shrinkage": 0}),
    "without the second front end": ("tuned", {"tuned.second_front_end": False}),
    "without degraded copies": ("tuned", {"tuned.copies": False}),
    "with diagonal UBMs of 256": ("tuned", {"ubm.covariance": "diagonal", "ubm.components": 256}),
    "`baseline`, 256 by 100": ("baseline", {"ubm.components": 256, "ivector.dim": 100}),
}


def cell(folder: Path, speakers: list[str] | None = None) -> str:
    """The EER of a run and its interval, over all trials or those among `speakers`."""
    trials = read_trials(folder / "trials.txt").with_columns(read_scores(folder / "scores.txt")["score"])
    trials = trials.with_columns(pl.col("model", "test").cast(pl.String).str.split("-").list[0])
    if speakers:
        trials = trials.filter(pl.col("model").is_in(speakers), pl.col("test").is_in(speakers))
    sides = (trials[side].cast(int).to_numpy() for side in ("model", "test"))
    metrics = ScoredTrials(trials["score"].to_numpy(), trials["target"].to_numpy(), *sides).measure()
    return "{:.1f} ({:.1f}-{:.1f})".format(metrics.eer_percent, *metrics.intervals["eer_percent"])


def main(core: Path, channel: Path, babble: Path, folder: Path, speakers: Path) -> None:
    people = [[field.strip() for field in line.split("|")] for line in speakers.read_text().splitlines()]
    subsets = [[row[0] for row in people if row[2:3] == [subset]] for subset in ("test-clean", "test-other")]
    print("| System | `core` | test-clean | test-other | `channel` | `babble` |\n|---|---|---|---|---|---|")
    for name, (recipe, settings) in ROWS.items():
        cells = []
        for data in (core, channel, babble):
            with contextlib.redirect_stdout(sys.stderr):
                find_recipe(recipe).run(data=data, exp_dir=folder, settings=settings)
            cells += [cell(folder, subset) for subset in ([None, *subsets] if data == core else [None])]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 6:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
