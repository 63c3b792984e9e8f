"""Lists of identifiers, one entry a line: `utt2spk`, `wav.scp`, `segments`, enrolment lists."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

from ...errors import InputError
from .delimited import BLANKS, FILLER, HEAD_ROWS, MARKS, Form, by_entries, read_head, read_lines, split_rows
from .nist_names import nist_name
from .quoting import quoted

Groups = Mapping[str, Sequence[str]]

_NIST_MEMBERS = re.compile(r"[^,]+\.sph:[ab]|[^,]+:[ab](,[^,]+:[ab])+", re.IGNORECASE)
_UTTERANCE, _SPEAKER = r"(utt|utterance|id|file|path|segment)(_?id)?", r"(spk|speaker|label|model)(_?id)?"
_HEADER, _GROUPS_HEADER = f"{_UTTERANCE} {_SPEAKER}", f"{_SPEAKER} {_UTTERANCE}s?( side| channel)?"


def read_list(
    path: Path | str, least: int = 1, most: int = 0, *, rest_of_line: bool = False, header: str = "", entry: str = ""
) -> Form:
    """All rows of a list whose lines have `least` to `most` fields, or any number more if `most` is 0.

    With `rest_of_line`, white space separates fields, and the last is all that remains of its line. `header` is a
    pattern for the headings, joined by blanks. `entry` describes a line, for the message that names a wrong one.
    """

    def fits(fields: list[str]) -> bool:
        return least <= len(fields) <= (most or len(fields)) and all(fields)

    def is_header(fields: list[str], _: object) -> bool:
        return bool(re.fullmatch(header, " ".join(fields), re.IGNORECASE))

    lines = [text if (text := line.strip()).strip(FILLER) else "" for line in read_lines(path)]
    if not any(lines):
        raise InputError(f"{path} is empty. Check the path, and the step that wrote it.")
    if rest_of_line:
        rows = [(number, line.split(None, most - 1)) for number, line in enumerate(lines, 1) if line]
        form = Form(BLANKS, [], 1, rows)
    else:
        head = read_head(lines, _likeliest(lines, least, most) + BLANKS + MARKS)
        # At blanks, '# a title' and 'a, b' would give fields that fit.
        form = by_entries(head, lambda fields: fits(fields) and not re.search("^#$|[,;]$", fields[0]), is_header)
        form = form._replace(rows=list(split_rows(lines, form.separator, form.start)))
    if not form.rows:
        raise InputError(f"{path} has a header but no rows. Check the step that wrote it.")
    for number, fields in form.rows:
        if not fits(fields):
            count = least if least == most else f"{least} to {most}" if most else f"at least {least}"
            raise InputError(
                f"{path}:{number}: expected {count} fields{entry and f' ({entry})'}, but found "
                f"{sum(map(bool, fields))} in {quoted(' '.join(fields))}. Mend or remove the line."
            )
    return form


def _likeliest(lines: list[str], least: int, most: int) -> str:
    """Usually blanks: NIST's members and decimal numbers hold commas, and 'model<tab>a b' has two members."""
    if (ending := next(filter(None, lines)).split()[0][-1]) in ",;":
        return ending
    tabs = set(dropwhile(lambda count: not count, (line.count("\t") for line in lines if line)))  # A title has none.
    if tabs and 0 not in tabs:
        return "\t" if (tabs == {1} if most else tabs != {1}) else BLANKS
    return MARKS if least > 1 and any(len(line.split(None, 1)) == 1 for line in lines[HEAD_ROWS:]) else BLANKS


def read_mapping(path: Path | str, *, rest_of_line: bool = False) -> dict[str, str]:
    """Read `identifier value` lines, such as `utt2spk`; with `rest_of_line` a value may hold spaces (`wav.scp`)."""
    rows = read_list(path, 2, 2, rest_of_line=rest_of_line, header=_HEADER, entry="identifier value").rows
    if len(mapping := {key: value for _, (key, value) in rows}) < len(rows):
        _refuse_repeats(path, ((number, fields[0]) for number, fields in rows))
    return mapping


def read_groups(path: Path | str) -> dict[str, list[str]]:
    """Read an enrolment list or `spk2utt`: `name member ...` lines, one `name member` a line, or NIST's forms."""
    _, header, _, rows = read_list(path, 2, header=_GROUPS_HEADER, entry="model utterance utterance ...")
    rows = [(number, [name, *_members(rest, sided=len(header) == 3)]) for number, (name, *rest) in rows]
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
