"""The i-vector extractor."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from ..errors import InputError
from ..ubm import UBM, Statistics, run_em
from ..ubm.em import Sums
from . import exact, subspace

BATCH_UTTERANCES = 512
"""Enough for the products to run near the machine's limit; their precisions take 370 MB at 600 dimensions."""

MAX_DIM = 2000

_grams_lock = threading.Lock()


class IVectorExtractor(BaseEstimator):
    """The total-variability model: maps Baum-Welch statistics to vectors of `dim`.

    Of the `iterations` of EM, the last `exact_iterations` are exact, with minimum divergence, and the earlier ones are
    a cheap approximation that finds the subspace. Extraction is always exact. With a fitted `ubm`, lists of
    (frames, dim) arrays may stand for statistics. After `fit`, `loadings_` is (components, frame dim, dim), whitened
    by the UBM, and `objective_` is the log-likelihood per utterance, up to a constant, before each exact update.

    >>> frames = [np.random.default_rng(seed).normal(size=(200, 4)) for seed in range(20)]
    >>> IVectorExtractor(UBM(components=8).fit(frames), dim=5).fit_transform(frames).shape
    (20, 5)
    """

    loadings_: np.ndarray
    objective_: list[float]
    iterations_done_: int

    def __init__(
        self,
        ubm: UBM | None = None,
        dim: int = 600,
        *,
        iterations: int = 5,
        exact_iterations: int = 1,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        self.ubm = ubm
        self.dim = dim
        self.iterations = iterations
        self.exact_iterations = exact_iterations
        self.seed = seed
        self.jobs = jobs

    def fit(self, statistics: Statistics | Iterable[np.ndarray], y: Any = None) -> Self:
        """Train on statistics in memory. To stream them, pass `start(...)` and the batches to `run_em`."""
        statistics = self._statistics(statistics)
        if len(statistics) < 2:
            raise InputError(f"The extractor needs at least 2 training utterances, and got {len(statistics)}.")
        run_em(self.start(*statistics.shape[1:]), _batches(statistics), jobs=self.jobs)
        return self

    def transform(self, statistics: Statistics | Iterable[np.ndarray]) -> np.ndarray:
        """I-vectors, float32 (utterances, dim)."""
        statistics = self._statistics(statistics)
        if statistics.shape[1:] != self.loadings_.shape[:2]:
            raise InputError(
                f"The statistics have (components, dim) {statistics.shape[1:]}, but the extractor was trained on "
                f"{self.loadings_.shape[:2]}. Use the UBM that it was trained with."
            )
        parts = [exact.posteriors(self.loadings_, self._grams, batch, self.jobs)[0] for batch in _batches(statistics)]
        return np.concatenate([np.empty((0, self.dim), np.float32), *parts])

    def fit_transform(self, statistics: Statistics | Iterable[np.ndarray], y: Any = None) -> np.ndarray:
        """Train, and give the training utterances' i-vectors."""
        statistics = self._statistics(statistics)
        return self.fit(statistics).transform(statistics)

    def _statistics(self, given: Statistics | Iterable[np.ndarray]) -> Statistics:
        if not isinstance(given, Statistics):
            if self.ubm is None:
                raise InputError("The extractor has no UBM, so it takes statistics and not frames: see UBM.statistics.")
            return self.ubm.statistics(given)
        return Statistics(
            np.asarray(given.counts, np.float32), np.ascontiguousarray(given.sums, np.float32), given.log_likelihoods
        )

    def start(self, components: int, frame_dim: int) -> Self:
        """Begin training from random loadings, for `run_em`."""
        limit = min(components * frame_dim, MAX_DIM)
        if not 1 <= self.dim <= limit:
            raise InputError(
                f"ivector.dim is {self.dim}, but with {components} components of {frame_dim} dimensions it must be "
                f"from 1 to {limit}. Lower it or raise ubm.components."
            )
        loadings = np.random.default_rng(self.seed).standard_normal((components, frame_dim, self.dim), np.float32)
        loadings *= np.float32(1 / np.sqrt(frame_dim * self.dim))
        self.objective_ = []
        return self._adopt(loadings, 0)

    def _adopt(self, loadings: np.ndarray, iterations_done: int) -> Self:
        self.loadings_, self.iterations_done_ = loadings, iterations_done
        self.release()
        return self

    @property
    def _grams(self) -> np.ndarray:
        with _grams_lock:
            if self._cached_grams is None:
                self._cached_grams = exact.component_grams(self.loadings_, self.jobs)
            return self._cached_grams

    def release(self) -> None:
        """Free the working matrices, five times the size of the model. The next extraction computes them again."""
        self._cached_grams: np.ndarray | None = None

    @property
    def iterations_left(self) -> int:
        """EM iterations still to run."""
        return self.iterations - self.iterations_done_

    def accumulate(self, batch: Statistics, sums: Sums, jobs: int | None = None) -> None:
        """E-step on one batch."""
        if self.iterations_left > self.exact_iterations:
            subspace.accumulate(self.loadings_, batch, sums, jobs)
        else:
            exact.accumulate(self.loadings_, self._grams, batch, sums, jobs)

    def update(self, sums: Sums, jobs: int | None = None) -> None:
        """M-step."""
        if self.iterations_left > self.exact_iterations:
            loadings = subspace.update(sums, jobs, last=self.iterations_left == self.exact_iterations + 1)
        else:
            loadings, objective = exact.update(sums, jobs)
            self.objective_.append(objective)
        self._adopt(loadings, self.iterations_done_ + 1)

    def state(self) -> dict[str, np.ndarray]:
        """The trained model as plain arrays, without the UBM."""
        done = np.array(self.iterations_done_)
        return {"loadings": self.loadings_, "objective": np.array(self.objective_), "iterations_done": done}

    def restore(self, state: Mapping[str, np.ndarray]) -> Self:
        """Take the parameters and the progress in `state`, and keep this model's settings."""
        loadings = np.ascontiguousarray(state["loadings"], np.float32)
        if loadings.ndim != 3 or not loadings.size or loadings.shape[2] > MAX_DIM or not np.isfinite(loadings).all():
            raise InputError("The stored extractor has impossible loadings. Train or copy the model again.")
        self.objective_, self.dim = state["objective"].tolist(), loadings.shape[2]
        return self._adopt(loadings, int(state["iterations_done"]))

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        """The model that `state` describes."""
        return cls().restore(state)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the working matrices, which are quicker to compute than to send."""
        return {**vars(self), "_cached_grams": None}

    def __sklearn_clone__(self) -> Self:
        """An untrained extractor with the same trained UBM, which `clone` would otherwise reset."""
        return type(self)(**self.get_params(deep=False))


def _batches(statistics: Statistics) -> list[Statistics]:
    return [statistics[start : start + BATCH_UTTERANCES] for start in range(0, len(statistics), BATCH_UTTERANCES)]
