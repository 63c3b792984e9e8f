"""Recipes: finding one, and running it in an experiment's folder."""

import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..engine.folder import TAG, Folder
from ..engine.items import DamagedError
from ..engine.run import Stage, Stopped
from ..engine.upkeep import record_use
from ..engine.workers import Workers
from ..settings import Settings
from .experiment import Experiment

ENTRY_POINTS = "ivkit.recipes"


@dataclass(frozen=True)
class Recipe:
    """A function of an `Experiment`, with its default settings. Make one with the `recipe` decorator."""

    function: Callable[[Experiment[Any]], object]
    defaults: Settings
    stages: Sequence[Stage] = ()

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
        device: str = "cpu",
        results: str = "",
    ) -> Experiment:
        """Do what `ivkit run` does. `settings` has changes by dotted name, and `exp_dir` defaults to `exp/NAME`.

        `results` names a subfolder for the results, so that several runs share one cache and keep them all.
        """
        chosen, given = self.defaults.change(settings or {}), frozenset(settings or ())
        folder = Folder(exp_dir or Path("exp", self.function.__name__), results)
        data, noise = (Path(path) if path else None for path in (data, noise))
        options = {"given": given, "stages": self.stages, "until": until, "force": force, "dry_run": dry_run}
        Experiment(chosen, folder, **options)  # Refuses an unknown stage before the folder is made.
        if scheduler and device != "cpu":
            raise InputError("--device works on this machine only. Give either --device or --scheduler.")
        with ExitStack() as stack:
            workers, log = Workers(jobs, device), None
            if not dry_run:
                stack.enter_context(folder.locked())
                log = folder.begin(data)
            if scheduler and not dry_run:
                from ..engine.cluster import Cluster

                workers = Cluster(scheduler, folder.cache / TAG, jobs)
            stack.callback(workers.close)
            damaged: set[str] = set()
            while True:
                experiment = Experiment(chosen, folder, data, noise, workers=workers, **options)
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
        complete, results = False, experiment.folder.results
        if experiment.dry_run:
            with suppress(Stopped):
                self.function(experiment)
            print(*experiment.plan(), *filter(None, [experiment.needs]), sep="\n")
            return
        try:
            with suppress(Stopped):
                self.function(experiment)
                written = results.publish()
                complete = True
                if "report.html" in written:
                    experiment.progress.say(f"report: {results.path / 'report.html'}")
        finally:
            # The runs in subfolders share the cache, so none of them says alone what is in use.
            alone = results.path == experiment.folder.path
            record_use(experiment.folder.cache, experiment.entries.values(), complete=complete and alone)
            if not complete and results.current:
                experiment.progress.say(f"note: The results in {results.path} are still those of an earlier run.")

    def main(self) -> None:
        """Run the script that defines this recipe as `ivkit run` would, with the options on its command line."""
        command = entry_points(group="console_scripts")["ivkit"].load()
        command(["run", str(Path(sys.argv[0]).resolve()), *sys.argv[1:]])


def recipe(
    defaults: Settings | None = None, *, stages: Sequence[Stage] = ()
) -> Callable[[Callable[[Experiment[Any]], object]], Recipe]:
    """Make a function of an `Experiment` a recipe.

    `defaults` may be of a subclass with settings of its own, and `stages` are added to the usual ones.
    """
    return lambda function: Recipe(function, defaults or Settings(), stages)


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
