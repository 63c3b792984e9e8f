"""One utterance, as embedders ask for it."""

from __future__ import annotations

import hashlib
import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ... import features
from ...errors import InputError

if TYPE_CHECKING:
    from ...features import Cepstra, FrameFunction, FrontEnd

Audio = str | Path | np.ndarray
"""An audio file or a `.npy` file of frame features; or samples at the model's rate, or (frames, dim) features."""

Analyzer: TypeAlias = "FrontEnd | FrameFunction"
FRAME_SHIFT_S = 0.01  # Frame features do not record theirs.


class Recording(ABC):
    """Samples at any rate, and what is made from them. Each is made once, however many embedders ask."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._samples: dict[int, np.ndarray] = {}
        self._cepstra: dict[Analyzer, Cepstra] = {}
        self._conditions: dict[int, np.ndarray] = {}

    @abstractmethod
    def read(self, sample_rate: int) -> np.ndarray:
        """The samples, anew."""

    @property
    def own_frames(self) -> np.ndarray | None:
        """The (frames, dim) features that the user gave in the place of audio."""
        return None

    def samples(self, sample_rate: int) -> np.ndarray:
        """Float32 (n,)."""
        if self.own_frames is not None:
            raise InputError("these are frame features, and this model needs the audio. Give that.")
        if sample_rate not in self._samples:
            self._samples[sample_rate] = self.read(sample_rate)
        return self._samples[sample_rate]

    def speech(self, front_end: Analyzer) -> np.ndarray | None:
        """A mask that replaces the front end's own detector."""
        return None

    def cepstra(self, front_end: Analyzer) -> Cepstra:
        """The dear half of the front end's work."""
        if front_end not in self._cepstra:
            self._cepstra[front_end] = front_end.analyze(self.samples(front_end.sample_rate), self.speech(front_end))
        return self._cepstra[front_end]

    def frames(self, front_end: Analyzer | None) -> np.ndarray:
        """Features, (speech frames, dim). Without a front end, the user must have given them."""
        if (frames := self.own_frames) is not None:
            return frames
        if front_end is None:
            raise InputError("this is audio, but the model was trained on your own frame features. Give those.")
        return front_end.finish(self.cepstra(front_end))

    def conditions(self, sample_rate: int) -> np.ndarray:
        """What `measure_conditions` gives. Of frame features only the length is known, and the rest is NaN."""
        if (frames := self.own_frames) is not None:
            return np.append(len(frames) * FRAME_SHIFT_S, np.full(sum(features.CONDITIONS.values()) - 1, np.nan))
        if sample_rate not in self._conditions:
            self._conditions[sample_rate] = features.measure_conditions(self.samples(sample_rate), sample_rate)
        return self._conditions[sample_rate]

    def contour(self, sample_rate: int) -> np.ndarray:
        """What `distinct_recordings` tells copies by."""
        frames = self.own_frames
        return features.contour(self.samples(sample_rate) if frames is None else frames, sample_rate)


def speech_if_any(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The samples without what is not speech; or all of them, where too little would be left to judge by."""
    with suppress(InputError):
        return features.keep_speech(samples, sample_rate)
    return samples


class Given(Recording):
    """A file or an array from the user, with only its speech kept. With `judge`, too little speech is an error.

    `side` picks a channel, from 0. `sample_rate` is that of an array of samples.
    """

    def __init__(self, audio: Audio, sample_rate: int, *, side: int | None = None, judge: bool = False) -> None:
        super().__init__("the array" if isinstance(audio, np.ndarray) else str(audio))
        self.audio, self.sample_rate, self.side, self.judge = audio, sample_rate, side, judge

    @cached_property
    def own_frames(self) -> np.ndarray | None:  # pyright: ignore[reportIncompatibleMethodOverride]
        if self.name.lower().endswith(".npy"):
            from ..corpora.source import Clip  # Late, as the corpus readers are slow to load.

            frames = Clip(self.name).read_frames()
        elif isinstance(self.audio, np.ndarray) and self.audio.ndim == 2:
            frames = self.audio.astype(np.float32, copy=False)
        else:
            return None
        if not frames.size or not np.isfinite(frames).all():
            raise InputError("it is empty, or holds NaN or infinite values. Compute its features again.")
        if self.judge and len(frames) > 1 and (frames == frames[0]).all():
            raise InputError("all its frames are the same, so it holds no speech. Compute its features again.")
        return frames

    @cached_property
    def _piped(self) -> bytes | None:
        """A pipe gives its bytes once, and models may read them at several rates."""
        path = Path(self.name)
        return path.read_bytes() if path.is_fifo() or path.is_char_device() else None

    @property
    def sha256(self) -> str:
        """The digest of the file, or of the array's bytes."""
        if isinstance(self.audio, np.ndarray):
            return hashlib.sha256(self.audio.tobytes()).hexdigest()
        with Path(self.name).open("rb") if self._piped is None else io.BytesIO(self._piped) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def read(self, sample_rate: int) -> np.ndarray:
        if isinstance(self.audio, np.ndarray):
            samples = features.resample(self.audio, self.sample_rate, sample_rate)
        else:
            source = self.audio if self._piped is None else io.BytesIO(self._piped)
            samples = features.read_audio(source, sample_rate=sample_rate, side=self.side)
        return (features.keep_speech if self.judge else speech_if_any)(samples, sample_rate)


class Pooled(Recording):
    """Several recordings as one, each with its own normalisation."""

    def __init__(self, parts: Sequence[Recording]) -> None:
        super().__init__(parts[0].name)
        self.parts = parts

    def read(self, sample_rate: int) -> np.ndarray:
        return np.concatenate([part.samples(sample_rate) for part in self.parts])

    def frames(self, front_end: Analyzer | None) -> np.ndarray:
        return np.concatenate([part.frames(front_end) for part in self.parts])
