"""The i-vector extractor."""

import copy
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..ubm import UBM, Statistics, run_em
from ..ubm.devices import Array, open_device
from ..ubm.em import Sums
from ..ubm.transformer import UtteranceTransformer
from . import exact, subspace
from .kernels import Kernels, kernels_on

MAX_DIM = 2000

_working_lock = threading.Lock()


class IVectorExtractor(UtteranceTransformer):
    """The total-variability model: maps Baum-Welch statistics to vectors of `dim`.

    Of the `iterations` of EM, the last `exact_iterations` are exact, with minimum divergence, and the earlier ones are
    a cheap approximation that finds the subspace. Extraction is always exact. `jobs` limits the threads, and `device`
    may name a GPU, such as "cuda". With a `ubm`, lists of (frames, dim) arrays may stand for statistics. A trained
    UBM is used as it is; `fit` trains a copy of an untrained one, and keeps it as `ubm_`.

    After `fit`, `loadings_` is (components, frame dim, dim), whitened by the UBM, and `objective_` is the
    log-likelihood per utterance, up to a constant, before each exact update.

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
        device: str = "cpu",
    ) -> None:
        self.ubm = ubm
        self.dim = dim
        self.iterations = iterations
        self.exact_iterations = exact_iterations
        self.seed = seed
        self.jobs = jobs
        self.device = device

    def set_params(self, **params: Any) -> Self:
        """Change settings by name. One such as `ubm__components` puts an untrained copy in place of the UBM."""
        inner = {name.removeprefix("ubm__"): params.pop(name) for name in list(params) if name.startswith("ubm__")}
        super().set_params(**params)
        if inner:
            if self.ubm is None:
                raise InputError(f"The extractor has no UBM, so ubm__{next(iter(inner))} cannot be set. Give it one.")
            if inner.keys() <= {"jobs", "device"}:  # These leave a trained model as it is.
                self.ubm = copy.copy(self.ubm).set_params(**inner)
                if trained := getattr(self, "ubm_", None):
                    self.ubm_ = copy.copy(trained).set_params(**inner)
            else:
                self.ubm = type(self.ubm)(**self.ubm.get_params()).set_params(**inner)
        return self

    def fit(self, statistics: Statistics | Iterable[np.ndarray], y: Any = None) -> Self:
        """Train on statistics in memory. To stream them, pass `start(...)` and the batches to `run_em`."""
        return self._fit(self._training_statistics(statistics))

    def _fit(self, statistics: Statistics) -> Self:
        if len(statistics) < 2:
            raise InputError(f"The extractor needs at least 2 training utterances, and got {len(statistics)}.")
        run_em(self.start(*statistics.shape[1:]), [statistics], jobs=self.jobs)
        return self

    def transform(self, statistics: Statistics | Iterable[np.ndarray]) -> np.ndarray:
        """I-vectors, float32 (utterances, dim)."""
        statistics = self._statistics(statistics)
        if statistics.shape[1:] != self.loadings_.shape[:2]:
            raise InputError(
                f"The statistics have (components, dim) {statistics.shape[1:]}, but the extractor was trained on "
                f"{self.loadings_.shape[:2]}. Use the UBM that it was trained with."
            )
        kernels = kernels_on(open_device(self.device, self.jobs))
        loadings, grams = self._working(kernels, grams=True)
        batches = _batches(statistics, kernels.batch_size(loadings))
        parts = kernels.device.overlap(lambda batch: exact.extract(kernels, loadings, grams, batch), batches)
        return np.concatenate([np.empty((0, loadings.shape[2]), np.float32), *parts])

    def fit_transform(self, statistics: Statistics | Iterable[np.ndarray], y: Any = None) -> np.ndarray:
        """Train, and give the training utterances' i-vectors."""
        statistics = self._training_statistics(statistics)
        return self._fit(statistics).transform(statistics)

    def _training_statistics(self, given: Statistics | Iterable[np.ndarray]) -> Statistics:
        open_device(self.device)  # A missing GPU is named before any work.
        ubm = self.ubm
        if ubm is not None and not hasattr(ubm, "mixture_"):
            if isinstance(given, Statistics):
                raise InputError(
                    "The extractor's UBM is untrained or has new settings, so these statistics came from another. "
                    "Give lists of frames, from which it can be trained."
                )
            given = list(given)
            ubm = copy.copy(ubm).fit(given)
        self.ubm_ = ubm
        return self._statistics(given)

    def _statistics(self, given: Statistics | Iterable[np.ndarray]) -> Statistics:
        if isinstance(given, Statistics):
            return given
        ubm = getattr(self, "ubm_", None) or self.ubm
        if ubm is None:
            raise InputError("The extractor has no UBM, so it takes statistics and not frames: see UBM.statistics.")
        return ubm.statistics(given)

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

    def _working(self, kernels: Kernels, *, grams: bool) -> tuple[Array, Array]:
        """The loadings on the device and, if asked for, their grams. Both are kept for the next batch."""
        with _working_lock:
            kept = self._kept.get(self.device) or (kernels.device.put(self.loadings_), None)
            if grams and kept[1] is None:
                kept = kept[0], exact.component_grams(kernels, kept[0])
            self._kept = {self.device: kept}
            return kept

    def release(self) -> None:
        """Free the working matrices, five times the size of the model. The next extraction computes them again."""
        self._kept: dict[str, tuple[Array, Array]] = {}

    @property
    def iterations_left(self) -> int:
        """EM iterations still to run."""
        return self.iterations - self.iterations_done_

    def accumulate(self, batch: Statistics, sums: Sums, jobs: int | None = None) -> None:
        """E-step on one batch."""
        kernels, cheap = kernels_on(open_device(self.device, jobs)), self.iterations_left > self.exact_iterations
        loadings, grams = self._working(kernels, grams=not cheap)
        for part in _batches(batch, kernels.batch_size(loadings)):
            if cheap:
                subspace.accumulate(kernels, loadings, part, sums)
            else:
                exact.accumulate(kernels, loadings, grams, part, sums)

    def update(self, sums: Sums, jobs: int | None = None) -> None:
        """M-step."""
        self.release()
        kernels = kernels_on(open_device(self.device, jobs))
        if self.iterations_left > self.exact_iterations:
            loadings = subspace.update(kernels, sums, last=self.iterations_left == self.exact_iterations + 1)
        else:
            loadings, objective = exact.update(kernels, sums)
            self.objective_.append(objective)
        self._adopt(kernels.device.get(loadings), self.iterations_done_ + 1)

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
        return {**vars(self), "_kept": {}}

    def __sklearn_clone__(self) -> Self:
        """An untrained extractor with the same trained UBM, which `clone` would otherwise reset."""
        return type(self)(**self.get_params(deep=False))


def _batches(statistics: Statistics, size: int) -> list[Statistics]:
    return [statistics[start : start + size] for start in range(0, len(statistics), size)]
