"""A trained system in use: `model.npz`, from audio to i-vectors and calibrated likelihood ratios."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..errors import InputError
from ..ivector.extractor import BATCH_UTTERANCES
from ..plda import RULES, Backend
from ..ubm import UBM
from ..ubm.model import BATCH_FRAMES
from ..ubm.threads import thread_map
from .count_calibration import CountCalibration
from .embedder import Audio, Embedder
from .formats.archive import nest, read_arrays, unnest, write_arrays
from .progress import describe_faults
from .scoring import Groups, Scorer

Frames = Sequence[np.ndarray]
"""One utterance's features from each front end."""


@dataclass(frozen=True, eq=False)
class Verifier:
    """The whole chain that a run trained. `cautions` say what its likelihood ratios should not be trusted for."""

    embedders: Sequence[Embedder]
    scorer: Scorer
    calibration: CountCalibration
    fingerprint: str
    cautions: Sequence[str] = ()

    def extract(self, audio: Sequence[Audio], *, side: int | None = None) -> np.ndarray:
        """I-vectors, (recordings, dim). `side` picks a channel, from 0. All unusable recordings are named at once."""
        vectors, faults = self.extract_usable(audio, side=side)
        if faults:
            raise InputError(describe_faults(list(faults.values()), len(audio)))
        return vectors

    def extract_usable(self, audio: Sequence[Audio], *, side: int | None = None) -> tuple[np.ndarray, dict[int, str]]:
        """The i-vectors of the usable recordings, and what is wrong with each other one, by its place in `audio`."""
        _require_list(audio)

        def attempt(one: Audio) -> Frames | InputError:
            try:
                return self._features(one, side, judge=False)
            except InputError as error:
                return error

        given, faults, parts, batch, frames = _Given(self.embedders), {}, [], [], 0
        for place, result in enumerate(thread_map(attempt, audio)):
            if isinstance(result, InputError):
                faults[place] = str(result)
                continue
            batch.append(result)
            frames += len(result[0])
            if len(batch) == BATCH_UTTERANCES or frames > BATCH_FRAMES:
                parts.append(given.vectors(batch))
                batch, frames = [], 0
        return np.concatenate([*parts, given.vectors(batch)]), faults

    def verify(
        self, enroll: Sequence[Audio], test: Audio, *, enroll_side: int | None = None, test_side: int | None = None
    ) -> float:
        """The natural-log likelihood ratio that `test` has the speaker of the `enroll` recordings."""
        _require_list(enroll)
        model = [self._features(one, enroll_side, judge=True) for one in enroll]
        tests = [self._features(test, test_side, judge=True)]
        first = np.zeros(1, int)
        score = self.scorer.score(_Given(self.embedders), [model], tests, first, first)
        return float(self.calibration.transform(score, np.array([len(model)]))[0])

    def _features(self, audio: Audio, side: int | None, *, judge: bool) -> Frames:
        return [embedder.features(audio, side, judge=judge) for embedder in self.embedders]

    def save(self, path: str | Path) -> None:
        """Write `model.npz`."""
        scorer = self.scorer
        facts = {"chains": len(self.embedders), "rule": scorer.rule, "relevance": scorer.relevance}
        arrays = {
            "facts": np.array(json.dumps(facts | {"cautions": self.cautions})),
            "fingerprint": np.array(self.fingerprint),
            **nest("backend", scorer.backend.state() if scorer.backend else {}),
            **nest("calibration", self.calibration.state()),
        }
        for number, embedder in enumerate(self.embedders):
            arrays |= nest(f"chain{number}", embedder.state())
        write_arrays(path, "model", arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read `model.npz`."""
        arrays = read_arrays(path, "model")
        try:
            facts = json.loads(str(arrays["facts"]))
            embedders = [Embedder.from_state(unnest(f"chain{number}", arrays)) for number in range(facts["chains"])]
            state = unnest("backend", arrays)
            backend = Backend.from_state(state) if state or embedders[0].extractor else None
            return cls(
                embedders,
                Scorer(backend, RULES[RULES.index(facts["rule"])], float(facts["relevance"])),
                CountCalibration.from_state(unnest("calibration", arrays)),
                str(arrays["fingerprint"]),
                [str(caution) for caution in facts["cautions"]],
            )
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path}: the model is damaged ({error}). Copy it again from the run's folder.") from None


def _require_list(audio: Sequence[Audio]) -> None:
    if isinstance(audio, Audio) or not len(audio):
        raise InputError("Give a list of one or more recordings.")


@dataclass(frozen=True)
class _Given:
    """Answers a `Scorer` about utterances whose names are their frames."""

    embedders: Sequence[Embedder]

    @property
    def ubm(self) -> UBM:
        return self.embedders[0].ubm

    def frames(self, names: Sequence[Frames]) -> list[np.ndarray]:
        return [frames[0] for frames in names]

    def vectors(self, names: Sequence[Frames]) -> np.ndarray:
        return np.hstack([each.vectors([frames[at] for frames in names]) for at, each in enumerate(self.embedders)])

    def pooled_vectors(self, groups: Groups) -> np.ndarray:
        return self.vectors([[np.concatenate(parts) for parts in zip(*group, strict=True)] for group in groups])
