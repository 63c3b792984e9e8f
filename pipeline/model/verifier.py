"""A trained system in use: from audio to vectors, and from vectors to likelihood ratios."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from ... import features
from ...errors import InputError
from .calibration import Calibration
from .case import LEFT_OUT, NO_SUPPORT, NOT_A_RATIO, REPEATED, SAME_RECORDING, WEAKENED, Finding
from .embedder import Embedded, Embedder, columns, join
from .files import read_model, write_model
from .recording import Audio, Given, Recording
from .scorers import Enrolled, Pairs, Scorer
from .version1 import CountCalibration


@dataclass(frozen=True, eq=False)
class Verifier:
    """What `model.npz` holds: embedders whose vectors are joined, a scorer, and the calibration of its scores.

    `fingerprint` identifies the embedders. `cautions` say what the likelihood ratios should not be trusted for.
    """

    embedders: Sequence[Embedder]
    scorer: Scorer
    calibration: Calibration | CountCalibration | None = None
    fingerprint: str = ""
    cautions: Sequence[str] = ()

    @classmethod
    def load(cls, path: str | Path, *own: Any) -> Self:
        """Read a `model.npz`, or a bare network: an .onnx file, `hf://OWNER/NAME/FILE` or `pretrained`.

        If a recipe built the model with functions or classes of its own, pass those too.
        """
        return cls(*read_model(path, own))

    def save(self, path: str | Path) -> None:
        """Write `model.npz`."""
        write_model(path, self.embedders, self.scorer, self.calibration, self.fingerprint, self.cautions)

    @property
    def sample_rate(self) -> int:
        """The rate in Hz at which arrays of samples must be given."""
        return self.embedders[0].sample_rate

    def verify(
        self, enroll: Sequence[Audio], test: Audio, *, enroll_side: int | None = None, test_side: int | None = None
    ) -> float:
        """The natural-log likelihood ratio that `test` has the speaker of the `enroll` recordings."""
        return self.compare(enroll, test, enroll_side=enroll_side, test_side=test_side).score

    def compare(
        self, enroll: Sequence[Audio], test: Audio, *, enroll_side: int | None = None, test_side: int | None = None
    ) -> Finding:
        """What `verify` gives, with the cautions that belong to it. A recording that is given twice counts once."""
        given = [*self._given(enroll, enroll_side, judge=True), *self._given([test], test_side, judge=True)]
        embedded, cautions = self._embed_all(given), list(self.cautions)
        *known, questioned = (each.contour(self.sample_rate) for each in given)
        rows = features.distinct_recordings(known)
        cautions += [REPEATED.format(len(known) - len(rows), len(known))] * (len(rows) < len(known))
        others = [row for row in rows if len(features.distinct_recordings([known[row], questioned])) > 1]
        if others != rows:
            cautions.append(LEFT_OUT if others else SAME_RECORDING)
        rows = others or rows
        enrolled, tests = self.enroll(embedded[rows]), embedded[[-1]]
        pair, support = (np.zeros(1, np.intp), np.zeros(1, np.intp)), 0.0
        if self.calibration is None:
            cautions.append(NOT_A_RATIO)
        elif (support := float(self.calibration.support(enrolled, tests, pair)[0])) < 0.95:
            cautions.append(WEAKENED if support else NO_SUPPORT)
        score, rows = float(self.score(enrolled, tests, pair)[0]), [*rows, len(known)]
        used, repeats = [given[row] for row in rows], [each for row, each in enumerate(given) if row not in rows]
        return Finding(score, bool(self.calibration), support, cautions, used, embedded[rows], repeats)

    def extract(self, audio: Sequence[Audio], *, side: int | None = None) -> np.ndarray:
        """Vectors, (recordings, dim). `side` picks a channel, from 0. All unusable recordings are named at once."""
        self.require_vectors()
        return self.embed(audio, side=side).vectors

    def require_vectors(self) -> None:
        """Refuse a model that has no vectors to give."""
        if self.scorer.kind == "gmm-ubm":
            raise InputError("This is a GMM-UBM model, which has no i-vectors. Train one with plda.scorer=plda.")

    def embed(self, audio: Sequence[Audio], *, side: int | None = None, judge: bool = False) -> Embedded:
        """The vectors and quality measures of the speech in some recordings. `judge` refuses too little speech."""
        return self._embed_all(self._given(audio, side, judge=judge))

    def _given(self, audio: Sequence[Audio], side: int | None, *, judge: bool) -> Iterator[Given]:
        if isinstance(audio, Audio) or not len(audio) or not all(isinstance(one, Audio | PathLike) for one in audio):
            raise InputError("Give a list of one or more recordings, each a file's name or a NumPy array.")
        return (Given(one, self.sample_rate, side=side, judge=judge) for one in audio)

    def _embed_all(self, recordings: Iterable[Recording]) -> Embedded:
        embedded, faults = self.embed_usable(recordings)
        if embedded is None or faults:
            raise InputError("\n  ".join(faults.values()))
        return embedded

    def embed_usable(self, recordings: Iterable[Recording]) -> tuple[Embedded | None, dict[int, str]]:
        """What `embed` gives for the usable recordings, and what is wrong with each other one, by its place."""
        faults, parts = {}, []
        for batch in self._batches(recordings, faults):
            conditions = columns(np.array([each.conditions(self.sample_rate) for each in batch]), features.CONDITIONS)
            kept = batch if self.scorer.needs_recordings else ()
            parts.append(join((embedder.embed(batch) for embedder in self.embedders), conditions, kept))
        return Embedded.concat(parts) if parts else None, faults

    def _batches(self, recordings: Iterable[Recording], faults: dict[int, str]) -> Iterator[list[Recording]]:
        from ...ubm.threads import thread_map

        def prepare(recording: Recording) -> Recording | str:
            try:
                for embedder in self.embedders:
                    embedder.prepare(recording)
                recording.conditions(self.sample_rate)
                return recording
            except InputError as error:
                return str(error) if str(error).startswith(recording.name) else f"{recording.name}: {error}"

        batch, filled = [], 0.0
        for place, result in enumerate(thread_map(prepare, recordings)):
            if isinstance(result, str):
                faults[place] = result
                continue
            batch.append(result)
            filled += self._batch_share(float(result.conditions(self.sample_rate)[0]))
            if filled >= 1:
                yield batch
                batch, filled = [], 0.0
        if batch:
            yield batch

    def enroll(self, members: Embedded, sizes: Sequence[int] | np.ndarray | None = None) -> Enrolled:
        """Speaker models from consecutive runs of `sizes` recordings; by default one model from them all."""
        enrolled = Enrolled(members, np.array([len(members)] if sizes is None else sizes, np.intp))
        return replace(enrolled, pooled=self.pool(enrolled)) if self.scorer.pools and members.recordings else enrolled

    def pool(self, enrolled: Enrolled) -> np.ndarray:
        """One vector from all the speech of each model, (models, dim)."""
        models, seconds = enrolled.recordings, np.add.reduceat(enrolled.members.measures["seconds"], enrolled.starts)
        batches = np.cumsum([self._batch_share(float(each)) for each in seconds[:, 0]]).astype(int)
        runs = [[models[row] for row in np.flatnonzero(batches == batch)] for batch in np.unique(batches)]
        return np.vstack([np.hstack([embedder.embed(run).vectors for embedder in self.embedders]) for run in runs])

    def _batch_share(self, seconds: float) -> float:
        return max(embedder.batch_share(2 * seconds) for embedder in self.embedders)  # The samples are held too.

    def score(self, enrolled: Enrolled, tests: Embedded, pairs: Pairs | None = None) -> np.ndarray:
        """Natural-log likelihood ratios, (models, tests), or (trials,) for `pairs` of a model's and a test's row.

        Without a calibration they are the scorer's own scores.
        """
        if pairs is None:
            models, columns = np.indices((len(enrolled), len(tests)))
            return self.score(enrolled, tests, (models.ravel(), columns.ravel())).reshape(models.shape)
        if self.calibration is None:
            return self.scorer.score(enrolled, tests, pairs)
        return self.calibration.llrs(self.scorer, enrolled, tests, pairs)
