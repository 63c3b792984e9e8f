"""The `ivkit` command."""

import atexit
import gc
import io
import sys

import typer

from ..errors import InputError
from .commands import (
    adapt,
    add_noise,
    backend,
    calibrate,
    compare,
    download,
    evaluate,
    experiments,
    gallery,
    prepare,
    trained,
)

app = typer.Typer(
    help="Speaker verification with i-vectors and PLDA. Try: ivkit run demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(experiments.run)
app.command()(experiments.status)
app.command()(experiments.clean)
app.command()(trained.extract)
app.command(cls=trained.SeveralEnrolled)(trained.verify)
app.command()(adapt.adapt)
app.command()(gallery.enroll)
app.command()(gallery.identify)
app.command("eval")(evaluate.evaluate)
app.command()(compare.compare)
app.command("add-noise")(add_noise.add_noise)
app.add_typer(backend.app, name="backend")
app.add_typer(calibrate.app, name="calibrate")
app.add_typer(download.app, name="download")
app.add_typer(gallery.app, name="gallery")
app.add_typer(prepare.app, name="prepare")


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input ends with status 2 and one message."""
    # Importing the scientific libraries makes many objects and no garbage: collecting costs a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it cannot encode every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="ivkit")
    except MemoryError:
        print("error: out of memory. Split the job, or use a machine with more memory.", file=sys.stderr)
        sys.exit(2)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
