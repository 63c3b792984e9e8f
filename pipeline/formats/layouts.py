"""Telling from the first lines of a trial or score list what its columns mean."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from .delimited import BLANKS, MARKS, Row, by_entries, by_header, read_head
from .quoting import quoted

Roles = tuple[str, ...]

TARGET_LABELS = {"target", "tgt", "known_target", "1", "1.0", "true", "yes", "same"}
NONTARGET_LABELS = {
    *("nontarget", "non-target", "non_target", "known_nontarget", "unknown_nontarget", "spoof"),
    *("imp", "impostor", "imposter", "0", "0.0", "-1", "false", "no", "different"),
}
LABELS = TARGET_LABELS | NONTARGET_LABELS
FLAGS = ("scored", *(f"c{number}" for number in range(1, 10)))
MAX_COLUMNS = 100
_HEADER_ROWS = 10

# What a field looks like in each role. Other roles take anything, and the role "" is not read.
_SHAPES = {
    role: re.compile(pattern, re.IGNORECASE)
    for role, pattern in {
        "label": "|".join(map(re.escape, LABELS)),
        "score": r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)",
        "side": "[ab]",
        "segment:side": ".+:[ab]",
    }.items()
}
# Headings, in lower case and without punctuation.
_HEADINGS = {
    role: re.compile(pattern)
    for role, pattern in {
        "model": r"(model|enroll?(ment)?)(id|utt|file|path)?|(utt|utterance|file|path|id)1",
        "test": r"(test|segment|probe)(id|utt|file|path|segment)?|(utt|utterance|file|path|id)2|file|path",
        "label": r"label|key|target(type)?|istarget|truth|trialtype",
        "score": r"scores?|llr",
        "side": r"side|channel",
    }.items()
}


class Layout(NamedTuple):
    """How to read a list: its separator, the role of each column, and the number of its first line of data."""

    separator: str
    roles: Roles
    first_line: int
    decimal_comma: bool


def find_layout(path: Path | str, lines: list[str], known: Sequence[Roles]) -> Layout:
    """The layout that a header names, or else the one among `known` that fits most of the first `lines`.

    Ties go to the earlier layout. Where none fits, one is returned all the same, so that reading names the faulty line.
    """

    def is_trial(fields: list[str]) -> bool:
        return any(len(roles) > 2 and _fits(roles, fields) for roles in known)

    def names_columns(fields: list[str], below: list[Row]) -> bool:
        named = {_role(field) for field in fields[:MAX_COLUMNS]}
        enough = named >= {"model", "test"} or (named >= {"score", "label"} and ("score", "label") in known)
        # 'model test target' is a header, although it would pass for a trial.
        return enough and (not is_trial(fields) or ("label" in named and not _recurs(fields, below)))

    head = read_head(lines, MARKS + BLANKS)
    if not head[BLANKS]:
        raise InputError(f"{path} is empty, or does not start with trials. Check the path, and the step that wrote it.")
    if named := by_header(head, names_columns, _HEADER_ROWS, is_trial):
        roles, form = _header_roles(named.header[:MAX_COLUMNS], named.rows), named
    else:
        readings = ((roles, by_entries(head, partial(_fits, roles), partial(_is_header, roles))) for roles in known)
        roles, form = max(readings, key=lambda reading: _merit(reading[0], head[reading[1].separator]))
        if len(roles) > 3 and not any(_fits(roles, fields) for _, fields in form.rows):
            number = form.rows[0][0]
            raise InputError(
                f"{path}:{number}: cannot tell what the columns of {quoted(lines[number - 1])} mean. "
                f"Name each in a header line, such as '{' '.join(known[0])} condition'."
            )
    column = roles.index("score") if "score" in roles else None
    scores = "".join(fields[column] for _, fields in form.rows if column is not None and column < len(fields))
    first_line = form.rows[0][0] if form.rows else form.start
    return Layout(form.separator, roles, first_line, "," in scores and "." not in scores)


def _misfits(roles: Roles, fields: list[str]) -> int:
    pairs = zip(fields, roles, strict=False)
    return sum(not _SHAPES[role].fullmatch(field) for field, role in pairs if role in _SHAPES)


def _fits(roles: Roles, fields: list[str]) -> bool:
    return len(fields) == len(roles) and not _misfits(roles, fields)


def _word(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _role(heading: str) -> str | None:
    word = _word(heading)
    return next((role for role, pattern in _HEADINGS.items() if pattern.fullmatch(word)), None)


def _recurs(fields: list[str], below: list[Row]) -> bool:
    """Whether a line such as 'utt1 utt2 target' has names and labels like those below it, numbers aside."""
    own = {re.sub(r"\d+", "0", field) for field in fields if _role(field) in ("model", "test")}
    others = {re.sub(r"\d+", "0", field) for _, row in below for field in row}
    return bool(own & others) and any("target" in field.lower() for field in others)


def _header_roles(headings: list[str], rows: list[Row]) -> Roles:
    roles: list[str] = []
    for column, heading in enumerate(headings):
        role = _role(heading)
        values = [fields[column] for _, fields in rows if column < len(fields)]
        # A 'channel' may be a side, A or B, or a condition such as 'telephone'.
        if role == "side" and not all(_SHAPES["side"].fullmatch(value) for value in values):
            role = None
        if heading.lower() in FLAGS and all(value.lower() in ("y", "n") for value in values):
            role = heading.lower()
        if role is None or role in roles:
            role = heading and f"condition:{heading.lower()}"
        roles.append("" if role in roles else role)
    return tuple(roles)


def _is_header(roles: Roles, fields: list[str], _: list[Row]) -> bool:
    """Whether a row that names no model and test is a header all the same, and no damaged trial."""
    pairs = [(field, role) for field, role in zip(fields, roles, strict=False) if role in ("label", "score")]
    named = any(_role(field) == role and _word(field) not in LABELS for field, role in pairs)
    return len(fields) == len(roles) and (named or _misfits(roles, fields) > 1)


def _merit(roles: Roles, head: list[Row]) -> tuple[float, int, int]:
    rows = [fields for _, fields in head if len(fields) == len(roles)]
    # Any two fields pass for an unlabelled pair, which makes that weaker evidence.
    weight = 1 if _SHAPES.keys() & roles else 0.5
    fitting = [fields for fields in rows if _fits(roles, fields)]
    # Where two columns could be the label, the one that says 'target' is.
    spelt = sum("target" in fields[roles.index("label")].lower() for fields in fitting if "label" in roles)
    return weight * len(fitting), len(rows), spelt
