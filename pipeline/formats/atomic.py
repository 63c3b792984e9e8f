"""Writing a file so that it is either whole or absent."""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...errors import InputError

PARTIAL_PREFIX = ".ivkit-partial-"


@contextmanager
def replacing(path: Path) -> Generator[Path]:
    """Yield a name with the suffix of `path`. What is written there goes to `path` if the block succeeds.

    As with a shell's `>`, a link, a pipe or a device is written through, and a file keeps its mode and owner.
    The finished file is renamed into place. Where that would change more than the content, it is copied instead.
    """
    check_writable(path)
    target, descriptor = Path(os.path.realpath(path)), open_descriptor(path)
    partial = target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    if path.exists():
        rename = descriptor is None and _prepare_twin(target, partial)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        rename = True
    if not rename:
        handle, name = tempfile.mkstemp(path.suffix, PARTIAL_PREFIX)
        os.close(handle)
        partial = Path(name)
    try:
        yield partial
        if rename and _rename(partial, target):
            return
        # Opening /dev/stdout again would empty the file that a shell's >> is adding to.
        with (
            partial.open("rb") as source,
            path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as sink,
        ):
            shutil.copyfileobj(source, sink)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Refuse a folder, and a file that its owner has protected."""
    if path.is_dir():
        raise InputError(f"the output {path} is a folder. Give the name of a file.")
    if path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError(f"the output {path} is read-only. Choose another name, or remove the file.")


def same_file(first: Path | str, second: Path | str) -> bool:
    """Whether two names lead to one existing file. Some network drives give every file the inode 0."""
    first, second = Path(first), Path(second)
    if not (first.exists() and second.exists()):
        return False
    return first.samefile(second) if first.stat().st_ino else first.resolve() == second.resolve()


def open_descriptor(path: Path) -> int | None:
    """The number of the open stream that a name such as /dev/stdout or /dev/fd/3 stands for."""
    if path.parent.as_posix() in ("/dev/fd", "/proc/self/fd") and path.name.isdecimal():
        return int(path.name)
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(path.as_posix())


def _prepare_twin(target: Path, partial: Path) -> bool:
    """Create `partial` with the owner, mode and attributes of `target`, and say whether it can take its place."""
    if not target.is_file() or (status := target.stat()).st_nlink > 1:
        return False
    try:
        partial.touch(0o600)
        if (partial.stat().st_uid, partial.stat().st_gid) != (status.st_uid, status.st_gid):
            os.chown(partial, status.st_uid, status.st_gid)
        shutil.copystat(target, partial)
        os.utime(partial)
    except OSError:
        with suppress(OSError):
            partial.unlink()
        return False
    return True


def _rename(partial: Path, target: Path) -> bool:
    """False for a file that is mounted by itself, as into a container."""
    try:
        partial.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return False
    return True
