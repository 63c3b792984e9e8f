"""One utterance's audio or frame features: what decides them, and how to get them."""

import io
import json
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from ... import features
from ...errors import InputError
from ...features.samples import as_samples
from ..formats.kaldi import read_matrix
from .locations import ALL_FRAMES, is_command, is_frames, named_files, split_command, split_offset
from .step import KINDS, Step, is_built_in, load_steps, own_kinds
from .transforms import Conversation


class Clip(NamedTuple):
    """A stretch of one channel of one file, in seconds. `kaldi_vad` marks raw Kaldi features, as in the table."""

    path: str
    side: int | None = None
    start: float | None = None
    end: float | None = None
    kaldi_vad: str | None = None

    @staticmethod
    def dump(clips: Iterable[Clip]) -> str:
        """A cell of the `parts` column."""
        return json.dumps([clip._asdict() for clip in clips])

    def files(self) -> list[str]:
        """For a command, the files that it names."""
        if is_command(self.path):
            folder, command = split_command(self.path)
            return named_files(command, folder)
        return [split_offset(path)[0] for path in (self.path, self.kaldi_vad) if path and path != ALL_FRAMES]

    def stamps(self) -> tuple[tuple[int, int], ...]:
        """What changes when one of `files()` does."""
        return tuple((status.st_size, status.st_mtime_ns) for status in (Path(file).stat() for file in self.files()))

    def describe(self, digests: Mapping[str, str]) -> list[object]:
        detail = self.path if is_command(self.path) else split_offset(self.path)[1]
        raw = [split_offset(self.kaldi_vad)[1]] if self.kaldi_vad else []
        return [[digests[file] for file in self.files()], detail, self.side, self.start or 0.0, self.end, *raw]

    def open(self) -> Path | io.BytesIO:
        """The audio file, or the output of the command."""
        if not is_command(self.path):
            return Path(self.path)
        output = io.BytesIO(_run(self.path) if self.start is None else _run_for_segments(self.path, self.stamps()))
        output.name = f"the output of '{split_command(self.path)[1]}'"
        return output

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
        return self._finish(frames) if self.kaldi_vad else frames

    def _finish(self, statics: np.ndarray) -> np.ndarray:
        """Kaldi stores cepstra alone. Its recipes add deltas, drop silence and remove the mean as they read them."""
        speech = None
        if self.kaldi_vad and self.kaldi_vad != ALL_FRAMES:
            speech = read_matrix(self.kaldi_vad).ravel() != 0
            if len(speech) != len(statics):
                raise InputError(
                    f"{self.kaldi_vad} has {len(speech)} speech decisions for the {len(statics)} frames of "
                    f"{self.path}. Compute vad.scp again."
                )
            if not speech.any():
                raise InputError(f"{self.kaldi_vad} marks no frame as speech. Leave the utterance out.")
        frames = features.add_deltas(statics, keep=speech)
        return frames - frames.mean(axis=0)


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
    kaldi_vad: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's workers have not run the recipe, so its own steps travel with the row."""
        return _restore, (astuple(self), own_kinds(self.transform))

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        return cls(**{field.name: row[field.name] for field in fields(cls) if field.name in row})

    @property
    def name(self) -> str:
        return self.id

    @property
    def origin(self) -> tuple[Clip, ...]:
        """The clips that are joined to give the audio before any transform: equal for copies of the same audio."""
        if self.parts:
            return tuple(Clip(**clip) for clip in json.loads(self.parts))
        return (Clip(self.path, self.side, self.start, self.end, self.kaldi_vad),)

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
            samples = _apply(step, samples, sample_rate)
        return samples

    def read_reference(self, sample_rate: int, original: np.ndarray | None = None) -> np.ndarray:
        """The other channel of the same clips, or of a simulated conversation. `original` spares a second `read`."""
        steps = load_steps(self.transform)
        for place, step in enumerate(steps):
            if isinstance(step, Conversation):
                samples = self.read(sample_rate) if original is None else original
                for earlier in steps[:place]:
                    samples = _apply(earlier, samples, sample_rate)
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


def _restore(values: tuple[Any, ...], kinds: Mapping[str, type[Step]]) -> Source:
    KINDS.update(kinds)
    return Source(*values)


def _apply(step: Step, samples: np.ndarray, sample_rate: int) -> np.ndarray:
    if is_built_in(type(step)):
        return step.apply(samples, sample_rate)
    # The copy lets a user's step work in place, though other rows share these samples.
    return as_samples(step.apply(samples.copy(), sample_rate), f"the output of {type(step).__name__}.apply")


def _run(location: str) -> bytes:
    folder, command = split_command(location)
    result = subprocess.run(command, shell=True, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        complaint = " ".join(result.stderr.decode(errors="replace").split())[-200:]
        raise InputError(f"the command '{command}' ended with status {result.returncode}: {complaint}")
    return result.stdout


@lru_cache(maxsize=4)
def _run_for_segments(location: str, stamps: tuple[tuple[int, int], ...]) -> bytes:
    """Kept for the recording's next segment. `stamps` only keys the cache."""
    return _run(location)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
