"""Writing a file so that it is either whole or absent."""

import uuid
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_PREFIX = ".ivkit-partial-"


@contextmanager
def replacing(path: Path) -> Generator[Path]:
    """Yield a name beside `path`, with the same suffix, that replaces `path` if the block succeeds."""
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device, such as /dev/stdout, is written to and never replaced.
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
