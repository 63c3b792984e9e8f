"""A row of a corpus as a recording."""

from functools import cached_property

import numpy as np

from ...features import FrontEnd, remove_crosstalk, remove_interviewer
from ..corpora import Source
from .recording import Analyzer, Recording, speech_if_any

_REMOVE_OTHER_TALKER = {"call": remove_crosstalk, "interview": remove_interviewer}


class Listed(Recording):
    """A row of a corpus. Copies of one recording share its `originals`, by rate, so that it is decoded once."""

    def __init__(self, source: Source, speech_only: bool, originals: dict[int, np.ndarray] | None = None) -> None:
        super().__init__(source.id)
        self.source, self.speech_only, self._originals = source, speech_only, {} if originals is None else originals

    @cached_property
    def own_frames(self) -> np.ndarray | None:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.source.read_frames() if self.source.is_frames else None

    def read(self, sample_rate: int) -> np.ndarray:
        originals = self._originals
        if sample_rate not in originals:
            samples, cut = self.source.read(sample_rate), self.speech_only and not self.source.reference
            originals[sample_rate] = speech_if_any(samples, sample_rate) if cut else samples
        return self.source.apply(originals[sample_rate], sample_rate)

    def speech(self, front_end: Analyzer) -> np.ndarray | None:
        if not self.source.reference or not isinstance(front_end, FrontEnd):
            return None
        samples, rate = self.samples(front_end.sample_rate), front_end.sample_rate
        other = self.source.read_reference(rate, self._originals.get(rate))
        return _REMOVE_OTHER_TALKER[self.source.reference](front_end, samples, other)
