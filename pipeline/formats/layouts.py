"""Telling from the first lines of a trial or score list what its columns mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from .lists import Row, split_line

Roles = tuple[str, ...]

TARGET_LABELS = {"target", "tgt", "known_target", "1", "1.0", "true", "yes", "same"}
NONTARGET_LABELS = {
    *("nontarget", "non-target", "non_target", "known_nontarget", "unknown_nontarget", "spoof"),
    *("imp", "impostor", "imposter", "0", "0.0", "-1", "false", "no", "different"),
}
LABELS = TARGET_LABELS | NONTARGET_LABELS
FLAGS = ("scored", *(f"c{number}" for number in range(1, 10)))
MAX_COLUMNS = 100

_SEPARATORS = "\t,; "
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


@dataclass(frozen=True)
class Layout:
    """How to read a list: its separator, the role of each column, and the number of its first line of data.

    `recognised` is false where neither a header nor any line bears the roles out.
    """

    separator: str
    roles: Roles
    first_line: int
    decimal_comma: bool
    recognised: bool


def find_layout(head: Sequence[tuple[int, str]], known: Sequence[Roles]) -> Layout:
    """The layout that a header names, or else the one among `known` that fits most of the numbered lines `head`.

    Ties go to the earlier layout. Where none fits, the first is returned, so that reading names the faulty line.
    """
    readings = {
        separator: [(number, fields) for number, text in head if (fields := split_line(text, separator))]
        for separator in _SEPARATORS
    }
    named = _by_header(readings, known)
    separator, roles, rows = named or _by_content(readings, known)
    recognised = bool(named) or any(_fits(fields, roles) for _, fields in rows)
    column = roles.index("score") if "score" in roles else None
    scores = "".join(fields[column] for _, fields in rows if column is not None and column < len(fields))
    first_line = rows[0][0] if rows else head[-1][0] + 1
    return Layout(separator, roles, first_line, "," in scores and "." not in scores, recognised)


def _misfits(fields: list[str], roles: Roles) -> int:
    pairs = zip(fields, roles, strict=False)
    return sum(not _SHAPES[role].fullmatch(field) for field, role in pairs if role in _SHAPES)


def _fits(fields: list[str], roles: Roles) -> bool:
    return len(fields) == len(roles) and not _misfits(fields, roles)


def _word(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _role(heading: str) -> str | None:
    word = _word(heading)
    return next((role for role, pattern in _HEADINGS.items() if pattern.fullmatch(word)), None)


def _by_header(readings: dict[str, list[Row]], known: Sequence[Roles]) -> tuple[str, Roles, list[Row]] | None:
    needed = [{"model", "test"}, {"score", "label"}] if ("score", "label") in known else [{"model", "test"}]
    for separator, rows in readings.items():
        for index, (_, fields) in enumerate(rows[:10]):
            below, named = rows[index + 1 :], {_role(field) for field in fields[:MAX_COLUMNS]}
            is_data = any(len(roles) > 2 and _fits(fields, roles) for roles in known)
            # 'model test target' is a header, although it would pass for a trial.
            if any(map(named.issuperset, needed)) and (
                not is_data or ("label" in named and not _recurs(fields, below))
            ):
                return separator, _header_roles(fields[:MAX_COLUMNS], below), below
            if is_data:
                break
    return None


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


def _by_content(readings: dict[str, list[Row]], known: Sequence[Roles]) -> tuple[str, Roles, list[Row]]:
    def merit(candidate: tuple[Roles, str]) -> tuple[float, int, int]:
        roles, separator = candidate
        rows = [fields for _, fields in readings[separator] if len(fields) == len(roles)]
        # Any two fields pass for an unlabelled pair, which makes that weaker evidence.
        weight = 1 if _SHAPES.keys() & roles else 0.5
        fitting = [fields for fields in rows if _fits(fields, roles)]
        # Where two columns could be the label, the one that says 'target' is.
        spelt = sum("target" in fields[roles.index("label")].lower() for fields in fitting if "label" in roles)
        return weight * len(fitting), len(rows), spelt

    candidates = [(roles, separator) for roles in known for separator in _SEPARATORS]
    roles, separator = max(candidates, key=merit)
    if not any(merit((roles, separator))):
        separator = " "
    rows = readings[separator]
    return separator, roles, rows[_preamble(rows, separator, roles) :]


def _preamble(rows: list[Row], separator: str, roles: Roles) -> int:
    """How many rows stand above the data: all down to a header, or else those that cannot be damaged trials."""
    above = list(takewhile(lambda fields: not _fits(fields, roles), (fields for _, fields in rows)))
    for index, fields in enumerate(above):
        headings = (
            role in ("label", "score") and _role(field) == role and _word(field) not in LABELS
            for field, role in zip(fields, roles, strict=False)
        )
        if len(above) < len(rows) and len(fields) == len(roles) and (any(headings) or _misfits(fields, roles) > 1):
            return index + 1

    def is_title(fields: list[str]) -> bool:
        lone_cell = separator in ",;" and len(fields) == 1 and not _fits(fields[0].split(), roles)
        return lone_cell or fields[0].startswith("#")

    return len(list(takewhile(is_title, above)))
