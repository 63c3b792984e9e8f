"""Where embedded recordings become scores: by a back end such as PLDA, by GMM-UBM, or by a recipe's own class."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ...errors import InputError
from ...plda import RULES, Rule, TrainedBackend
from ...plda.enrollment import starts_of
from ..formats.digests import digest, digest_buffers
from .copies import distinct
from .embedded import Embedded
from .embedder import Embedder, is_users_class
from .recording import Pooled

MODELS_AT_A_TIME = 256
TESTS_AT_A_TIME = 512

Pairs = tuple[np.ndarray, np.ndarray]
"""The model and the test of each trial, as two (trials,) arrays of row numbers."""


@dataclass(frozen=True, eq=False)
class Enrolled:
    """Speaker models: the first has the first `sizes[0]` rows of `members`, and so on.

    `pooled` (models, dim) holds one vector from all of a model's speech, if the scorer asks for that.
    """

    members: Embedded
    sizes: np.ndarray
    pooled: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def starts(self) -> np.ndarray:
        """Each model's first row."""
        return starts_of(self.sizes)

    @property
    def rows(self) -> list[range]:
        """Each model's rows of `members`."""
        return [range(at, at + size) for at, size in zip(self.starts.tolist(), self.sizes.tolist(), strict=True)]

    @property
    def vectors(self) -> list[np.ndarray]:
        """Each model's (size, dim) vectors."""
        return np.split(self.members.vectors, self.starts[1:])

    @property
    def recordings(self) -> list[Pooled]:
        """Each model's recordings, as one."""
        return [Pooled(self.members.recordings[rows.start : rows.stop]) for rows in self.rows]

    def without_repeats(self) -> Enrolled:
        """The same models, in each of which a recording counts once."""
        if len(self) == len(self.members):
            return self
        kept = [distinct(self.members, rows) for rows in self.rows]
        sizes = np.array([len(rows) for rows in kept], np.intp)
        return self if sizes.sum() == len(self.members) else Enrolled(self.members[np.concatenate(kept)], sizes)


class Scorer(ABC):
    """Compares enrolled speakers with tests. Scores may have any scale, as long as higher means more alike.

    A recipe's own subclass needs a `kind` and `score`. If it learns anything, it also has `fit`, `state` and
    `from_state`.

    uses_vectors: False if it works on the recordings alone.
    needs_recordings: whether it listens to the enrolment recordings again, so that stored vectors are not enough.
    pools: whether it wants `Enrolled.pooled`.
    """

    kind: ClassVar[str]
    uses_vectors: ClassVar[bool] = True
    needs_recordings: bool = False
    pools: bool = False

    @abstractmethod
    def score(self, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> np.ndarray:
        """The (trials,) scores."""

    def second_opinion(self, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> np.ndarray | None:
        """Other scores of the same trials, which a channel misleads in other ways; None if it has none."""
        return None

    def hints(self, scores: np.ndarray, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> np.ndarray:
        """(trials, k): signs that its `scores` hear a channel. By default, how far its second opinion lies lower."""
        second = self.second_opinion(enrolled, tests, pairs)
        return np.zeros((len(scores), 1)) if second is None else (scores - second)[:, None]

    def adapted(self, vectors: np.ndarray, speakers: np.ndarray) -> Self:
        """A scorer for recordings like these (count, dim) vectors of a few (count,) speakers; by default itself."""
        return self

    def directions(self, vectors: np.ndarray) -> np.ndarray:
        """(count, any dim): vectors whose cosines rank trials roughly as `score` does, for searching many people."""
        return vectors

    @property
    def directions_digest(self) -> str:
        """What changes when `directions` does."""
        return digest(None)

    @property
    def notes(self) -> Sequence[str]:
        """What its training has to report."""
        return ()

    @property
    def chosen(self) -> Mapping[str, float]:
        """The settings that its training chose for itself."""
        return {}

    @property
    def has_own_code(self) -> bool:
        """Whether it is a user's class, which no file holds."""
        return is_users_class(type(self))

    @classmethod
    def fit(cls, vectors: np.ndarray, speakers: np.ndarray) -> Self:
        """A scorer trained on (count, dim) vectors and their (count,) speaker codes."""
        return cls()

    def state(self) -> dict[str, np.ndarray]:
        """What it has learned, as plain arrays."""
        return {}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray], embedders: Sequence[Embedder]) -> Self:
        """The scorer that `state` describes, in a model with these embedders."""
        return cls()


@dataclass(eq=False)
class BackendScorer(Scorer):
    """PLDA or cosine scoring of vectors, with the rule that combines a speaker's several recordings.

    Where the vectors are joined from several embedders, `first_dim` is the number of columns from the first.
    """

    kind: ClassVar[str] = "backend"
    backend: TrainedBackend
    rule: Rule = "ivector-average"
    first_dim: int = 0

    def __post_init__(self) -> None:
        self.pools = self.needs_recordings = self.rule == "pooled-session"

    def score(self, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> np.ndarray:
        models = enrolled.pooled
        if models is None:
            models = enrolled.members.vectors if len(enrolled) == len(enrolled.members) else enrolled.vectors
        return self.backend.score_pairs(models, tests.vectors, *pairs, rule=self.rule)

    def second_opinion(self, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> np.ndarray | None:
        """The scores of the first embedder alone. Where they are much lower, the others may hear only a channel."""
        if not self.first_dim:
            return None

        def alone(vectors: np.ndarray) -> np.ndarray:
            return np.where(np.arange(vectors.shape[1]) < self.first_dim, vectors, self.backend.preprocessing.mean)

        pooled = None if enrolled.pooled is None else alone(enrolled.pooled)
        members = Embedded(alone(enrolled.members.vectors))
        return self.score(Enrolled(members, enrolled.sizes, pooled), Embedded(alone(tests.vectors)), pairs)

    def adapted(self, vectors: np.ndarray, speakers: np.ndarray) -> Self:
        return replace(self, backend=self.backend.recenter(vectors, speakers))

    def directions(self, vectors: np.ndarray) -> np.ndarray:
        return self.backend.transform(vectors)

    @property
    def directions_digest(self) -> str:
        return digest_buffers(self.backend.preprocessing.mean, self.backend.preprocessing.projection)

    @property
    def notes(self) -> Sequence[str]:
        return self.backend.notes

    @property
    def chosen(self) -> Mapping[str, float]:
        return self.backend.chosen

    def state(self) -> dict[str, np.ndarray]:
        return self.backend.state() | {"rule": np.array(self.rule), "first_dim": np.array(self.first_dim)}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray], embedders: Sequence[Embedder]) -> Self:
        return cls(TrainedBackend.from_state(state), RULES[RULES.index(str(state["rule"]))], int(state["first_dim"]))


@dataclass(eq=False)
class GmmUbmScorer(Scorer):
    """Adapts the UBM of an `IVectors` embedder to each speaker, and scores the tests frame by frame."""

    kind: ClassVar[str] = "gmm-ubm"
    uses_vectors: ClassVar[bool] = False
    embedder: Any
    relevance: float = 16.0
    needs_recordings = True

    def score(self, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> np.ndarray:
        from ...ubm import AdaptedModels  # Late, so that scoring vectors from a file does not load numba.

        if not tests.recordings:
            raise InputError("This is a GMM-UBM model, which scores audio and not vectors. Use ivkit verify.")
        (model_index, test_index), models, embedder = pairs, enrolled.recordings, self.embedder
        scores = np.empty(len(model_index))
        for first in range(0, len(models), MODELS_AT_A_TIME):
            statistics = embedder.ubm.statistics(
                model.frames(embedder.front_end) for model in models[first : first + MODELS_AT_A_TIME]
            )
            adapted = AdaptedModels(embedder.ubm.mixture_, statistics, relevance=self.relevance)
            trials = np.flatnonzero(model_index // MODELS_AT_A_TIME == first // MODELS_AT_A_TIME)
            wanted, places = np.unique(test_index[trials], return_inverse=True)
            matrix = np.empty((len(statistics), len(wanted)))
            for start in range(0, len(wanted), TESTS_AT_A_TIME):
                part = slice(start, start + TESTS_AT_A_TIME)
                frames = [tests.recordings[test].frames(embedder.front_end) for test in wanted[part]]
                matrix[:, part] = adapted.score(frames, jobs=embedder.ubm.jobs)
            scores[trials] = matrix[model_index[trials] - first, places]
        return scores

    def state(self) -> dict[str, np.ndarray]:
        return {"relevance": np.array(self.relevance)}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray], embedders: Sequence[Embedder]) -> Self:
        if not 0 < (relevance := float(state["relevance"])) < np.inf:
            raise ValueError(f"the relevance is {relevance}")
        return cls(embedders[0], relevance)
