"""A trained back end: all that scoring needs, without scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .adaptation import adapt_plda
from .channels import MAX_CHANNELS, channel_types, channel_weights
from .domain import Domain
from .enrollment import EnrollmentGroups, Rule, enroll, stack_channels, stack_enrollments, starts_of
from .model import PLDA
from .normalization import normalized_tile, sample_cohort
from .options import AUTOMATIC
from .preprocessing import Preprocessing
from .scoring import cosine_tile, kaldi_plda_tile, multichannel_tile, plda_tile
from .subspace import VECTORS_PER_DIM
from .tiles import Tile, fill_matrix, fill_pairs
from .validation import as_codes, as_indices, as_vectors, check_fraction, damaged, stored_array, stored_covariances

PerModel = Sequence[ArrayLike] | np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedBackend:
    """What `Backend.fit` learns, and all that scoring needs."""

    preprocessing: Preprocessing
    plda: PLDA | None  # None scores by cosine
    center: bool = False  # whether adaptation moves the preprocessing's mean
    renormalize: bool = False
    kaldi_length_norm: bool = False  # ivector-plda-scoring's --normalize-length
    average_raw: bool = False  # average a model's vectors before preprocessing them, as Kaldi's recipes do
    cohort: np.ndarray | None = None  # (count, dim), preprocessed; None leaves scores as they are
    cohort_speakers: np.ndarray | None = None  # (count,) codes from 0 up
    cohort_top: int = 0  # 0 takes the whole cohort
    domain: Domain | None = None  # of the raw training vectors
    parameters: str = "{}"  # `Backend`'s, as JSON
    chosen: Mapping[str, float] = field(default_factory=dict)  # the values of the parameters that were "auto"
    notes: tuple[str, ...] = ()

    @classmethod
    def cosine(cls, dim: int) -> Self:
        """The plain cosine between vectors of `dim` numbers, which needs no training."""
        return cls(preprocessing=Preprocessing(np.zeros(dim), np.eye(dim), True), plda=None, center=True)

    @property
    def input_dim(self) -> int:
        """The dimension of the vectors that it takes."""
        return len(self.preprocessing.mean)

    def transform(self, vectors: ArrayLike, name: str = "vectors") -> np.ndarray:
        """The (count, new dim) preprocessed vectors. `name` says in messages what they are."""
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
        """(models, tests) scores; natural-log likelihood ratios, unless by cosine or normalised.

        `enrollments` has an (n, dim) array for each model, or is one (models, dim) array. `tests` is (tests, dim).
        `enroll_channels` has (n,) labels or (n, channels) probabilities for each model, and `test_channels` the same
        for the tests. Without them multi-channel PLDA infers the channel from the vector.
        """
        vectors, sizes = stack_enrollments(enrollments, self.input_dim)
        tests = self.preprocessing(self._not_blank(as_vectors(tests, "test vectors", self.input_dim), "test"))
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
        """`score_matrix(...)[model_index, test_index]`, without ever holding the matrix."""
        vectors, sizes = stack_enrollments(enrollments, self.input_dim)
        tests = self.preprocessing(self._not_blank(as_vectors(tests, "test vectors", self.input_dim), "test"))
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

    def adapt(
        self,
        vectors: ArrayLike,
        *,
        within_share: float = 0.75,
        between_share: float = 0.25,
        speakers: ArrayLike | None = None,
    ) -> Self:
        """A copy adapted to (count, dim) vectors of a new domain, which need no labels.

        They give the new mean and the new cohort. Where they vary more than PLDA expects, these shares of the excess
        go to the within-speaker and between-speaker covariances. `speakers` (count,) labels the new cohort.
        """
        check_fraction("within_share", within_share)
        check_fraction("between_share", between_share)
        vectors = as_vectors(vectors, "adaptation vectors", self.input_dim)
        if len(vectors) < 2:
            raise InputError(f"adaptation needs at least 2 vectors, and has {len(vectors)}. Give hundreds.")
        if np.ptp(vectors, axis=0).max() < 1e-100:
            raise InputError(f"all {len(vectors)} adaptation vectors are the same. Check how they were extracted.")
        count, mean, dim = len(vectors), vectors.mean(axis=0), self.preprocessing.projection.shape[1]
        preprocessing = replace(self.preprocessing, mean=mean) if self.center else self.preprocessing
        caution = f", which are few for {dim} dimensions" if count < VECTORS_PER_DIM * dim else ""
        adapted = replace(
            self,
            preprocessing=preprocessing,
            plda=self.plda and adapt_plda(self.plda, preprocessing(vectors), within_share, between_share),
            domain=Domain.around(mean, np.atleast_2d(np.cov(vectors.T, bias=True)), count),
            notes=(*self.notes, f"Adapted to {count} unlabelled vectors{caution}."),
        )
        if self.cohort is None:
            return adapted
        codes = None if speakers is None else sample_cohort(as_codes(speakers, "speaker", count))
        return adapted.with_cohort(sample_cohort(vectors), codes)

    def recenter(self, vectors: ArrayLike, speakers: ArrayLike) -> Self:
        """A copy whose mean has moved towards that of (count, dim) labelled vectors of a new domain.

        The mean of a few speakers is largely their own voices, so it moves only by the share of the difference that
        chance does not explain. Unlike `adapt`, this is safe with some twenty speakers.
        """
        vectors = as_vectors(vectors, "adaptation vectors", self.input_dim)
        before, codes = self.preprocessing, as_codes(speakers, "speaker", len(vectors))
        means = np.array([vectors[codes == code].mean(axis=0) for code in np.unique(codes)])
        offsets = (means - before.mean) @ before.projection
        chance, shift = offsets.var(axis=0, ddof=1).sum() / len(means), np.sum(offsets.mean(axis=0) ** 2)
        share = max(0, 1 - chance / (shift + 1e-300)) if self.center else 0
        mean = before.mean + share * (means.mean(axis=0) - before.mean)
        return replace(self, preprocessing=replace(before, mean=mean), domain=None)

    def with_cohort(self, vectors: ArrayLike, speakers: ArrayLike | None = None) -> Self:
        """A copy that normalises scores against (count, dim) raw vectors. Their speakers are kept as numbers only."""
        cohort = self.transform(vectors, "cohort")
        if len(cohort) < 2:
            raise InputError(f"the cohort needs at least 2 vectors, and has {len(cohort)}. Give hundreds.")
        codes = None if speakers is None else as_codes(speakers, "cohort speaker", len(cohort))
        return replace(self, cohort=cohort, cohort_speakers=codes if codes is not None and codes.max() >= 2 else None)

    def distances(self, vectors: ArrayLike) -> np.ndarray | None:
        """How far each of (count, dim) raw vectors lies from the training mean, where training vectors lie at about 1.

        A back end that stores no `domain` answers from its PLDA model, or with None.
        """
        vectors = as_vectors(vectors, "vectors", self.input_dim)
        if self.domain:
            return self.domain.distances(vectors)
        if not self.plda:
            return None
        expected = Domain(self.plda.means[0], self.plda.covariances[0] + self.plda.between)
        return expected.distances(self.preprocessing(vectors))

    def _not_blank(self, vectors: np.ndarray, side: str) -> np.ndarray:
        """Extractors give zeros where they fail. Except by a plain cosine, any two would pass for one speaker."""
        if self.input_dim > 1 and (self.plda or self.preprocessing.mean.any()) and not (used := vectors.any(1)).all():
            raise InputError(f"row {used.argmin()} of the {side} vectors is all zeros. Extract it again, or omit it.")
        return vectors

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
        self._not_blank(vectors, "enrolment")
        if self.average_raw and rule in ("ivector-average", "multi-session"):
            vectors = np.repeat(np.add.reduceat(vectors, starts_of(sizes)) / sizes[:, None], sizes, axis=0)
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
            top = self.cohort_top or count
            tile = normalized_tile(tile, to_cohort, from_cohort, enrolled.sizes, len(tests), top, self.cohort_speakers)
        return tile, enrolled.sizes

    def _raw_tile(self, enrolled: EnrollmentGroups, tests: np.ndarray, test_weights: np.ndarray | None) -> Tile:
        if self.plda is None:
            return cosine_tile(enrolled, tests)
        if self.plda.channels > 1:
            return multichannel_tile(self.plda, enrolled, tests, test_weights)
        return (kaldi_plda_tile if self.kaldi_length_norm else plda_tile)(self.plda, enrolled, tests)

    def state(self) -> dict[str, np.ndarray]:
        """The model as named arrays, for `from_state`."""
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
            "average_raw": self.average_raw or None,
            "cohort": self.cohort,
            "cohort_speakers": self.cohort_speakers,
            **({"domain_mean": self.domain.mean, "domain_covariance": self.domain.covariance} if self.domain else {}),
            **{f"chosen_{name}": float(value) for name, value in self.chosen.items()},
        }
        return {key: np.asarray(value) for key, value in state.items() if value is not None}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        """The model whose `state` this is. Arrays that do not fit together raise `InputError`."""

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
        cohort = stored_array(state, "cohort", None, dim) if flag("normalized") else None
        speakers = domain = None
        if cohort is not None and "cohort_speakers" in state:
            speakers = as_codes(stored_array(state, "cohort_speakers", len(cohort)), "speaker", len(cohort))
            if speakers.max() < 2:
                raise damaged("cohort_speakers")
        if "domain_mean" in state:
            covariance = stored_covariances(state, "domain_covariance", len(mean))
            domain = Domain(stored_array(state, "domain_mean", len(mean)), covariance)
        chosen = {name: float(stored_array(state, key)) for name in AUTOMATIC if (key := f"chosen_{name}") in state}
        return cls(
            preprocessing=Preprocessing(mean, projection, flag("length_norm")),
            plda=plda,
            center=flag("center"),
            renormalize=flag("renormalize"),
            kaldi_length_norm=flag("kaldi_length_norm"),
            average_raw="average_raw" in state and flag("average_raw"),
            cohort=cohort,
            cohort_speakers=speakers,
            domain=domain,
            chosen=chosen,
            cohort_top=cohort_top,
            parameters=str(state.get("parameters", "{}")),
            notes=tuple(map(str, np.ravel(state.get("notes", ())))),
        )


def _finite(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        raise InputError("some scores overflow: the vectors are on another scale than the model. Check both files.")
    return scores
