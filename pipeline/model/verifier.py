"""A trained system in use: from audio to vectors, and from vectors to likelihood ratios."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...errors import InputError
from .calibration import GuardedCalibration
from .copies import distinct, is_copy
from .embedded import Embedded
from .embedder import Embedder
from .extractor import Extractor
from .files import StoredModel, read_model, write_model
from .finding import LEFT_OUT, NO_MEASURES, NOT_A_RATIO, REPEATED, SAME_RECORDING, Assessment, Finding, support_cautions
from .recording import Intake, Origin
from .scorers import Enrolled, Pairs, Scorer
from .supplied import Audio, Supplied
from .version1 import CountMap

ALL_CHECKED = 1000
"""Among more trials than this, a recording on both sides is sought in each test's best trial and in positive LLRs."""


@dataclass(frozen=True, eq=False, init=False)
class Verifier:
    """What `model.npz` holds: an extractor, a scorer, and the calibration of its scores.

    A list of embedders stands for the extractor that joins them. `cautions` say what the likelihood ratios should not
    be trusted for. A `fingerprint` is the one that you expect, and an extractor with another is refused.
    """

    extractor: Extractor
    scorer: Scorer
    calibration: GuardedCalibration | CountMap | None
    cautions: Sequence[str]

    def __init__(
        self,
        extractor: Extractor | Sequence[Embedder],
        scorer: Scorer,
        calibration: GuardedCalibration | CountMap | None = None,
        fingerprint: str | None = None,
        cautions: Sequence[str] = (),
    ) -> None:
        if not isinstance(extractor, Extractor):
            extractor = Extractor(Intake(extractor[0].sample_rate), extractor)
        if fingerprint and fingerprint != extractor.fingerprint:
            raise InputError(f"the extractor has the fingerprint {extractor.fingerprint}, and not {fingerprint}.")
        vars(self).update(extractor=extractor, scorer=scorer, calibration=calibration, cautions=cautions)

    @classmethod
    def load(cls, path: str | Path, *own: Any) -> Self:
        """Read a `model.npz`, or a bare network: an .onnx file, `hf://OWNER/NAME/FILE` or `pretrained`.

        If a recipe built the model with functions or classes of its own, pass those too.
        """
        return cls(**read_model(path, own)._asdict())

    def save(self, path: str | Path) -> None:
        """Write `model.npz`."""
        write_model(path, StoredModel(self.extractor, self.scorer, self.calibration, self.cautions))

    @property
    def embedders(self) -> Sequence[Embedder]:
        """Those of the extractor."""
        return self.extractor.embedders

    @property
    def fingerprint(self) -> str:
        """The extractor's, which marks its vectors and galleries."""
        return self.extractor.fingerprint

    @property
    def sample_rate(self) -> int:
        """The rate in Hz at which arrays of samples must be given."""
        return self.extractor.intake.sample_rate

    @property
    def guarded(self) -> GuardedCalibration | None:
        """Its calibration, if that gives likelihood ratios."""
        return self.calibration if isinstance(self.calibration, GuardedCalibration) else None

    @property
    def calibrated(self) -> bool:
        """Whether its scores are likelihood ratios."""
        return self.guarded is not None

    def verify(
        self, enroll: Sequence[Audio], test: Audio, *, enroll_side: int | None = None, test_side: int | None = None
    ) -> float:
        """The natural-log likelihood ratio that `test` has the speaker of the `enroll` recordings.

        It is 0 where nothing supports a ratio. A model that is not `calibrated` is refused.
        """
        if not self.calibrated:
            raise InputError(
                "this model is not calibrated, so it gives no likelihood ratio. Calibrate it with `ivkit adapt`, or "
                "take its similarity from `compare(...).score`."
            )
        return self.compare(enroll, test, enroll_side=enroll_side, test_side=test_side).score

    def compare(
        self, enroll: Sequence[Audio], test: Audio, *, enroll_side: int | None = None, test_side: int | None = None
    ) -> Finding:
        """What `verify` gives, with the cautions that belong to it. A recording that is given twice counts once."""
        given = [*self._supplied(enroll, enroll_side), *self._supplied([test], test_side)]
        embedded, cautions, last = self._embed_all(given), list(self.cautions), len(given) - 1
        known = distinct(embedded, range(last))
        if len(known) < last:
            cautions.append(REPEATED.format(last - len(known), last))
        others = [row for row in known if not is_copy(embedded, row, embedded, last)]
        if others != known:
            cautions.append(LEFT_OUT if others else SAME_RECORDING)
        rows, first = [*(others or known), last], np.zeros(1, np.intp)
        found = self.assess(self.enroll(embedded[rows[:-1]]), embedded[[last]], (first, first))
        score, support = float(found.scores[0]), float(found.support[0])
        if not self.calibrated:
            cautions.append(NOT_A_RATIO)
        elif others:
            cautions += support_cautions(support)
        used, repeats = [given[row] for row in rows], [each for row, each in enumerate(given) if row not in rows]
        return Finding(score, self.calibrated, support, cautions, used, embedded[rows], repeats)

    def extract(self, audio: Sequence[Audio], *, side: int | None = None) -> np.ndarray:
        """Vectors, (recordings, dim). `side` picks a channel, from 0. All unusable recordings are named at once."""
        self.require_vectors()
        return self.embed(audio, side=side).vectors

    def require_vectors(self) -> None:
        """Refuse a model that has no vectors to give."""
        if not self.scorer.uses_vectors:
            raise InputError("This is a GMM-UBM model, which has no i-vectors. Train one with plda.scorer=plda.")

    def embed(self, audio: Sequence[Audio], *, side: int | None = None) -> Embedded:
        """The vectors and quality measures of the speech in some recordings. One with too little is refused."""
        return self._embed_all(self._supplied(audio, side))

    def embed_usable(
        self, audio: Iterable[Audio | Origin], *, side: int | None = None
    ) -> tuple[Embedded | None, dict[int, str]]:
        """What `embed` gives for the usable recordings, and what is wrong with each other one, by its place.

        It also takes the `sources` of a corpus.
        """
        origins = (Supplied(one, self.sample_rate, side) if isinstance(one, Audio | PathLike) else one for one in audio)
        return self.extractor.embed_usable(map(self.extractor.open, origins), keep=self.scorer.needs_recordings)

    def enroll(self, members: Embedded, sizes: Sequence[int] | np.ndarray | None = None) -> Enrolled:
        """Speaker models from consecutive runs of `sizes` recordings; by default one model from them all.

        A recording that is repeated within a model counts once.
        """
        enrolled = Enrolled(members, np.array([len(members)] if sizes is None else sizes, np.intp))
        enrolled = enrolled.without_repeats() if members.measures else enrolled
        return replace(enrolled, pooled=self.pool(enrolled)) if self.scorer.pools and members.recordings else enrolled

    def pool(self, enrolled: Enrolled) -> np.ndarray:
        """One vector from all the speech of each model, (models, dim)."""
        return _all_usable(*self.extractor.embed_usable(enrolled.recordings, keep=False)).vectors

    def score(self, enrolled: Enrolled, tests: Embedded, pairs: Pairs | None = None) -> np.ndarray:
        """Natural-log likelihood ratios, (models, tests), or (trials,) for `pairs` of a model's and a test's row.

        An LLR is 0 where nothing supports a ratio, as for one recording on both sides. If the model is not
        `calibrated`, or the vectors lack their measures, they are plain scores and not likelihood ratios.
        """
        if pairs is None:
            models, columns = np.indices((len(enrolled), len(tests)))
            return self.score(enrolled, tests, (models.ravel(), columns.ravel())).reshape(models.shape)
        return self.assess(enrolled, tests, pairs).scores

    def assess(self, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> Assessment:
        """What `score` gives, with how far each ratio is supported, and which trials had a recording on both sides."""
        scores, calibration = self.scorer.score(enrolled, tests, pairs), self.calibration
        if isinstance(calibration, CountMap):
            return Assessment.plain(calibration.transform(scores, enrolled.sizes[pairs[0]]))
        if calibration is None:
            return Assessment.plain(scores)
        if not (enrolled.members.measures and tests.measures):
            warnings.warn(NO_MEASURES, stacklevel=3)
            return Assessment.plain(scores)
        llrs, support = calibration.llrs(scores, self.scorer, enrolled, tests, pairs)
        return self._without_copies(Assessment(llrs, support, np.zeros(len(llrs), bool)), enrolled, tests, pairs)

    def _without_copies(self, found: Assessment, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> Assessment:
        """A test that its model was enrolled on is scored against the model's other recordings, or gets no ratio."""
        best = np.full(len(tests), -np.inf)
        np.maximum.at(best, pairs[1], found.scores)
        leading = (found.scores == best[pairs[1]]) & (found.scores != 0)
        suspects = np.flatnonzero((found.scores > 0) | leading | (len(found.scores) <= ALL_CHECKED))
        members, models, again, rests = enrolled.members, enrolled.rows, [], []
        for trial, model, test in zip(suspects.tolist(), *(side[suspects].tolist() for side in pairs), strict=True):
            rest = [row for row in models[model] if not is_copy(members, row, tests, test)]
            if len(rest) < len(models[model]):
                found.scores[trial], found.support[trial], found.copied[trial] = 0, 0, True
                if rest:
                    again.append(trial)
                    rests.append(rest)
        if again:
            smaller = self.enroll(members[np.concatenate(rests)], [len(rest) for rest in rests])
            rescored = self.assess(smaller, tests, (np.arange(len(again)), pairs[1][again]))
            found.scores[again], found.support[again] = rescored.scores, rescored.support
        return found

    def _supplied(self, audio: Sequence[Audio], side: int | None) -> list[Supplied]:
        if isinstance(audio, Audio) or not len(audio) or not all(isinstance(one, Audio | PathLike) for one in audio):
            raise InputError("Give a list of one or more recordings, each a file's name or a NumPy array.")
        return [Supplied(one, self.sample_rate, side) for one in audio]

    def _embed_all(self, origins: Sequence[Supplied]) -> Embedded:
        return _all_usable(*self.embed_usable(origins))


def _all_usable(embedded: Embedded | None, faults: dict[int, str]) -> Embedded:
    if embedded is None or faults:
        raise InputError("\n  ".join(faults.values()))
    return embedded
