"""Entries of a Kaldi `wav.scp`. A pipe that leaves a file's samples as they are is recognised, and need not be run."""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

SHELL_SYNTAX = re.compile(r"[$`;&<>*?\\\n]")
SIDES = {"1": 0, "2": 1}
LOSSLESS = "wav|wavpcm|rif|flac|sph|nist|aiff?"
WITH_HEADER = f"{LOSSLESS}|mp3|ogg|opus|mp4|m4a"

Words = list[tuple[str, str]]
"""A stage's options with their values, and its operands under the name "", in order."""


class Conversion(NamedTuple):
    """The file that a pipe reads ("-" for standard input) and the channel that it picks.

    The pipe changes nothing only if the file has every one of the `rates` and counts of `channels` that it asks for.
    """

    file: str
    side: int | None = None
    rates: frozenset[float] = frozenset()
    channels: frozenset[int] = frozenset()


def parse_conversion(command: str) -> Conversion | None:
    """What `command` reads, if it does no more than decode, pick a channel, and ask for a rate or a channel count."""
    command = re.sub(r"\s2>\s*/dev/null", " ", command)
    if SHELL_SYNTAX.search(command):
        return None
    whole = None
    for stage in map(_parse_stage, command.split("|")):
        if stage is None or (stage.file == "-") != (whole is not None):
            return None
        whole = whole or Conversion(stage.file)
        if None not in (whole.side, stage.side):
            return None
        side = whole.side if stage.side is None else stage.side
        channels = stage.channels if side is None else stage.channels - {1}  # A picked channel is one already.
        if side is not None and channels:
            return None
        whole = Conversion(whole.file, side, whole.rates | stage.rates, whole.channels | channels)
    return whole


def _parse_stage(stage: str) -> Conversion | None:
    try:
        program, *rest = shlex.split(stage) if "'" in stage or '"' in stage else stage.split()
        flags, valued, interpret = PROGRAMS[program.rpartition("/")[2]]
    except ValueError, KeyError:
        return None
    words, remaining = [], iter(rest)
    for word in remaining:
        if word in valued:
            words.append((word, next(remaining, "")))
            if not re.fullmatch(valued[word], words[-1][1]):
                return None
        elif word == "-" or not word.startswith("-"):
            words.append(("", word))
        elif not re.fullmatch(flags, word):
            return None
    return interpret(words)


def _values(words: Words, *names: str) -> list[str]:
    return [value for name, value in words if name in names]


def _asking(file: str, side: int | None, rates: list[str], channels: list[str]) -> Conversion:
    hertz = frozenset(float(rate.replace("k", "e3")) for rate in rates)
    return Conversion(file, side, hertz, frozenset(map(int, channels)))


def _one_file(words: Words) -> Conversion | None:
    files, sides = _values(words, ""), _values(words, "-c")
    return Conversion(files[0], SIDES[sides[-1]] if sides else None) if len(files) == 1 else None


def _sox(words: Words) -> Conversion | None:
    file, *rest = _values(words, "") or [""]
    effects = re.fullmatch(rf"-(?: remix ([12]))?(?: rate ({_RATE}))?", " ".join(rest))
    # The options after the input describe the output.
    if not effects or not all(re.fullmatch(LOSSLESS, kind) for kind in _values(words[words.index(("", file)) :], "-t")):
        return None
    rates = [*_values(words, "-r"), *filter(None, [effects[2]])]
    return _asking(file, SIDES.get(effects[1]), rates, _values(words, "-c"))


def _ffmpeg(words: Words) -> Conversion | None:
    files = _values(words, "-i")
    if len(files) != 1 or _values(words, "") not in (["-"], ["pipe:"], ["pipe:1"]) or not _values(words, "-f"):
        return None
    return _asking(files[0], None, _values(words, "-ar"), _values(words, "-ac"))


_RATE, _COUNT, _PCM = r"[0-9]{1,6}(?:\.[0-9]+)?k?", "[0-9]{1,2}", "pcm_(s16|s24|s32|f32)le"
# For each program: its harmless flags, the harmless values of its options, and what its words mean.
PROGRAMS: dict[str, tuple[str, dict[str, str], Callable[[Words], Conversion | None]]] = {
    "cat": ("", {}, _one_file),
    "sph2pipe": ("-p", {"-f": LOSSLESS, "-c": "[12]"}, _one_file),
    "flac": ("-[cds]+|--decode|--stdout|--silent|--totally-silent", {}, _one_file),
    "sox": (
        r"-[qDGR]|-V\d?",
        {"-t": WITH_HEADER, "-r": _RATE, "-c": _COUNT, "-b": "16|24|32", "-e": "signed(-integer)?|float(ing-point)?"},
        _sox,
    ),
    "ffmpeg": (
        "-y|-vn|-nostdin|-hide_banner",
        {"-i": ".+", "-f": "wav", "-v": ".+", "-loglevel": ".+", "-ar": _RATE, "-ac": _COUNT}
        | dict.fromkeys(["-acodec", "-c:a"], _PCM),
        _ffmpeg,
    ),
}
