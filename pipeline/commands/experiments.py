"""`ivkit run`, `status` and `clean`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

ExpDir = Annotated[Path, typer.Argument(help="The folder of a run.")]


def run(
    recipe: Annotated[str, typer.Argument(help="demo, baseline, tuned, rajan2014, villalba2013, or a script's path.")],
    data: Annotated[
        Path | None, typer.Option(help="A LibriSpeech root, speaker/[session/]file tree, manifest or Kaldi lists.")
    ] = None,
    noise: Annotated[Path | None, typer.Option(metavar="DIR", help="Noise recordings, as TYPE/*.")] = None,
    exp_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Results and cache.  [default: exp/RECIPE]")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="A file of settings.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; overrides --config.")
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        typer.Option("--sweep", metavar="KEY=A,B", help="Run every combination of these values, and compare them."),
    ] = None,
    until: Annotated[
        str,
        typer.Option(metavar="STAGE", help="Stop after a stage, such as features, ubm, ivectors or scores."),
    ] = "report",
    force: Annotated[
        list[str] | None, typer.Option(metavar="STAGE", help="Run a stage again though it is cached.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would run, and why.")] = False,
    jobs: Annotated[
        int | None, typer.Option("-j", "--jobs", min=1, max=1024, metavar="N", help="Threads.  [default: every core]")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to work on.")] = None,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="Where the UBM and extractor run: cpu, or a GPU as cuda or cuda:N.")
    ] = "cpu",
    missing: Annotated[
        Literal["error", "skip"] | None,
        typer.Option(help="Stop at unusable audio (the default), or skip and count it."),
    ] = None,
    allow_commands: Annotated[
        bool, typer.Option("--allow-commands", help="Run the shell commands in a wav.scp.")
    ] = False,
) -> None:
    """Run a recipe, reusing every stage that is cached."""
    from ..settings import read_config
    from ..training.recipe import find_recipe
    from ..training.sweep import parse_grid, sweep

    found = find_recipe(recipe)
    settings = (read_config(config) if config else {}) | found.defaults.parse(assignments or ())
    flags = {"data.missing": missing, "data.allow_commands": allow_commands}
    start = partial(sweep, found, parse_grid(found.defaults, sweeps)) if sweeps else found.run
    outcome = start(
        data=data,
        noise=noise,
        exp_dir=exp_dir,
        settings=settings | {name: value for name, value in flags.items() if value},
        until=until,
        force=force or (),
        dry_run=dry_run,
        jobs=jobs,
        scheduler=scheduler,
        device=device,
    )
    if sweeps and outcome:
        print(f"\n{outcome}")


def status(exp_dir: ExpDir) -> None:
    """Show what is cached, with its size and the time that it took."""
    from ..engine.folder import Folder
    from ..engine.progress import size_text

    entries = Folder.existing(exp_dir).status()
    print(f"{'stage':10} {'key':8} {'size':>9} {'time':>9}  {'use':6}  settings that differ within the stage")
    for entry in entries:
        others = [other.settings for other in entries if other.stage == entry.stage]
        own = [
            f"{name}={value}"
            for name, value in entry.settings.items()
            if ("." in name or name == "seed") and any(other.get(name, value) != value for other in others)
        ]
        use = "in use" if entry.in_use else "unused"
        line = f"{entry.stage:10} {entry.key[:8]} {size_text(entry.size_bytes):>9} {entry.seconds:7.1f} s  {use}  "
        print((line + " ".join(own)).rstrip())
    print(f"{'total':19} {size_text(sum(entry.size_bytes for entry in entries)):>9}")


def clean(exp_dir: ExpDir) -> None:
    """Drop the cached files that the last complete run did not use."""
    from ..engine.folder import Folder
    from ..engine.progress import size_text

    print(f"freed {size_text(Folder.existing(exp_dir).clean())}")
