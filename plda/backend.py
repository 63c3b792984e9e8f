"""The back end as a scikit-learn estimator."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..errors import InputError
from .channels import channel_weights
from .domain import Domain
from .moments import Moments, blocks
from .normalization import sample_cohort
from .options import Options, check_options
from .preprocessing import Preprocessing
from .projection import learn_projection
from .selection import choose, places_in_group
from .trained import TrainedBackend
from .training import train_multichannel, train_plda
from .validation import MAX_DIM, as_codes, check_choice, check_usable, damaged

# `score` compares all pairs among at most this many vectors, and this many of each speaker.
SCORED_VECTORS, SCORED_PER_SPEAKER = 2000, 20


@dataclass(kw_only=True, eq=False, repr=False)
class Backend(TransformerMixin, BaseEstimator, Options, auto_wrap_output_keys=None):
    """Preprocessing, PLDA or cosine scoring, and score normalisation, for i-vectors or any other embeddings.

    The order is: centre, LDA or reduction by PLDA, whiten, unit length, score, normalise. The parameters are the
    fields of `Options`, and `progressive`, which trains multi-channel PLDA from clean telephone speech outwards.

    `whiten`, `shrinkage` and `within_shrinkage` lie between 0 and 1. By default they are "auto", and `fit` chooses them
    by cross-validation. `whiten=True, shrinkage=0, within_shrinkage=0` is the back end of the papers.

    After `fit`, `trained_` is the model, `chosen_` holds the values that replaced "auto", and `notes_` reports those,
    the rank and any regularisation.
    """

    progressive: bool = False

    def fit(
        self,
        vectors: ArrayLike,
        y: ArrayLike | None = None,
        channels: ArrayLike | None = None,
        cohort: ArrayLike | None = None,
        *,
        sessions: ArrayLike | None = None,
        cohort_speakers: ArrayLike | None = None,
    ) -> Self:
        """Train on (count, dim) vectors and their (count,) speaker labels `y`. Cosine scoring can do without labels.

        `sessions` (count,) labels the recordings, so that the automatic choice compares vectors across sessions only.
        A degraded copy of an utterance belongs to the session of its original.
        `channels`, as (count,) labels or (count, channels) probabilities, makes the PLDA multi-channel.
        `cohort` is (count, dim), for score normalisation; without it, a sample of the training vectors serves.
        `cohort_speakers` labels a given cohort, which lets its own speakers be enrolled.
        """
        check_choice("scorer", self.scorer, ("plda", "cosine"))
        check_choice("normalization", self.normalization, ("none", "s-norm", "adaptive"))
        check_options(self)
        vectors = self._validated(vectors, "training vectors", reset=True)
        count, dim = vectors.shape
        if dim > MAX_DIM:
            raise InputError(f"the vectors have {dim} dimensions, and the limit is {MAX_DIM}. Is each vector a row?")
        if y is None and self.needs_speakers:
            raise InputError("this back end requires y to be passed, but the target y is None. Give speaker labels.")
        speakers = np.arange(count) if y is None else as_codes(y, "speaker", count)
        if self.scorer == "plda":
            _check_speakers_vary(vectors, speakers)
        # Two speakers may each have a session "1".
        recordings = None if sessions is None else speakers * count + as_codes(sessions, "session", count)

        chosen, report = choose(
            self, vectors, speakers, recordings, self._train_fold, multichannel=channels is not None
        )
        values = self.get_params() | chosen
        trained = self._train(vectors, speakers, values["whiten"], channels)
        if cohort is None:
            cohort, cohort_speakers = sample_cohort(vectors), sample_cohort(speakers)
        if self.normalization != "none":
            trained = trained.with_cohort(cohort, cohort_speakers)
        self.trained_ = replace(
            trained,
            plda=trained.plda and trained.plda.shrink(values["shrinkage"], values["within_shrinkage"]),
            cohort_top=self.cohort_top if self.normalization == "adaptive" else 0,
            parameters=json.dumps(self.get_params(), default=lambda number: number.item()),
            chosen=chosen,
            notes=(*trained.notes, report) if chosen else trained.notes,
        )
        return self

    @property
    def needs_speakers(self) -> bool:
        """Whether training reads the speaker labels."""
        return bool(self.scorer == "plda" or self.lda_dim or self.reduce_dim)

    def _train(
        self, vectors: np.ndarray, speakers: np.ndarray, whiten: float, channels: ArrayLike | None = None
    ) -> TrainedBackend:
        """The preprocessing and the PLDA model, without shrinkage or a cohort."""
        raw, notes = Moments.of(vectors, speakers if self.needs_speakers else np.zeros_like(speakers)), []
        projection = learn_projection(
            raw, notes, whiten=whiten, lda_dim=self.lda_dim, reduce_dim=self.reduce_dim, iterations=self.iterations
        )
        mean = raw.mean if self.center else np.zeros_like(raw.mean)
        preprocessing = Preprocessing(mean, projection, bool(self.length_norm))
        weights = None if channels is None else channel_weights(channels, len(vectors))
        if self.scorer == "cosine":
            plda = None
        elif weights is None or weights.shape[1] == 1:
            plda = train_plda(Moments.of(vectors, speakers, preprocessing), self.rank, self.iterations, notes)
        else:
            plda = train_multichannel(
                preprocessing(vectors),
                speakers,
                weights,
                self.rank,
                self.iterations,
                notes,
                progressive=self.progressive,
            )
        return TrainedBackend(
            preprocessing=preprocessing,
            plda=plda,
            center=self.center,
            renormalize=self.renormalize,
            domain=Domain.around(raw.mean, raw.covariance, raw.count),
            notes=tuple(notes),
        )

    def _train_fold(self, vectors: np.ndarray, speakers: np.ndarray, whiten: float) -> TrainedBackend:
        lda_dim = self.lda_dim and min(self.lda_dim, int(speakers.max()))
        return replace(self, lda_dim=lda_dim)._train(vectors, speakers, whiten)

    def _validated(self, vectors: Any, name: str, *, reset: bool = False) -> np.ndarray:
        """Float32 vectors stay as they are, since a million of them should not be copied."""
        if not reset:
            check_is_fitted(self)
        dtype = np.float32 if getattr(vectors, "dtype", None) in ("f2", "f4") else np.float64
        checks = {"dtype": dtype, "ensure_all_finite": False, "ensure_min_samples": 2 if reset else 0}
        try:
            array = np.asarray(validate_data(self, vectors, reset=reset, **checks))
        except ValueError as error:
            raise InputError(f"the {name} must be a (count, dim) array of numbers. {error}") from None
        return check_usable(array, name)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.needs_speakers
        return tags

    @property
    def notes_(self) -> list[str]:
        return list(self.trained_.notes)

    @property
    def chosen_(self) -> dict[str, float]:
        return dict(self.trained_.chosen)

    @property
    def score_matrix(self) -> Callable[..., np.ndarray]:
        """`TrainedBackend.score_matrix` of the fitted model: every model against every test."""
        return self.trained_.score_matrix

    @property
    def score_pairs(self) -> Callable[..., np.ndarray]:
        """`TrainedBackend.score_pairs` of the fitted model: a list of trials."""
        return self.trained_.score_pairs

    def transform(self, vectors: ArrayLike) -> np.ndarray:
        """The (count, new dim) preprocessed vectors. The scoring methods take raw ones."""
        vectors = self._validated(vectors, "vectors")
        return self.trained_.transform(vectors)

    def score(self, vectors: ArrayLike, y: ArrayLike) -> float:
        """One minus the EER over pairs of `vectors` with the speaker labels `y`, for model selection to maximise."""
        from sklearn.metrics import roc_curve

        vectors = self._validated(vectors, "vectors")
        codes = as_codes(y, "speaker", len(vectors))
        order = np.argsort(codes, kind="stable")
        used = order[places_in_group(codes[order]) < SCORED_PER_SPEAKER][:SCORED_VECTORS]
        first, second = np.triu_indices(len(used), 1)
        targets = codes[used][first] == codes[used][second]
        if targets.all() or not targets.any():
            raise InputError("scoring needs at least 2 speakers, and one of them twice. Use larger folds.")
        false_alarms, hits, _ = roc_curve(targets, self.score_pairs(vectors[used], vectors[used], first, second))
        return float(np.interp(1, false_alarms + hits, hits))

    def adapt(self, vectors: ArrayLike, **options: Any) -> Self:
        """A copy that is adapted to (count, dim) vectors of a new domain. `TrainedBackend.adapt` has the options."""
        return replace(self)._holding(self.trained_.adapt(vectors, **options))

    def state(self) -> dict[str, np.ndarray]:
        """The fitted model as named arrays, for `from_state`."""
        return self.trained_.state()

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        """The fitted estimator whose `state` this is."""
        trained = TrainedBackend.from_state(state)
        try:
            return cls(**json.loads(trained.parameters))._holding(trained)
        except RecursionError, TypeError, ValueError:
            raise damaged("parameters") from None

    def _holding(self, trained: TrainedBackend) -> Self:
        self.trained_, self.n_features_in_ = trained, trained.input_dim
        return self


def _check_speakers_vary(vectors: np.ndarray, speakers: np.ndarray) -> None:
    """Copies of one recording would pass for a speaker who never varies."""
    first = np.unique(speakers, return_index=True)[1]
    copies = (np.array_equal(vectors[rows], vectors[first[speakers[rows]]]) for rows in blocks(vectors))
    if len(first) < len(vectors) and all(copies):
        if (vectors[first] == vectors[0]).all():
            raise InputError(f"all {len(vectors)} training vectors are the same. Check how they were extracted.")
        raise InputError(
            f"each of the {len(first)} training speakers has only copies of one vector. Add other recordings."
        )
