"""From the text in a manifest's cells to checked values."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError

from ...errors import InputError
from .locations import ALL_FRAMES, COMMAND_PREFIX, absolute, is_command, is_frames, require_files
from .source import Clip
from .step import dump_steps, is_built_in, load_steps
from .table import ROLES, SCHEMA, SEXES, TRAINING_ROLES

SIDES = {"a": 0, "b": 1, "left": 0, "right": 1} | {text: n for n in range(64) for text in (f"{n}", f"{n}.0")}
CHANNEL_TYPES = {"telephone": "telephone", "tel": "telephone", "microphone": "microphone", "mic": "microphone"}
CHOICES: dict[str, tuple[Mapping[str, object], str]] = {
    "side": (SIDES, "A or B, or the channel's number from 0"),
    "sex": (SEXES, "m, f or nothing"),
    "channel_type": (CHANNEL_TYPES, "telephone, microphone or nothing"),
    "reference": ({"call": "call", "interview": "interview"}, "call, interview or nothing"),
}
ROLE_WORDS = (
    {role: (role,) for role in ROLES}
    | dict.fromkeys(("train", "training"), TRAINING_ROLES)
    | dict.fromkeys(("enrol", "enrolment", "enrollment"), ("enroll",))
    | dict.fromkeys(("eval", "evaluation"), ("test",))
)


def parse_cells(
    sheet: pl.DataFrame, path: Path, base: Path, required: Sequence[str], allow_commands: bool
) -> pl.DataFrame:
    """The sheet with every column of the table, in its type, and with paths made absolute from the folder `base`."""
    sheet = sheet.with_columns(pl.lit(None, pl.String).alias(name) for name in SCHEMA if name not in sheet)
    for name in required:
        refuse(sheet, path, pl.col(name).is_null(), name, "is empty. Fill it in, or remove the row")
    speaker = pl.col("speaker")
    for name in ("speaker", "session"):
        respelt = pl.col(name) != pl.col(name).first().over(pl.col(name).str.normalize("NFC"))
        refuse(sheet, path, respelt, name, "also occurs with its accents encoded another way. Type all of them alike")
    # R and spreadsheets write these for an empty cell.
    sheet = sheet.with_columns(pl.col(*CHOICES, "start", "end", "roles").replace(["NA", "N/A", "n/a"], None))
    for name, (choices, wanted) in CHOICES.items():
        word = pl.col(name).str.to_lowercase()
        refuse(sheet, path, ~word.is_in(list(choices)), name, f"is not understood. Write {wanted}")
        sheet = sheet.with_columns(word.replace_strict(choices, default=None, return_dtype=SCHEMA[name]))
    sheet = _with_times(sheet, path)
    sex = pl.when(speaker.is_null()).then("sex").otherwise(pl.col("sex").drop_nulls().first().over("speaker"))
    refuse(sheet, path, pl.col("sex") != sex, "speaker", "has both sexes. Correct one of the rows")
    no_side = pl.col("reference").is_not_null() & ~pl.col("side").is_in([0, 1]).fill_null(False)
    refuse(sheet, path, no_side, "reference", "needs the speaker's side, A or B")

    files: list[str] = []

    def locate(text: str) -> str:
        if text.startswith(COMMAND_PREFIX) and not allow_commands:
            raise ValueError("it is a shell command, which was not run. If you trust this file, pass --allow-commands")
        files.append(text if is_command(text) else absolute(text, base))
        return files[-1]

    parsers = {
        "path": locate,
        "kaldi_vad": lambda text: text if text == ALL_FRAMES else locate(absolute(text, base)),
        "roles": _parse_roles,
        "parts": lambda text: _parse_parts(text, locate),
        "transform": lambda text: _parse_transform(text, lambda noise: locate(absolute(noise, base))),
    }
    sheet = sheet.with_columns(sex, *(_parsed(sheet, path, name, parse) for name, parse in parsers.items()))
    require_files(files, path, f"Relative paths start at {base}.")
    frames = pl.Series([is_frames(location) for location in sheet["path"]])
    needs_audio = pl.any_horizontal(pl.col("side", "start", "end", "transform", "reference").is_not_null())
    refuse(
        sheet,
        path,
        needs_audio & frames,
        "path",
        "holds frame features, so side, start, end and transform do not apply",
    )
    return sheet


def refuse(sheet: pl.DataFrame, path: Path, wrong: pl.Expr, column: str, problem: str) -> None:
    """Name the first line that is `wrong`, with its value in `column`."""
    if (rows := sheet.filter(wrong).sort("line")).height:
        value = rows[column][0]
        shown = column if value is None else f"{column} '{value}'"
        count = f" ({rows.height:,} such rows)" if rows.height > 1 else ""
        raise InputError(f"{path}:{rows['line'][0]}: {shown} {problem}{count}.")


def _with_times(sheet: pl.DataFrame, path: Path) -> pl.DataFrame:
    by_duration = "duration" in sheet and sheet["start"].count() and not sheet["end"].count()
    names = ("start", "duration" if by_duration else "end")
    # 1,250 could be a thousand and more, unless other cells show that the comma is a decimal one.
    decimal_comma = any(sheet[name].str.contains(r"^(0,\d+|\d+,(\d{1,2}|\d{4,}))$").any() for name in names)
    for name in names:
        text = pl.col(name).str.replace(",", ".", literal=True) if decimal_comma else pl.col(name)
        seconds = text.cast(pl.Float64, strict=False)
        wrong = pl.col(name).is_not_null() & ~(seconds.is_finite() & (seconds >= 0)).fill_null(False)
        refuse(sheet, path, wrong, name, "is not a time. Write seconds from the start of the file, such as 1250.5")
        sheet = sheet.with_columns(seconds)
    if by_duration:
        sheet = sheet.with_columns(end=pl.col("start").fill_null(0) + pl.col("duration")).drop("duration")
    refuse(sheet, path, pl.col("end") <= pl.col("start").fill_null(0), "end", "must be later than start")
    return sheet


def _parsed(sheet: pl.DataFrame, path: Path, column: str, parse: Callable[[str], Any]) -> pl.Series:
    values = {}
    for text, line in sheet[column, "line"].drop_nulls().unique(column, keep="first", maintain_order=True).iter_rows():
        try:
            values[text] = parse(text)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{path}:{line}: {column} is not valid at {list(first['loc'])}: {first['msg']}.") from None
        except ValueError as error:
            raise InputError(f"{path}:{line}: {column} '{text}': {error}.") from None
    return pl.Series(column, [values.get(text) for text in sheet[column]], dtype=SCHEMA[column])


def _parse_roles(text: str) -> list[str]:
    words = re.findall(r"[^\s,;|+/]+", text.lower())
    if any(word not in ROLE_WORDS for word in words):
        raise ValueError(f"the roles are train, {', '.join(ROLES)}")
    return [role for role in ROLES if any(role in ROLE_WORDS[word] for word in words)]


def _parse_parts(text: str, locate: Callable[[str], str]) -> str:
    clips = [clip._replace(path=locate(clip.path)) for clip in _CLIPS.validate_json(text)]
    if len({is_frames(clip.path) for clip in clips}) != 1:
        raise ValueError("list one or more clips, all audio or all frame features")
    return Clip.dump(clips)


def _parse_transform(text: str, locate: Callable[[str], str]) -> str:
    steps = load_steps(text)
    for place, step in enumerate(steps):
        if is_built_in(type(step)) and (files := getattr(step, "files", None)):
            steps[place] = step.model_copy(update={"files": list(map(locate, files))})
    return dump_steps(steps)


_CLIPS = TypeAdapter(list[Clip], config={"defer_build": True})
