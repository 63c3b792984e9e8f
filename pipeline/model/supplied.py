"""Audio that a user hands to a model: a file, a pipe or an array."""

import hashlib
import io
from functools import cached_property
from pathlib import Path

import numpy as np

from ... import features
from ...errors import InputError

Audio = str | Path | np.ndarray
"""An audio file or a `.npy` file of frame features; or samples at the model's rate, or (frames, dim) features."""


class Supplied:
    """The `Origin` of a recording that is not a row of a corpus.

    `side` picks a channel, from 0. `sample_rate` is that of an array of samples.
    """

    transform = reference = None

    def __init__(self, audio: Audio, sample_rate: int, side: int | None = None) -> None:
        self.name = "the array" if isinstance(audio, np.ndarray) else str(audio)
        self.audio, self.sample_rate, self.side = audio, sample_rate, side

    @property
    def is_frames(self) -> bool:
        return self.audio.ndim == 2 if isinstance(self.audio, np.ndarray) else self.name.lower().endswith(".npy")

    def read_frames(self) -> np.ndarray:
        if not isinstance(self.audio, np.ndarray):
            from ..corpora.source import Clip  # Late, as the corpus readers are slow to load.

            return Clip(self.name).read_frames()
        if not self.audio.size or not np.isfinite(self.audio).all():
            raise InputError("it is empty, or holds NaN or infinite values. Compute its features again.")
        return self.audio.astype(np.float32, copy=False)

    def read(self, sample_rate: int) -> np.ndarray:
        if isinstance(self.audio, np.ndarray):
            return features.resample(self.audio, self.sample_rate, sample_rate)
        source = self.audio if self._piped is None else io.BytesIO(self._piped)
        return features.read_audio(source, sample_rate=sample_rate, side=self.side)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return samples

    def read_reference(self, sample_rate: int, original: np.ndarray | None = None) -> np.ndarray | None:
        return None

    @property
    def sha256(self) -> str:
        """The digest of the file, or of the array's bytes."""
        if isinstance(self.audio, np.ndarray):
            return hashlib.sha256(self.audio.tobytes()).hexdigest()
        with Path(self.name).open("rb") if self._piped is None else io.BytesIO(self._piped) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @cached_property
    def _piped(self) -> bytes | None:
        """A pipe gives its bytes once, and models may read them at several rates."""
        path = Path(self.name)
        return path.read_bytes() if path.is_fifo() or path.is_char_device() else None
