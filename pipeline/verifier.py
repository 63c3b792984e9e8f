"""A trained system in use: `model.npz`, from audio to i-vectors and calibrated likelihood ratios."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..errors import InputError
from ..features import FrontEnd, read_audio, require_speech
from ..ivector import IVectorExtractor
from ..plda import RULES, Backend
from ..ubm import UBM
from ..ubm.threads import thread_map
from .count_calibration import CountCalibration
from .formats.archive import nest, read_arrays, unnest, write_arrays
from .scoring import Groups, Scorer, pooled_statistics

Audio = str | Path | np.ndarray
"""An audio file or a `.npy` file of frame features; or samples at the model's rate, or (frames, dim) features."""

UTTERANCES_AT_A_TIME = 256


@dataclass(frozen=True, eq=False)
class Verifier:
    """The whole chain that a run trained. `cautions` say what its likelihood ratios should not be trusted for."""

    front_end: FrontEnd
    ubm: UBM
    extractor: IVectorExtractor | None
    scorer: Scorer
    calibration: CountCalibration
    fingerprint: str
    cautions: Sequence[str] = ()

    def features(self, audio: Audio, *, side: int | None = None, judge: bool = False) -> np.ndarray:
        """(speech frames, dim). `side` picks a channel, and `judge` refuses what is not speech or is too short."""
        name, rate = "the samples" if isinstance(audio, np.ndarray) else str(audio), self.front_end.sample_rate
        if name.lower().endswith(".npy"):
            from .corpora.source import Clip  # Late, as the corpus readers are slow to load.

            audio = Clip(name).read_frames()
        signal = audio if isinstance(audio, np.ndarray) else read_audio(audio, sample_rate=rate, side=side)
        try:
            if judge and signal.ndim == 1:
                require_speech(signal, rate)
            frames = signal if signal.ndim == 2 else self.front_end.extract(signal)
            if frames.shape[1] != (dim := self.ubm.mixture_.means.shape[1]):
                raise InputError(f"its features have {frames.shape[1]} dimensions, but the model was trained on {dim}.")
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        return frames

    def extract(self, audio: Sequence[Audio], *, side: int | None = None) -> np.ndarray:
        """I-vectors, (recordings, dim)."""
        parts = []
        for start in range(0, len(audio), UTTERANCES_AT_A_TIME):
            batch = audio[start : start + UTTERANCES_AT_A_TIME]
            statistics = thread_map(lambda each: self.features(each, side=side), batch)
            parts.append(self._extractor.transform(self.ubm.statistics(statistics)))
        return np.concatenate(parts)

    def verify(
        self, enroll: Sequence[Audio], test: Audio, *, enroll_side: int | None = None, test_side: int | None = None
    ) -> float:
        """The natural-log likelihood ratio that `test` has the speaker of the `enroll` recordings."""
        if isinstance(enroll, Audio) or not len(enroll):
            raise InputError("Give a list of one or more enrolment recordings.")
        model = [self.features(each, side=enroll_side, judge=True) for each in enroll]
        tests, first = [self.features(test, side=test_side, judge=True)], np.zeros(1, int)
        score = self.scorer.score(self, [model], tests, first, first)
        return float(self.calibration.transform(score, np.array([len(model)]))[0])

    @property
    def _extractor(self) -> IVectorExtractor:
        if self.extractor is None:
            raise InputError("This is a GMM-UBM model, which has no i-vectors. Train one with plda.scorer=plda.")
        return self.extractor

    # What `Scorer` asks for. Here an utterance's name is its frames.

    def frames(self, names: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(names)

    def vectors(self, names: Sequence[np.ndarray]) -> np.ndarray:
        return self._extractor.transform(self.ubm.statistics(names))

    def pooled_vectors(self, groups: Groups) -> np.ndarray:
        return self._extractor.transform(pooled_statistics(self, groups))

    def save(self, path: str | Path) -> None:
        """Write `model.npz`."""
        scorer = self.scorer
        facts = {
            "front_end": asdict(self.front_end),
            "rule": scorer.rule,
            "relevance": scorer.relevance,
            "cautions": self.cautions,
        }
        parts = {
            "ubm": self.ubm,
            "extractor": self.extractor,
            "backend": scorer.backend,
            "calibration": self.calibration,
        }
        arrays = {"facts": np.array(json.dumps(facts)), "fingerprint": np.array(self.fingerprint)}
        for name, part in parts.items():
            arrays |= nest(name, part.state() if part is not None else {})
        write_arrays(path, "model", arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read `model.npz`."""
        arrays = read_arrays(path, "model")
        try:
            facts, extractor, backend = (
                json.loads(str(arrays["facts"])),
                unnest("extractor", arrays),
                unnest("backend", arrays),
            )
            rule = RULES[RULES.index(facts["rule"])]
            return cls(
                FrontEnd(**facts["front_end"]),
                UBM.from_state(unnest("ubm", arrays)),
                IVectorExtractor.from_state(extractor) if extractor else None,
                Scorer(Backend.from_state(backend) if extractor else None, rule, float(facts["relevance"])),
                CountCalibration.from_state(unnest("calibration", arrays)),
                str(arrays["fingerprint"]),
                [str(caution) for caution in facts["cautions"]],
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: the model is damaged ({error}). Copy it again from the run's folder.") from None
