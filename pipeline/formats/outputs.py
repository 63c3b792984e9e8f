"""Refusing, before any work, an output that would destroy a file which the command did not write."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...errors import InputError
from .archive import read_kind, read_npz
from .atomic import check_writable, open_descriptor, same_file
from .records import CACHE, LEDGER, read_record

_HEAD_BYTES = 1 << 16
# What the start of a file looks like, for each kind of output that is no archive or report. The first match counts.
_STARTS = {
    "audio": re.compile(rb"RIFF|RF64|fLaC|NIST_1A|OggS|ID3|FORM|caff|\x1aE\xdf\xa3|....ftyp", re.DOTALL),
    "vectors": re.compile(rb"\S+ (\0B[FD]V | *\[ *[-+\d])|id[,\t]v0\b"),
    "noise log": re.compile(rb"input[,\t]output[,\t]noise\b"),
    "trials": re.compile(rb"[01] \S+ \S+\s|\S+\s\S+\s(non)?target\s"),
}
_REPORT = re.compile(rb"<!doctype html>(?=.*default-src 'none')", re.DOTALL | re.IGNORECASE)
# The title of each command's report. A recipe chooses its own title, so a run's report is known by a heading.
_TITLES = {
    "case report": re.compile(rb"<title>Voice comparison<"),
    "validation report": re.compile(rb"<title>Validation of an adapted model<"),
    "comparison report": re.compile(rb"<title>Comparison of \d+ systems<"),
    "evaluation report": re.compile(rb"<title>Evaluation of "),
}
_RUN_HEADING = b"<h2>Time of each stage</h2>"
_BROAD_KINDS = dict.fromkeys([*_TITLES, "run report"], "report") | {"adapted model": "model"}


def refuse_overwrite(output: Path | str, inputs: Iterable[Path | str | None], kind: str | None = None) -> None:
    """Raise if `output` cannot be written, is one of the `inputs` or a run's files, or holds another `kind` of thing.

    Links are seen through, and an input that is an .scp list stands for the files that it points into as well.
    `kind` is what the command writes: "scores", "vectors", "audio", "noise log", "adapted model", a report such as
    "case report", or the kind given to `write_arrays`. An existing file of that kind may be an earlier output, and is
    replaced; so is an empty file, or a single line that is no trial or score. "report" and "model" stand for any.
    """
    output = Path(output)
    check_writable(output)
    if not output.is_file():
        return
    given = [Path(path) for path in inputs if path]
    for each in given:
        for path in (each, *_listed(each)):
            if same_file(output, path):
                through = "" if path == each else f", through {each}"
                raise InputError(f"the output {output} is also an input{through}. Choose another name.")
    # A hard link does not tell where the file's other names are. The runs that the inputs come from are the likeliest.
    for run in _runs_around([output, *given] if output.stat().st_nlink > 1 else [output]):
        _refuse_run_file(output, run)
    if kind and open_descriptor(output) is None:
        _refuse_other_kind(output, kind)


def _runs_around(paths: list[Path]) -> list[Path]:
    """The folders of runs that hold any of `paths`, as they are named or where their links lead."""
    places = {place for path in paths for place in (path.absolute(), path.resolve())}
    folders = {folder for place in places for folder in place.parents}
    return sorted(folder for folder in folders if os.access(folder / LEDGER, os.R_OK))


def _refuse_run_file(output: Path, run: Path) -> None:
    if output.resolve().is_relative_to((run / CACHE).resolve()):
        raise InputError(f"the output {output} is in the cache of the run in {run}. Choose another name.")
    for name in read_record(run / LEDGER).get("written", []):
        if same_file(output, run / name):
            raise InputError(f"the output {output} would replace {name} of the run in {run}. Choose another name.")


def _refuse_other_kind(output: Path, kind: str) -> None:
    found = _kind_of(output)
    if found is None or kind in (found, _broad(found)):
        return
    if _broad(found) == _broad(kind):
        fault = f"is no {kind}: another command wrote this {found}"
    else:
        fault = f"is no {_broad(kind)} file of ivkit's{found and f', but a {_broad(found)} file'}"
    raise InputError(
        f"the output {output} exists and {fault}. "
        "Check the order of the arguments, and choose another name or remove the file."
    )


def _broad(kind: str) -> str:
    return _BROAD_KINDS.get(kind, kind)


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
        kind = read_kind(path)
        return "adapted model" if kind == "model" and _is_adapted(path) else kind
    if _REPORT.match(head):
        return _report_kind(path.read_bytes())
    # A list into an archive is of the archive's kind.
    head = next(map(_head, _listed(path)), head)
    if _are_scores(head):
        return "scores"
    if found := next((kind for kind, start in _STARTS.items() if start.match(head)), None):
        return "" if found == "audio" and path.suffix.lower() == ".scp" else found
    return "" if b"\0" in head or b"<" in head or len(head.strip().splitlines()) > 1 or len(head) > 200 else None


def _is_adapted(model: Path) -> bool:
    try:
        return bool(read_npz(model)["calibration/adapted"])
    except InputError, KeyError, ValueError:
        return False


def _report_kind(page: bytes) -> str:
    if _RUN_HEADING in page:
        return "run report"
    return next((kind for kind, title in _TITLES.items() if title.search(page)), "report")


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
