"""A trained back end: all that scoring needs, without scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .adaptation import adapt_plda
from .channels import MAX_CHANNELS, channel_types, channel_weights
from .enrollment import Enrolled, Rule, enroll, stack_channels, stack_enrollments
from .model import PLDA
from .normalization import normalized_tile, sample_cohort
from .preprocessing import Preprocessing
from .scoring import cosine_tile, kaldi_plda_tile, multichannel_tile, plda_tile
from .subspace import VECTORS_PER_DIM
from .tiles import Tile, fill_matrix, fill_pairs
from .validation import as_indices, as_vectors, check_fraction, damaged, stored_array

PerModel = Sequence[ArrayLike] | np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedBackend:
    """What `Backend.fit` learns. Its methods are those of `Backend`, and are described there."""

    preprocessing: Preprocessing
    plda: PLDA | None  # None scores by cosine
    center: bool = False  # whether adaptation moves the preprocessing's mean
    renormalize: bool = False
    kaldi_length_norm: bool = False
    cohort: np.ndarray | None = None  # (count, dim), preprocessed; None leaves scores as they are
    cohort_top: int = 0  # 0 takes the whole cohort
    parameters: str = "{}"  # `Backend`'s, as JSON
    notes: tuple[str, ...] = ()

    @property
    def input_dim(self) -> int:
        return len(self.preprocessing.mean)

    def transform(self, vectors: ArrayLike, name: str = "vectors") -> np.ndarray:
        return self.preprocessing(as_vectors(vectors, name, self.input_dim))

    def score_matrix(
        self,
        enrollments: PerModel,
        tests: ArrayLike,
        *,
        rule: Rule = "ivector-average",
        enroll_channels: PerModel | None = None,
        test_channels: ArrayLike | None = None,
    ) -> np.ndarray:
        vectors, sizes = stack_enrollments(enrollments, self.input_dim)
        tests = self.transform(tests, "test vectors")
        if not len(sizes) or not len(tests):
            return np.empty((len(sizes), len(tests)))
        tile, heights = self._prepare(vectors, sizes, tests, rule, enroll_channels, test_channels)
        return _finite(fill_matrix(tile, heights, len(tests)))

    def score_pairs(
        self,
        enrollments: PerModel,
        tests: ArrayLike,
        model_index: ArrayLike,
        test_index: ArrayLike,
        *,
        rule: Rule = "ivector-average",
        enroll_channels: PerModel | None = None,
        test_channels: ArrayLike | None = None,
    ) -> np.ndarray:
        vectors, sizes = stack_enrollments(enrollments, self.input_dim)
        tests = self.transform(tests, "test vectors")
        rows, columns = (
            as_indices(model_index, "model_index", len(sizes)),
            as_indices(test_index, "test_index", len(tests)),
        )
        if len(rows) != len(columns):
            raise InputError(f"model_index has {len(rows)} entries and test_index {len(columns)}. Give both per trial.")
        if not len(rows):
            return np.empty(0)
        tile, heights = self._prepare(vectors, sizes, tests, rule, enroll_channels, test_channels)
        return _finite(fill_pairs(tile, heights, len(tests), rows, columns))

    def adapt(self, vectors: ArrayLike, *, within_share: float = 0.75, between_share: float = 0.25) -> Self:
        check_fraction("within_share", within_share)
        check_fraction("between_share", between_share)
        vectors = as_vectors(vectors, "adaptation vectors", self.input_dim)
        if len(vectors) < 2:
            raise InputError(f"adaptation needs at least 2 vectors, and has {len(vectors)}. Give hundreds.")
        preprocessing = replace(self.preprocessing, mean=vectors.mean(axis=0)) if self.center else self.preprocessing
        vectors = preprocessing(vectors)
        count, dim = vectors.shape
        caution = f", which are few for {dim} dimensions" if count < VECTORS_PER_DIM * dim else ""
        return replace(
            self,
            preprocessing=preprocessing,
            plda=self.plda and adapt_plda(self.plda, vectors, within_share, between_share),
            cohort=None if self.cohort is None else sample_cohort(vectors),
            notes=(*self.notes, f"Adapted to {count} unlabelled vectors{caution}."),
        )

    def _prepare(
        self,
        vectors: np.ndarray,
        sizes: np.ndarray,
        tests: np.ndarray,
        rule: Rule,
        enroll_channels: PerModel | None,
        test_channels: ArrayLike | None,
    ) -> tuple[Tile, np.ndarray]:
        """The tile of final scores, and the rows that each model takes in it."""
        vectors = self.preprocessing(vectors)
        multichannel = self.plda if self.plda and self.plda.channels > 1 else None
        weights, types, test_weights = np.ones((len(vectors), 1)), np.zeros(len(vectors), np.intp), None
        if enroll_channels is not None:
            labels = stack_channels(enroll_channels, sizes, multichannel.channels if multichannel else MAX_CHANNELS)
            weights, types = labels if multichannel else weights, channel_types(labels)
        elif multichannel:
            weights = np.exp(multichannel.channel_posteriors(vectors))
        if multichannel and test_channels is not None:
            test_weights = channel_weights(test_channels, len(tests), multichannel.channels)
        enrolled = enroll(vectors, weights, types, sizes, rule, renormalize=self.renormalize)
        tile = self._raw_tile(enrolled, tests, test_weights)
        if self.cohort is not None:
            count = len(self.cohort)
            weights = np.ones((count, 1))
            if multichannel:  # Hard labels, so that the cohort shares a few factorisations.
                weights = np.eye(multichannel.channels)[multichannel.channel_posteriors(self.cohort).argmax(axis=1)]
            ones = np.ones(count, np.intp)
            cohort = enroll(self.cohort, weights, ones, ones, "multi-session", renormalize=False)
            to_cohort = self._raw_tile(enrolled, self.cohort, weights)
            from_cohort = self._raw_tile(cohort, tests, test_weights)
            tile = normalized_tile(tile, to_cohort, from_cohort, enrolled.sizes, len(tests), self.cohort_top or count)
        return tile, enrolled.sizes

    def _raw_tile(self, enrolled: Enrolled, tests: np.ndarray, test_weights: np.ndarray | None) -> Tile:
        if self.plda is None:
            return cosine_tile(enrolled, tests)
        if self.plda.channels > 1:
            return multichannel_tile(self.plda, enrolled, tests, test_weights)
        return (kaldi_plda_tile if self.kaldi_length_norm else plda_tile)(self.plda, enrolled, tests)

    def state(self) -> dict[str, np.ndarray]:
        state = {
            "mean": self.preprocessing.mean,
            "projection": self.preprocessing.projection,
            "length_norm": self.preprocessing.length_norm,
            "cosine": self.plda is None,
            "center": self.center,
            "renormalize": self.renormalize,
            "kaldi_length_norm": self.kaldi_length_norm,
            "normalized": self.cohort is not None,
            "cohort_top": self.cohort_top,
            "parameters": self.parameters,
            "notes": np.array(self.notes, dtype=str),
            **(self.plda.state() if self.plda else {}),
            **({} if self.cohort is None else {"cohort": self.cohort}),
        }
        return {key: np.asarray(value) for key, value in state.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        def flag(key: str) -> bool:
            return bool(stored_array(state, key))

        mean = stored_array(state, "mean", None)
        projection = stored_array(state, "projection", len(mean), None)
        dim = projection.shape[1]
        plda = None if flag("cosine") else PLDA.from_state(state)
        if dim > len(mean) or (plda and plda.means.shape[1] != dim):
            raise damaged("projection")
        if (cohort_top := int(stored_array(state, "cohort_top"))) < 0:
            raise damaged("cohort_top")
        return cls(
            preprocessing=Preprocessing(mean, projection, flag("length_norm")),
            plda=plda,
            center=flag("center"),
            renormalize=flag("renormalize"),
            kaldi_length_norm=flag("kaldi_length_norm"),
            cohort=stored_array(state, "cohort", None, dim) if flag("normalized") else None,
            cohort_top=cohort_top,
            parameters=str(state.get("parameters", "{}")),
            notes=tuple(map(str, np.ravel(state.get("notes", ())))),
        )


def _finite(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        raise InputError("some scores overflow: the vectors are on another scale than the model. Check both files.")
    return scores
