"""Refusing, before any work, an output that would destroy a file which the command did not write."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...errors import InputError
from .archive import read_kind
from .atomic import check_writable, open_descriptor, same_file

_HEAD_BYTES = 1 << 16
# What the start of a file looks like, for each kind of output that is no archive of ivkit's. The first match counts.
_STARTS = {
    "audio": re.compile(rb"RIFF|RF64|fLaC|NIST_1A|OggS|ID3|FORM|caff|\x1aE\xdf\xa3|....ftyp", re.DOTALL),
    "report": re.compile(rb"<!doctype html>(?=.*default-src 'none')", re.DOTALL | re.IGNORECASE),
    "vectors": re.compile(rb"\S+ (\0B[FD]V | *\[ *[-+\d])|id[,\t]v0\b"),
    "noise log": re.compile(rb"input[,\t]output[,\t]noise\b"),
    "trials": re.compile(rb"[01] \S+ \S+\s|\S+\s\S+\s(non)?target\s"),
}


def refuse_overwrite(output: Path | str, inputs: Iterable[Path | str | None], kind: str | None = None) -> None:
    """Raise if `output` cannot be written, is one of the `inputs` under any name, or holds something other than `kind`.

    An input that is an .scp list stands for the files that it points into as well. `kind` is what the command writes:
    "scores", "report", "vectors", "audio", "noise log", or the kind given to `write_arrays`. An existing file of that
    kind may be an earlier output, and is replaced; so is an empty file, or a single line that is no trial or score.
    """
    output = Path(output)
    check_writable(output)
    if not output.is_file():
        return
    for given in filter(None, inputs):
        for path in (Path(given), *_listed(Path(given))):
            if same_file(output, path):
                through = "" if path == Path(given) else f", through {given}"
                raise InputError(f"the output {output} is also an input{through}. Choose another name.")
    if kind and open_descriptor(output) is None and (found := _kind_of(output)) not in (kind, None):
        raise InputError(
            f"the output {output} exists and is no {kind} file of ivkit's{found and f', but a {found} file'}. "
            "Check the order of the arguments, and choose another name or remove the file."
        )


def _listed(path: Path) -> Iterator[Path]:
    """The files that an .scp list may mean, from the working folder or from its own. Faults are left to its reader."""
    if path.suffix.lower() == ".scp" and path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            places = (
                re.sub(r"(:\d+)?(\[.*\])?$", "", line.split(None, 1)[-1].strip()) for line in file if line.strip()
            )
            names = dict.fromkeys(name for place in places for name in (place, *place.split()))
        # Unlike Path.is_file, this takes a command that is too long for a name.
        yield from filter(os.path.isfile, (folder / name for name in names for folder in (Path(), path.parent)))


def _kind_of(path: Path) -> str | None:
    """The kind of an existing file; "" for something else, and None where too little is there to tell."""
    head = _head(path)
    if head.startswith(b"PK\3\4"):
        return read_kind(path)
    # A list into an archive is of the archive's kind.
    head = next(map(_head, _listed(path)), head)
    if _are_scores(head):
        return "scores"
    if found := next((kind for kind, start in _STARTS.items() if start.match(head)), None):
        return "" if found == "audio" and path.suffix.lower() == ".scp" else found
    return "" if b"\0" in head or b"<" in head or len(head.strip().splitlines()) > 1 or len(head) > 200 else None


def _are_scores(head: bytes) -> bool:
    """Whether every whole line is `model test number`, and the numbers are not all labels."""
    rows = [line.split(b"\t" if b"\t" in line else None) for line in head.split(b"\n")[:-1] if line.strip()]
    try:
        values = {float(score) for _, _, score in rows}
    except ValueError:
        return False
    # Labels take two values, and tied scores one.
    return bool(values - {-1, 0, 1}) or (len(values) == 1 and b"." in rows[0][2])


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
