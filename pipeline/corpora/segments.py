"""The lengths of utterances, and long segments joined from short ones."""

from functools import lru_cache

import numpy as np
import polars as pl

from ... import features
from ...errors import InputError
from .locations import is_frames
from .source import Clip, sources
from .step import load_steps
from .table import ROLES, SCHEMA, concat

FRAME_SHIFT_S = 0.01  # Frame features do not record theirs.


def durations(table: pl.DataFrame) -> np.ndarray:
    """Seconds of audio in each row, after any transform, from the files' headers."""
    seconds = np.empty(table.height)
    for row, source in enumerate(sources(table)):
        seconds[row] = sum(map(_clip_duration, source.origin))
        for step in load_steps(source.transform):
            seconds[row] = step.duration(seconds[row])
    return seconds


def join_utterances(table: pl.DataFrame, seconds: float, tag: str) -> pl.DataFrame:
    """Segments of at least `seconds`, each joined from consecutive utterances of one session, channel and condition.

    A session's remainder goes to its last segment, so only a session shorter than `seconds` gives a short one.
    A segment is named `first-tag` after its first utterance, whose columns it takes, and has all its parts' roles.
    An unreadable file stays alone, for the run to name or skip with its other unusable audio.
    """
    if table["transform"].count():
        derived = table.drop_nulls("transform")["id"][0]
        raise InputError(f"'{derived}' is a derived copy, and cannot be joined. Join first, then derive.")
    table = table.sort("path", "start", "id") if table["start"].count() else table.sort("id")
    clips, roles = [source.origin for source in sources(table)], table["roles"].to_list()
    lengths = np.array([_length_or_nan(origin) for origin in clips])
    together = ("session", "channel_type", "condition", "reference")
    segments: list[list[int]] = []
    for rows in table.select(together).with_row_index().group_by(together, maintain_order=True).agg("index")["index"]:
        segments += _runs(rows.to_list(), lengths, seconds)
    joined = [[clip for row in rows for clip in clips[row]] for rows in segments]
    parts = pl.Series([Clip.dump(segment) if len(segment) > 1 else None for segment in joined], dtype=pl.String)
    united = [[role for role in ROLES if any(role in roles[row] for row in rows)] for rows in segments]
    return concat(
        table[[rows[0] for rows in segments]].with_columns(
            id=pl.col("id") + f"-{tag}", parts=parts, roles=pl.Series(united, dtype=SCHEMA["roles"])
        )
    )


def _runs(rows: list[int], lengths: np.ndarray, seconds: float) -> list[list[int]]:
    runs, run, total = [], [], 0.0
    unreadable = [[row] for row in rows if np.isnan(lengths[row])]
    for row in (row for row in rows if not np.isnan(lengths[row])):
        run.append(row)
        total += lengths[row]
        if total >= seconds:
            runs.append(run)
            run, total = [], 0.0
    runs = [*runs[:-1], runs[-1] + run] if runs else [run]
    return [*filter(None, runs), *unreadable]


def _length_or_nan(clips: tuple[Clip, ...]) -> float:
    try:
        return sum(map(_clip_duration, clips))
    except InputError, OSError:
        return np.nan


def _clip_duration(clip: Clip) -> float:
    end = clip.end
    if end is None:
        end = _file_duration(clip._replace(side=None, start=None), clip.stamps())
    return max(0.0, end - (clip.start or 0))


@lru_cache(maxsize=1 << 18)
def _file_duration(clip: Clip, stamps: tuple[tuple[int, int], ...]) -> float:
    """`stamps` only keys the cache."""
    if is_frames(clip.path):
        return len(clip.read_frames()) * FRAME_SHIFT_S
    return features.audio_info(clip.open()).duration_s
