"""One utterance's audio or frame features: what decides them, and how to get them."""

import io
import json
import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from ... import features
from ...errors import InputError
from ..formats.kaldi import read_matrix
from .locations import COMMAND_PREFIX, is_command, is_frames, split_offset
from .transforms import Conversation, load_steps


class Clip(NamedTuple):
    """A stretch of one channel of one file, in seconds."""

    path: str
    side: int | None = None
    start: float | None = None
    end: float | None = None

    @staticmethod
    def dump(clips: Iterable["Clip"]) -> str:
        """A cell of the `parts` column."""
        return json.dumps([clip._asdict() for clip in clips])

    def files(self) -> list[str]:
        """For a command, the files that it names."""
        if not is_command(self.path):
            return [split_offset(self.path)[0]]
        words = ("".join(groups) for groups in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s|<>;'"]+)""", self.path))
        return [str(Path(word).absolute()) for word in words if os.path.isfile(word)]  # noqa: PTH113

    def describe(self, digests: Mapping[str, str]) -> list[object]:
        detail = self.path if is_command(self.path) else split_offset(self.path)[1]
        return [[digests[file] for file in self.files()], detail, self.side, self.start or 0.0, self.end]

    def open(self) -> Path | io.BytesIO:
        """The audio file, or the output of the command."""
        if not is_command(self.path):
            return Path(self.path)
        command = self.path.removeprefix(COMMAND_PREFIX)
        result = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode:
            complaint = " ".join(result.stderr.decode(errors="replace").split())[-200:]
            raise InputError(f"the command '{command}' ended with status {result.returncode}: {complaint}")
        return io.BytesIO(result.stdout)

    def read(self, sample_rate: int) -> np.ndarray:
        return features.read_audio(self.open(), sample_rate=sample_rate, side=self.side, start=self.start, end=self.end)

    def read_frames(self) -> np.ndarray:
        if split_offset(self.path)[1]:
            frames = read_matrix(self.path)
        else:
            try:  # Mapping checks the header against the file's size before anything is allocated.
                frames = np.lib.format.open_memmap(self.path, mode="r")
            except Exception as error:  # A damaged header raises whatever Python's own parser does.
                raise InputError(
                    f"{self.path} is not a whole .npy array of numbers ({error}). Save it again."
                ) from None
        if frames.ndim != 2 or not frames.size or frames.dtype.kind not in "fiu":
            raise InputError(
                f"{self.path} holds {frames.dtype} of shape {frames.shape}. Save numbers as (frames, dim)."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            frames = np.array(frames, dtype=np.float32, order="C")
        if not np.isfinite(frames).all():
            raise InputError(f"{self.path} holds NaN or infinite values. Compute its features again.")
        return frames


@dataclass(frozen=True, slots=True)
class Source:
    """The columns of one row that decide its audio. `transform` and `parts` stay JSON until they are needed."""

    id: str
    path: str
    side: int | None = None
    start: float | None = None
    end: float | None = None
    transform: str | None = None
    parts: str | None = None
    reference: str | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        return cls(**{field.name: row[field.name] for field in fields(cls) if field.name in row})

    @property
    def origin(self) -> tuple[Clip, ...]:
        """The clips that are joined to give the audio before any transform: equal for copies of the same audio."""
        if self.parts:
            return tuple(Clip(**clip) for clip in json.loads(self.parts))
        return (Clip(self.path, self.side, self.start, self.end),)

    @property
    def is_frames(self) -> bool:
        return is_frames(self.path)

    def files(self) -> list[str]:
        """The files whose contents decide the audio, noise recordings included."""
        noises = [file for step in json.loads(self.transform or "[]") for file in step.get("files", ())]
        return list(dict.fromkeys([*(file for clip in self.origin for file in clip.files()), *noises]))

    def describe(self, digests: Mapping[str, str]) -> str:
        """A canonical text that changes when the audio does, given a digest of each of `files()`.

        It holds no identifier, and no path outside a command's own text.
        """
        steps = json.loads(self.transform or "[]")
        for step in steps:
            if "files" in step:
                step["files"] = [digests[file] for file in step["files"]]
        return json.dumps([[clip.describe(digests) for clip in self.origin], steps, self.reference], sort_keys=True)

    def read(self, sample_rate: int) -> np.ndarray:
        """The samples before any transform."""
        return _joined([clip.read(sample_rate) for clip in self.origin])

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        """The transform, applied to what `read` gave, which is left as it was."""
        for step in load_steps(self.transform):
            samples = step.apply(samples, sample_rate)
        return samples

    def read_reference(self, sample_rate: int, original: np.ndarray | None = None) -> np.ndarray:
        """The other channel of the same clips, or of a simulated conversation. `original` spares a second `read`."""
        steps = load_steps(self.transform)
        for place, step in enumerate(steps):
            if isinstance(step, Conversation):
                samples = self.read(sample_rate) if original is None else original
                for earlier in steps[:place]:
                    samples = earlier.apply(samples, sample_rate)
                return step.channels(samples, sample_rate)[1]
        if any(clip.side not in (0, 1) for clip in self.origin):
            raise InputError(f"'{self.id}' asks for the other channel of {self.path}. Give it the side A or B.")
        return _joined([clip._replace(side=0 if clip.side else 1).read(sample_rate) for clip in self.origin])

    def read_frames(self) -> np.ndarray:
        """The user's own features, as float32 (frames, dim)."""
        parts = [clip.read_frames() for clip in self.origin]
        if len(dims := {part.shape[1] for part in parts}) > 1:
            raise InputError(f"'{self.id}' joins features of the dimensions {sorted(dims)}. Compute them all alike.")
        return _joined(parts)


def sources(table: pl.DataFrame) -> list[Source]:
    """The source of each row."""
    return [Source(*row) for row in table.select(field.name for field in fields(Source)).iter_rows()]


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
