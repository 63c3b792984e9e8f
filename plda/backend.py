"""The back end as a scikit-learn estimator."""

import json
from collections.abc import Mapping
from numbers import Integral
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from ..errors import InputError
from .channels import channel_weights
from .enrollment import Rule, starts_of
from .model import PLDA
from .normalization import sample_cohort
from .preprocessing import Preprocessing
from .projection import learn_projection
from .trained import PerModel, TrainedBackend
from .training import train_multichannel, train_plda
from .validation import as_vectors, check_choice, check_fraction, damaged

MAX_DIM = 8192
# `score` compares all pairs among at most this many vectors, and this many of each speaker.
SCORED_VECTORS, SCORED_PER_SPEAKER = 2000, 20


class Backend(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):
    """Preprocessing, PLDA or cosine scoring, and score normalisation, for i-vectors or any other embeddings.

    The order is: centre, LDA or reduction by PLDA, whiten, unit length, score, normalise.

    center, whiten, length_norm: switch each of those steps.
    lda_dim: dimensions after LDA; at most the number of speakers minus one.
    reduce_dim: dimensions after reduction by PLDA (Villalba et al., 2013); lowered to what the speakers allow.
    rank: of PLDA's speaker subspace; None is as high as the speakers allow.
    iterations: rounds of EM, each with a minimum-divergence step.
    shrinkage, within_shrinkage: from 0 to 1, how far the between-speaker and within-speaker covariances move towards
        a scaled identity. The first helps most when speakers are few, and makes the rank full.
    renormalize: restore the length of the averaged vector under the rule "ivector-average".
    progressive: train multi-channel PLDA from clean telephone speech outwards.
    normalization: "s-norm" over the whole cohort, or "adaptive" over each side's `cohort_top` highest scores.

    After `fit`, `trained_` is the model, and `notes_` reports the rank, regularisation and limited sizes.
    """

    trained_: TrainedBackend

    def __init__(
        self,
        *,
        center: bool = True,
        whiten: bool = True,
        length_norm: bool = True,
        lda_dim: int | None = None,
        reduce_dim: int | None = None,
        rank: int | None = None,
        iterations: int = 10,
        shrinkage: float = 0.0,
        within_shrinkage: float = 0.0,
        scorer: Literal["plda", "cosine"] = "plda",
        renormalize: bool = False,
        progressive: bool = False,
        normalization: Literal["none", "s-norm", "adaptive"] = "none",
        cohort_top: int = 200,
    ) -> None:
        self.center = center
        self.whiten = whiten
        self.length_norm = length_norm
        self.lda_dim = lda_dim
        self.reduce_dim = reduce_dim
        self.rank = rank
        self.iterations = iterations
        self.shrinkage = shrinkage
        self.within_shrinkage = within_shrinkage
        self.scorer = scorer
        self.renormalize = renormalize
        self.progressive = progressive
        self.normalization = normalization
        self.cohort_top = cohort_top

    def fit(
        self,
        vectors: ArrayLike,
        speakers: ArrayLike,
        channels: ArrayLike | None = None,
        cohort: ArrayLike | None = None,
    ) -> Self:
        """Train on (count, dim) vectors and their (count,) speaker labels.

        `channels`, as (count,) labels or (count, channels) probabilities, makes the PLDA multi-channel.
        `cohort` is (count, dim), for score normalisation; without it, a sample of the training vectors serves.
        """
        self._check_parameters()
        vectors = as_vectors(vectors, "training vectors")
        count, dim = vectors.shape
        if count < 2:
            raise InputError(f"the back end needs at least 2 training vectors, and has {count}. Add vectors.")
        if dim > MAX_DIM:
            raise InputError(f"the vectors have {dim} dimensions, and the limit is {MAX_DIM}. Is each vector a row?")
        codes, notes = _speaker_codes(speakers, count), []
        projection = learn_projection(
            vectors,
            codes,
            notes,
            whiten=self.whiten,
            lda_dim=self.lda_dim,
            reduce_dim=self.reduce_dim,
            iterations=self.iterations,
        )
        mean = vectors.mean(axis=0) if self.center else np.zeros(dim)
        preprocessing = Preprocessing(mean, projection, bool(self.length_norm))
        members = None
        if self.normalization != "none":
            members = preprocessing(sample_cohort(vectors) if cohort is None else as_vectors(cohort, "cohort", dim))
            if len(members) < 2:
                raise InputError(f"the cohort needs at least 2 vectors, and has {len(members)}. Give hundreds.")
        if self.scorer == "plda":
            _check_speakers_vary(vectors, codes)
        self.trained_ = TrainedBackend(
            preprocessing=preprocessing,
            plda=self._train(preprocessing(vectors), codes, channels, notes) if self.scorer == "plda" else None,
            center=self.center,
            renormalize=self.renormalize,
            cohort=members,
            cohort_top=self.cohort_top if self.normalization == "adaptive" else 0,
            parameters=json.dumps(self.get_params(), default=lambda number: number.item()),
            notes=tuple(notes),
        )
        return self

    def _train(self, vectors: np.ndarray, speakers: np.ndarray, channels: ArrayLike | None, notes: list[str]) -> PLDA:
        weights = None if channels is None else channel_weights(channels, len(vectors))
        if weights is None or weights.shape[1] == 1:
            model = train_plda(vectors, speakers, self.rank, self.iterations, notes)
        else:
            model = train_multichannel(
                vectors, speakers, weights, self.rank, self.iterations, notes, progressive=self.progressive
            )
        return model.shrink(self.shrinkage, self.within_shrinkage)

    def _check_parameters(self) -> None:
        check_choice("scorer", self.scorer, ("plda", "cosine"))
        check_choice("normalization", self.normalization, ("none", "s-norm", "adaptive"))
        check_fraction("shrinkage", self.shrinkage)
        check_fraction("within_shrinkage", self.within_shrinkage)
        sizes = {name: 1 for name in ("lda_dim", "reduce_dim", "rank") if getattr(self, name) is not None}
        for name, least in {**sizes, "iterations": 0, "cohort_top": 2}.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < least:
                raise InputError(f"{name} is {value!r}, but must be a whole number of at least {least}.")
        if self.lda_dim and self.reduce_dim:
            raise InputError("lda_dim and reduce_dim are two ways to reduce the dimension. Set only one.")

    @property
    def notes_(self) -> list[str]:
        return list(self.trained_.notes)

    def transform(self, vectors: ArrayLike) -> np.ndarray:
        """The (count, new dim) preprocessed vectors. The scoring methods take raw ones."""
        return self.trained_.transform(vectors)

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
        return self.trained_.score_matrix(
            enrollments, tests, rule=rule, enroll_channels=enroll_channels, test_channels=test_channels
        )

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
        return self.trained_.score_pairs(
            enrollments,
            tests,
            model_index,
            test_index,
            rule=rule,
            enroll_channels=enroll_channels,
            test_channels=test_channels,
        )

    def score(self, vectors: ArrayLike, speakers: ArrayLike) -> float:
        """One minus the EER over pairs of `vectors`, so that model selection can maximise it."""
        from sklearn.metrics import roc_curve

        vectors = as_vectors(vectors, "vectors")
        codes = _speaker_codes(speakers, len(vectors))
        order = np.argsort(codes, kind="stable")
        place_in_speaker = np.arange(len(codes)) - starts_of(np.bincount(codes))[codes[order]]
        chosen = order[place_in_speaker < SCORED_PER_SPEAKER][:SCORED_VECTORS]
        first, second = np.triu_indices(len(chosen), 1)
        targets = codes[chosen][first] == codes[chosen][second]
        if targets.all() or not targets.any():
            raise InputError("scoring needs at least 2 speakers, and one of them twice. Use larger folds.")
        false_alarms, hits, _ = roc_curve(targets, self.score_pairs(vectors[chosen], vectors[chosen], first, second))
        return float(np.interp(1, false_alarms + hits, hits))

    def adapt(self, vectors: ArrayLike, *, within_share: float = 0.75, between_share: float = 0.25) -> Self:
        """A copy adapted to (count, dim) unlabelled vectors of a new domain.

        They give the new mean and the new cohort. Where they vary more than PLDA expects, these shares of the excess
        go to the within-speaker and between-speaker covariances.
        """
        adapted = type(self)(**self.get_params())
        adapted.trained_ = self.trained_.adapt(vectors, within_share=within_share, between_share=between_share)
        return adapted

    def state(self) -> dict[str, np.ndarray]:
        return self.trained_.state()

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        trained = TrainedBackend.from_state(state)
        try:
            backend = cls(**json.loads(trained.parameters))
        except (RecursionError, TypeError, ValueError):
            raise damaged("parameters") from None
        backend.trained_ = trained
        return backend


def _speaker_codes(speakers: ArrayLike, count: int) -> np.ndarray:
    labels = np.asarray(speakers)
    if labels.shape != (count,):
        raise InputError(f"the speaker labels have the shape {labels.shape}. Give one for each of {count} vectors.")
    if (absent := np.array([label is None or label != label for label in labels.tolist()], bool)).any():
        raise InputError(f"vector {absent.argmax()} has no speaker label. Give it one, or leave it out.")
    return np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)[1]


def _check_speakers_vary(vectors: np.ndarray, speakers: np.ndarray) -> None:
    """Copies of one recording would pass for a speaker who never varies."""
    first = np.unique(speakers, return_index=True)[1]
    if len(first) < len(vectors) and np.array_equal(vectors, vectors[first[speakers]]):
        raise InputError(
            f"each of the {len(first)} training speakers has only copies of one vector. Add other recordings."
        )
