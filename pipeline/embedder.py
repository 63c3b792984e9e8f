"""A trained front end, UBM and extractor, for audio that no experiment knows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..errors import InputError
from ..features import FrontEnd, read_audio, require_speech
from ..ivector import IVectorExtractor
from ..ubm import UBM
from .formats.archive import nest, unnest

Audio = str | Path | np.ndarray
"""An audio file or a `.npy` file of frame features; or samples at the model's rate, or (frames, dim) features."""


@dataclass(frozen=True, eq=False)
class Embedder:
    """There is no front end if the user brought frame features, and no extractor for GMM-UBM scoring."""

    front_end: FrontEnd | None
    ubm: UBM
    extractor: IVectorExtractor | None

    def features(self, audio: Audio, side: int | None, *, judge: bool) -> np.ndarray:
        """(speech frames, dim). `side` picks a channel, and `judge` refuses what is not speech or is too short."""
        name, front_end = "the array" if isinstance(audio, np.ndarray) else str(audio), self.front_end
        if name.lower().endswith(".npy"):
            from .corpora.source import Clip  # Late, as the corpus readers are slow to load.

            audio = Clip(name).read_frames()
        if isinstance(audio, np.ndarray) and audio.ndim == 2:
            if audio.shape[1] != (dim := self.ubm.mixture_.means.shape[1]):
                raise InputError(
                    f"{name} has {audio.shape[1]} columns. Give one channel, or features of {dim} dimensions."
                )
            return audio
        if front_end is None:
            raise InputError(f"{name} is audio, but the model was trained on your own frame features. Give those.")
        if not isinstance(audio, np.ndarray):
            audio = read_audio(audio, sample_rate=front_end.sample_rate, side=side)
        try:
            if judge:
                require_speech(audio, front_end.sample_rate)
            return front_end.extract(audio)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    def vectors(self, utterances: Sequence[np.ndarray]) -> np.ndarray:
        """The i-vector of each utterance's frames."""
        if self.extractor is None:
            raise InputError("This is a GMM-UBM model, which has no i-vectors. Train one with plda.scorer=plda.")
        return self.extractor.transform(self.ubm.statistics(utterances))

    def state(self) -> dict[str, np.ndarray]:
        front_end = np.array(json.dumps(self.front_end and asdict(self.front_end)))
        extractor = self.extractor.state() if self.extractor else {}
        return {"front_end": front_end, **nest("ubm", self.ubm.state()), **nest("extractor", extractor)}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        front_end, extractor = json.loads(str(state["front_end"])), unnest("extractor", state)
        return cls(
            FrontEnd(**front_end) if front_end else None,
            UBM.from_state(unnest("ubm", state)),
            IVectorExtractor.from_state(extractor) if extractor else None,
        )
