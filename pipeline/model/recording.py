"""The one way from a file to what embedders hear: read, apply any steps, cut to speech, and measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ... import features
from ...errors import InputError

type Analyzer = features.FrontEnd | features.FrameFunction
FRAME_SHIFT_S = 0.01  # Frame features do not record theirs.
NO_SIGNATURE = np.empty(0, np.uint16)


class Origin(Protocol):
    """Where a recording comes from: a row of a corpus (`Source`), or what a user handed in (`Supplied`)."""

    @property
    def name(self) -> str: ...

    @property
    def transform(self) -> str | None:
        """The steps that `apply` takes, if there are any."""

    @property
    def reference(self) -> str | None:
        """ "call" or "interview", if another channel has a talker to be removed."""

    @property
    def is_frames(self) -> bool: ...

    def read_frames(self) -> np.ndarray: ...

    def read(self, sample_rate: int) -> np.ndarray:
        """The chosen side and spans."""
        ...

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray: ...

    def read_reference(self, sample_rate: int, original: np.ndarray | None = None) -> np.ndarray | None: ...


@dataclass(frozen=True)
class Intake:
    """How an extractor takes recordings in. It is stored with the model, so that no caller chooses.

    `sample_rate` is the rate in Hz at which speech is found and measured. With `speech_only`, all else is cut out,
    and a recording with too little speech is refused.
    """

    sample_rate: int
    speech_only: bool = True

    @property
    def detector(self) -> str | None:
        """The digest of the network that finds the speech."""
        return features.detector_digest() if self.speech_only else None


class Recording:
    """One utterance, as embedders ask for it. Each thing is made once, however many of them ask.

    Copies of one original may share `originals`, its samples by rate, so that it is decoded once.
    """

    def __init__(self, origin: Origin, intake: Intake, originals: dict[int, np.ndarray] | None = None) -> None:
        self.origin, self.intake, self.name, self._originals = origin, intake, origin.name, originals
        self._samples: dict[int, np.ndarray] = {}
        self._cepstra: dict[Analyzer, features.Cepstra] = {}
        self._frames: np.ndarray | None = None
        self._spans: np.ndarray | None = None
        self._conditions: np.ndarray | None = None
        self._signature: np.ndarray | None = None

    def samples(self, sample_rate: int) -> np.ndarray:
        """The speech, as float32 (n,)."""
        if self.origin.is_frames:
            raise InputError("these are frame features, and this model needs the audio. Give that.")
        if sample_rate not in self._samples:
            if self._spans is None and sample_rate != self.intake.sample_rate:
                self.samples(self.intake.sample_rate)  # The speech is found once, at that rate.
            whole = self.origin.apply(self._original(sample_rate), sample_rate)
            if self._spans is None and self.intake.speech_only:
                self._spans = features.find_speech(whole, sample_rate)
            self._samples[sample_rate] = self._cut(whole, sample_rate)
        return self._samples[sample_rate]

    def speech(self, front_end: Analyzer) -> np.ndarray | None:
        """A mask without the other channel's talker, which replaces the front end's own detector."""
        if not self.origin.reference or not isinstance(front_end, features.FrontEnd):
            return None
        samples, rate = self.samples(front_end.sample_rate), front_end.sample_rate
        other = self.origin.read_reference(rate, (self._originals or {}).get(rate))
        remove = features.remove_crosstalk if self.origin.reference == "call" else features.remove_interviewer
        return None if other is None else remove(front_end, samples, self._cut(other, rate))

    def cepstra(self, front_end: Analyzer) -> features.Cepstra:
        """The dear half of the front end's work."""
        if front_end not in self._cepstra:
            self._cepstra[front_end] = front_end.analyze(self.samples(front_end.sample_rate), self.speech(front_end))
        return self._cepstra[front_end]

    def frames(self, front_end: Analyzer | None) -> np.ndarray:
        """Features, (speech frames, dim). Without a front end, the user must have given them."""
        if self.origin.is_frames:
            if self._frames is None:
                self._frames = self.origin.read_frames()
            if self.intake.speech_only and len(self._frames) > 1 and (self._frames == self._frames[0]).all():
                raise InputError("all its frames are the same, so it holds no speech. Compute its features again.")
            return self._frames
        if front_end is None:
            raise InputError("this is audio, but the model was trained on your own frame features. Give those.")
        return front_end.finish(self.cepstra(front_end))

    def conditions(self) -> np.ndarray:
        """What `measure_conditions` gives. Of frame features only the length is known, and the rest is NaN."""
        if self._conditions is None:
            if self.origin.is_frames:
                self._conditions = np.full(sum(features.CONDITIONS.values()), np.nan, np.float32)
                self._conditions[0] = len(self.frames(None)) * FRAME_SHIFT_S
            else:
                rate = self.intake.sample_rate
                self._conditions = features.measure_conditions(self.samples(rate), rate)
        return self._conditions

    def signature(self) -> np.ndarray:
        """What copies are told by. One that was derived on purpose has none, and counts as a recording of its own."""
        if self.origin.transform:
            return NO_SIGNATURE
        if self._signature is None:
            rate = self.intake.sample_rate
            self._signature = features.contour(self.frames(None) if self.origin.is_frames else self.samples(rate), rate)
        return self._signature

    @property
    def seconds(self) -> float:
        """The length of the speech, without its pauses."""
        return float(self.conditions()[0])

    def _original(self, sample_rate: int) -> np.ndarray:
        if self._originals is None:
            return self.origin.read(sample_rate)
        if sample_rate not in self._originals:
            self._originals[sample_rate] = self.origin.read(sample_rate)
        return self._originals[sample_rate]

    def _cut(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        if self._spans is None:
            return samples
        return features.take_spans(samples, np.round(self._spans * (sample_rate / self.intake.sample_rate)).astype(int))


class Pooled(Recording):
    """Several recordings as one, each with its own normalisation."""

    def __init__(self, parts: Sequence[Recording]) -> None:
        super().__init__(parts[0].origin, parts[0].intake)
        self.parts = parts

    def samples(self, sample_rate: int) -> np.ndarray:
        return np.concatenate([part.samples(sample_rate) for part in self.parts])

    def frames(self, front_end: Analyzer | None) -> np.ndarray:
        return np.concatenate([part.frames(front_end) for part in self.parts])

    def conditions(self) -> np.ndarray:
        each = np.array([part.conditions() for part in self.parts])
        return np.append(each[:, 0].sum(), each[:, 1:].mean(axis=0))

    def signature(self) -> np.ndarray:
        return NO_SIGNATURE
