"""Running a recipe with every combination of some settings, on one cache, and comparing the runs."""

import math
import re
import sys
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..formats.digests import digest
from ..formats.outputs import refuse_overwrite
from ..reports.compare import Comparison, compare_systems
from ..settings import Settings
from .recipe import Recipe

MAX_RUNS = 1000
_FOLDER = re.compile(r"[\w.,=+-]{1,120}(?<!\.)", re.ASCII)


def parse_grid(defaults: Settings, assignments: Sequence[str]) -> dict[str, list[Any]]:
    """The values of each setting, from `KEY=VALUE,VALUE` text. A value that is itself a list stands in [brackets]."""
    grid: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, _, text = (part.strip() for part in assignment.partition("="))
        values = [value for value in re.findall(r"\s*(\[[^\]]*\]|[^,]+)", text) if value.strip()]
        if not values:
            raise InputError(f"--sweep takes KEY=VALUE,VALUE, such as ubm.components=128,256, and got {assignment!r}.")
        grid.setdefault(name, []).extend(defaults.parse([f"{name}={value}"])[name] for value in values)
    return grid


def sweep(
    recipe: Recipe,
    grid: Mapping[str, Sequence[Any]],
    *,
    exp_dir: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Comparison | None:
    """Do what `ivkit run --sweep` does: `grid` has the values of each setting, and `options` go to `Recipe.run`.

    The runs share `exp_dir/cache`, and each keeps its results in a subfolder named after its values. They are
    compared with the first, in `exp_dir/comparison.html` too. There is no comparison (None) after a dry run, a run
    that stops early, or a recipe that writes no scores.txt.
    """
    if not 2 <= (count := math.prod(map(len, grid.values()))) <= MAX_RUNS:
        raise InputError(f"a sweep takes 2 to {MAX_RUNS:,} combinations, and this has {count:,}. For one, use --set.")
    runs: dict[str, dict[str, Any]] = {}
    seen: list[Settings] = []
    for values in product(*grid.values()):
        changes = dict(zip(grid, values, strict=True))
        label = ",".join(
            f"{name}={'+'.join(map(str, value)) if isinstance(value, list) else value}"
            for name, value in changes.items()
        )
        # Every combination is checked before the first one runs.
        if (chosen := recipe.defaults.change({**(settings or {}), **changes})) in seen or label in runs:
            raise InputError(f"the sweep has {label} twice. Give each value once.")
        runs[label] = {**(settings or {}), **changes}
        seen.append(chosen)

    root = Path(exp_dir or Path("exp", recipe.function.__name__))
    refuse_overwrite(report := root / "comparison.html", [], "comparison report")
    folders = {label: root / _folder_name(label) for label in runs}
    for number, (label, changes) in enumerate(runs.items(), 1):
        print(f"sweep: run {number} of {count}, {label}", file=sys.stderr, flush=True)
        recipe.run(exp_dir=root, settings=changes, results=folders[label].name, **options)
    if options.get("dry_run") or options.get("until", "comparison report") != "report":
        return None
    if not all((folder / "scores.txt").exists() for folder in folders.values()):
        print(f"sweep: the recipe writes no scores.txt to compare. Its results are in {root}.", file=sys.stderr)
        return None
    # Settings such as the speech detector's may cost some runs a few utterances.
    comparison = compare_systems(folders, point=seen[0].evaluation.p_target, skip_missing=True, report=report)
    print(f"comparison: {report}", file=sys.stderr)
    return comparison


def _folder_name(label: str) -> str:
    """The label itself, unless a value such as a path cannot be part of a folder's name."""
    return (
        label if _FOLDER.fullmatch(label) else f"{re.sub(r'[^A-Za-z0-9.,=+-]', '_', label)[:100]}-{digest(label)[:8]}"
    )
