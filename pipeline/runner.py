"""Recipes: finding one, and running it in an experiment's folder."""

import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ..errors import InputError
from .cache.items import DamagedError
from .cache.upkeep import record_use
from .experiment import STAGES, Experiment, Stopped
from .folder import TAG, Folder
from .progress import size_text
from .settings import Settings
from .workers import Workers

ENTRY_POINTS = "ivkit.recipes"


@dataclass(frozen=True)
class Recipe:
    """A function of an `Experiment`, with its default settings. Make one with the `recipe` decorator."""

    function: Callable[[Experiment[Any]], object]
    defaults: Settings

    def run(
        self,
        *,
        data: str | Path | None = None,
        noise: str | Path | None = None,
        exp_dir: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        until: str = "report",
        force: Sequence[str] = (),
        dry_run: bool = False,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> Experiment:
        """Do what `ivkit run` does. `settings` has changes by dotted name, and `exp_dir` defaults to `exp/NAME`."""
        chosen = self.defaults.change(settings or {})
        for stage in (until, *force):
            if stage not in STAGES:
                raise InputError(f"There is no stage {stage!r}. The stages are {', '.join(STAGES)}.")
        folder = Folder(Path(exp_dir or Path("exp", self.function.__name__)))
        data, noise = (Path(path) if path else None for path in (data, noise))
        with ExitStack() as stack:
            workers, log = Workers(jobs), None
            if not dry_run:
                stack.enter_context(folder.locked())
                log = folder.begin(data)
            if scheduler and not dry_run:
                from .cluster import Cluster

                workers = Cluster(scheduler, folder.cache / TAG, jobs)
            stack.callback(workers.close)
            damaged: set[str] = set()
            while True:
                given = frozenset(settings or ())
                experiment = Experiment(chosen, folder, data, noise, until, force, dry_run, given, workers)
                experiment.progress.log = log
                experiment.progress.record(f"{self.function.__name__} with {dict(settings or {})}")
                try:
                    self._attempt(experiment)
                    return experiment
                except DamagedError as error:
                    if str(error) in damaged:
                        raise InputError(f"{error} is damaged again after being remade. Check the disk.") from None
                    damaged.add(str(error))
                    experiment.progress.say(f"{error} is damaged: making it again")

    def _attempt(self, experiment: Experiment) -> None:
        complete = False
        try:
            with suppress(Stopped):
                self.function(experiment)
                complete = True
        finally:
            if not experiment.dry_run:
                record_use(experiment.folder.cache, experiment.entries.values(), complete=complete)
        if experiment.dry_run:
            print(_plan(experiment))

    def main(self) -> None:
        """Run the script that defines this recipe as `ivkit run` would, with the options on its command line."""
        from .cli import main

        main(["run", str(Path(sys.argv[0]).resolve()), *sys.argv[1:]])


def recipe(defaults: Settings | None = None) -> Callable[[Callable[[Experiment[Any]], object]], Recipe]:
    """Make a function of an `Experiment` a recipe. `defaults` may be of a subclass with settings of its own."""
    return lambda function: Recipe(function, defaults or Settings())


def find_recipe(name: str) -> Recipe:
    """A built-in or installed recipe by name, or the last one that the script at the path `name` defines."""
    installed = entry_points(group=ENTRY_POINTS)
    if name in installed.names:
        return installed[name].load()
    if not Path(name).is_file():
        raise InputError(f"There is no recipe {name!r}. Give one of {', '.join(sorted(installed.names))}, or a script.")
    sys.path.insert(0, str(Path(name).resolve().parent))  # As `python SCRIPT` does, for the modules beside it.
    found = [value for value in runpy.run_path(name).values() if isinstance(value, Recipe)]
    if not found:
        raise InputError(f"{name} defines no recipe. Mark its function with @recipe(), as the built-in ones do.")
    return found[-1]


def _plan(experiment: Experiment) -> str:
    """What a dry run found. A stage that it could not reach depends on one that has work to do."""
    lines, waiting = [], None
    for stage in list(STAGES)[: list(STAGES).index(experiment.until) + 1]:
        if stage in experiment.computed:
            lines.append(f"{stage}: would run ({'; '.join(dict.fromkeys(experiment.computed[stage]))})")
            waiting = stage
        elif stage == "report":
            lines.append("report: would be written")
        elif stage in experiment.seconds:
            lines.append(f"{stage}: cached")
        elif waiting:
            lines.append(f"{stage}: would run if its inputs change (follows {waiting})")
    if needs := experiment.needs.values():
        memory, disk = max(need.memory for need in needs), sum(need.disk for need in needs)
        lines.append(f"needs up to about {size_text(memory)} of memory and {size_text(disk)} of disk")
    return "\n".join(lines)
