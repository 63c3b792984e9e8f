"""`ivkit download`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Fetch a public corpus.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def librispeech(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Becomes the corpus root, to be given to --data.")],
    subset: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Add a training subset: dev-other, train-clean-100, train-clean-360 or train-other-500. Repeatable.",
        ),
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A copy of OpenSLR's resources folder, which holds 12/ and 31/.")
    ] = None,
) -> None:
    """Fetch dev-clean, train-clean-5, test-clean and test-other (1.4 GB, CC BY 4.0). Resumable and checksummed."""
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress, TaskID

    from ..corpora.download import OPENSLR, download_librispeech

    tasks: dict[str, TaskID] = {}
    with Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True)) as bars:

        def show(name: str, received: int, total: int | None) -> None:
            if name not in tasks:
                tasks[name] = bars.add_task(name)
            bars.update(tasks[name], completed=received, total=total)

        fetched = download_librispeech(folder, subset or (), mirror=mirror or OPENSLR, progress=show)
    print(f"Fetched {', '.join(fetched)}." if fetched else "Every subset is already there.")
    print(f"Next: ivkit run tuned --data {shlex.quote(str(folder))}")
