"""Telling the user what a run is doing: lines and bars on standard error, and a log."""

import sys
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path


class Progress:
    """Writes to standard error, and to `log` once that is set."""

    def __init__(self) -> None:
        self.log: Path | None = None

    def record(self, message: str) -> None:
        """Write a line to the log alone."""
        if self.log:
            with self.log.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")

    def say(self, message: str) -> None:
        """Write a line to both."""
        print(message, file=sys.stderr, flush=True)
        self.record(message)

    @contextmanager
    def bar(self, name: str, total: int) -> Generator[Callable[[], None]]:
        """Yield a function to call after each of `total` steps. The bar shows on a terminal only."""
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        with progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
            task = bars.add_task(name, total=total)
            yield lambda: bars.advance(task)


def size_text(size_bytes: float) -> str:
    """A size for people."""
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"
