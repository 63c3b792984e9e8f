"""Entries of a Kaldi `wav.scp`. Pipes that only convert a file are recognised, so that nothing has to be run."""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

SHELL_SYNTAX = re.compile(r"[$`;&<>*?\\\n]")
SIDES = {"1": 0, "2": 1}


class Conversion(NamedTuple):
    """The file that a pipe reads ("-" for standard input), and the channel that it picks."""

    file: str
    side: int | None = None


def parse_conversion(command: str) -> Conversion | None:
    """What `command` reads, if it does no more than decode, resample or pick a channel."""
    command = re.sub(r"\s2>\s*/dev/null", " ", command)
    if SHELL_SYNTAX.search(command):
        return None
    first, *later = map(_parse_stage, command.split("|"))
    if first is None or first.file == "-":
        return None
    for stage in later:
        if stage is None or stage.file != "-" or None not in (first.side, stage.side):
            return None
        first = first if stage.side is None else Conversion(first.file, stage.side)
    return first


def _parse_stage(stage: str) -> Conversion | None:
    try:
        program, *words = shlex.split(stage) if "'" in stage or '"' in stage else stage.split()
        flags, valued, interpret = PROGRAMS[program.rpartition("/")[2]]
    except (ValueError, KeyError):
        return None
    operands: list[str] = []
    options: dict[str, str] = {}
    remaining = iter(words)
    for word in remaining:
        if word in valued:
            value = next(remaining, "")
            if value == "raw" or (word == "-i" and word in options):  # No header to read, or several inputs.
                return None
            options[word] = value
        elif word == "-" or not word.startswith("-"):
            operands.append(word)
        elif not re.fullmatch(flags, word):
            return None
    return interpret(operands, options)


def _one_file(operands: list[str], options: dict[str, str]) -> Conversion | None:
    if len(operands) != 1 or options.get("-c", "1") not in SIDES:
        return None
    return Conversion(operands[0], SIDES.get(options.get("-c", "")))


def _sox(operands: list[str], options: dict[str, str]) -> Conversion | None:
    effects = re.fullmatch(r"-(?: remix ([12]))?(?: rate \d+k?)?", " ".join(operands[1:]))
    return Conversion(operands[0], SIDES.get(effects[1])) if effects else None


def _ffmpeg(operands: list[str], options: dict[str, str]) -> Conversion | None:
    codec = options.get("-acodec", options.get("-c:a", "pcm_s16le"))
    plain = operands in (["-"], ["pipe:"], ["pipe:1"]) and options.get("-f") == "wav" and codec == "pcm_s16le"
    return Conversion(options["-i"]) if plain and "-i" in options else None


# For each program: its harmless flags, its harmless options that take a value, and what its operands mean.
PROGRAMS: dict[str, tuple[str, list[str], Callable[[list[str], dict[str, str]], Conversion | None]]] = {
    "cat": ("", [], _one_file),
    "sph2pipe": ("-p", ["-f", "-c"], _one_file),
    "flac": ("-[cds]+|--decode|--stdout|--silent|--totally-silent", [], _one_file),
    "sox": (r"-[qDGR]|-V\d?", ["-t", "-r", "-b", "-c", "-e"], _sox),
    "ffmpeg": (
        "-y|-vn|-nostdin|-hide_banner",
        ["-i", "-f", "-v", "-loglevel", "-ar", "-ac", "-acodec", "-c:a"],
        _ffmpeg,
    ),
}
