"""Lists of identifiers, one entry a line: `utt2spk`, `wav.scp`, `segments`, enrolment lists."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ...errors import InputError
from .nist_names import nist_name
from .quoting import quoted
from .text import check_text, open_text

Row = tuple[int, list[str]]
Groups = Mapping[str, Sequence[str]]

_NIST_MEMBERS = re.compile(r"[^,]+\.sph:[ab]|[^,]+:[ab](,[^,]+:[ab])+", re.IGNORECASE)
_UTTERANCE, _SPEAKER = r"(utt|utterance|id|file|path|segment)(_?id)?", r"(spk|speaker|label|model)(_?id)?"
_HEADER = re.compile(f"{_UTTERANCE} {_SPEAKER}", re.IGNORECASE)
_GROUPS_HEADER = re.compile(f"{_SPEAKER} {_UTTERANCE}s?( side| channel)?", re.IGNORECASE)


def split_line(line: str, separator: str) -> list[str]:
    """The fields of a line, less any empty ones at its end. A blank as `separator` means any run of white space."""
    if separator == " ":
        return line.split()
    fields = [field.strip() for field in line.split(separator)]
    if separator != "\t":
        fields = [field[1:-1] if len(field) > 1 and field[0] == field[-1] == '"' else field for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def read_fields(
    path: Path | str, minimum: int = 1, maximum: int | None = None, *, rest_of_line: bool = False, form: str = ""
) -> list[Row]:
    """The line number and fields of each line that is not blank. A line must have `minimum` to `maximum` fields.

    White space separates fields. Where that does not fit the file, tabs, commas or semicolons do, and identifiers
    may then hold spaces. With `rest_of_line`, field number `maximum` is all that remains of its line.
    `form` describes a line, for the message that names a wrong one.
    """
    with open_text(path) as file:
        numbered = enumerate(check_text(path, file.read()).split("\n"), 1)
    lines = [(number, text) for number, line in numbered if (text := line.strip()).strip(",; \t")]
    if not lines:
        raise InputError(f"{path} is empty. Check the path, and the step that wrote it.")

    if rest_of_line and maximum:
        readings: Iterable[list[Row]] = [[(number, text.split(None, maximum - 1)) for number, text in lines]]
    else:
        readings = ([(number, split_line(text, each)) for number, text in lines] for each in _separators(lines))
    faults = []
    for rows in readings:
        wrong = [row for row in rows if not (minimum <= len(row[1]) <= (maximum or len(row[1])) and all(row[1]))]
        if not wrong:
            return rows
        faults.append(wrong)
    number, fields = min(faults, key=len)[0]
    count = f"{minimum}" if minimum == maximum else f"{minimum} to {maximum}" if maximum else f"at least {minimum}"
    raise InputError(
        f"{path}:{number}: expected {count} fields{f' ({form})' if form else ''}, but found "
        f"{sum(map(bool, fields))} in {quoted(' '.join(fields))}. Mend or remove the line."
    )


def _separators(lines: list[tuple[int, str]]) -> str:
    """The separators to try, likeliest first."""
    first = lines[0][1]
    if first.split()[0][-1] in ",;":
        return ",;"
    tabbed = all("\t" in text for _, text in lines) and any(text.count("\t") > 1 for _, text in lines)
    return "\t ,;" if tabbed else " \t,;"


def read_mapping(path: Path | str, *, rest_of_line: bool = False) -> dict[str, str]:
    """Read `identifier value` lines, such as `utt2spk`; with `rest_of_line` a value may hold spaces (`wav.scp`)."""
    rows = read_fields(path, 2, 2, rest_of_line=rest_of_line, form="identifier value")
    if _HEADER.fullmatch(" ".join(rows[0][1])):
        rows = rows[1:]
    _refuse_repeats(path, ((number, fields[0]) for number, fields in rows))
    return {key: value for _, (key, value) in rows}


def read_groups(path: Path | str) -> dict[str, list[str]]:
    """Read an enrolment list or `spk2utt`: `name member ...` lines, one `name member` a line, or NIST's forms."""
    rows = read_fields(path, 2, form="model utterance utterance ...")
    header = rows[0][1] if len(rows) > 1 and _GROUPS_HEADER.fullmatch(" ".join(rows[0][1])) else []
    rows = [(number, [name, *_members(rest, sided=len(header) == 3)]) for number, (name, *rest) in rows[bool(header) :]]
    if any(len(fields) > 2 for _, fields in rows):
        _refuse_repeats(path, ((number, fields[0]) for number, fields in rows))
    groups: dict[str, list[tuple[int, str]]] = {}
    for number, (name, *members) in rows:
        groups.setdefault(name, []).extend((number, member) for member in members)
    for entries in groups.values():
        _refuse_repeats(path, entries)
    return {name: [member for _, member in entries] for name, entries in groups.items()}


def _members(fields: list[str], sided: bool) -> list[str]:
    """The utterances after a model's name. NIST writes `segment side`, or `path:side,path:side` perhaps after a sex."""
    if sided and len(fields) == 2:
        return [nist_name(*fields)]
    paths = fields[1:] if fields[0] in ("f", "m") else fields
    if paths and all(map(_NIST_MEMBERS.fullmatch, paths)):
        return [nist_name(*member.rsplit(":", 1)) for member in ",".join(paths).split(",")]
    return fields


def _refuse_repeats(path: Path | str, entries: Iterable[tuple[int, str]]) -> None:
    seen: dict[str, int] = {}
    for number, name in entries:
        if name in seen:
            raise InputError(f"{path}:{number}: {quoted(name)} is repeated from line {seen[name]}. Keep one of them.")
        seen[name] = number
