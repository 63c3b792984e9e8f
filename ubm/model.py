"""The universal background model: a Gaussian mixture grown by splitting and trained by streaming EM."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from ..errors import InputError
from .devices import open_device
from .diagonal import DiagonalMixture
from .em import Sums, add_sums, run_em
from .full import FullMixture, Mixture
from .kernels import CHUNK_FRAMES, frame_kernels
from .statistics import Statistics, collect
from .transformer import UtteranceTransformer

MAX_COMPONENTS = 16384
MIN_FRAMES_PER_COMPONENT = 25
BATCH_FRAMES = 16 * CHUNK_FRAMES
GROWTH_ITERATIONS = 3
FULL_ITERATIONS = 3
LONG_STRIDES = 20
"""An utterance of this many strides gets its share of the training frames from any start, to within 5 %."""

STARVED = 0.02
"""A component with less than this share of the average weight is replaced by half of a heavy one."""


class UBM(UtteranceTransformer):
    """A Gaussian mixture over frames, and the source of Baum-Welch statistics.

    The mixture doubles until it has `components`, then trains for `iterations`, and for three more with full
    covariances if `covariance` is "full". Training takes evenly spaced frames, about `frames_per_component` for each
    component (four times as many for full covariances; None takes all). `variance_floor` is relative to the variance
    of all frames. After `fit`, `mixture_` has the weights, means and covariances, and `objective_` the mean
    log-likelihood before each update. `jobs` limits the threads, and `device` may name a GPU, such as "cuda".

    >>> frames = [np.random.default_rng(seed).normal(size=(200, 4)) for seed in range(5)]
    >>> UBM(components=8).fit(frames).statistics(frames).shape
    (5, 8, 4)
    """

    mixture_: Mixture
    objective_: list[float]

    def __init__(
        self,
        components: int = 1024,
        *,
        covariance: Literal["diagonal", "full"] = "diagonal",
        iterations: int = 6,
        frames_per_component: int | None = 500,
        variance_floor: float = 0.01,
        seed: int = 0,
        jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.components = components
        self.covariance: Literal["diagonal", "full"] = covariance
        self.iterations = iterations
        self.frames_per_component = frames_per_component
        self.variance_floor = variance_floor
        self.seed = seed
        self.jobs = jobs
        self.device = device

    def fit(self, utterances: Iterable[np.ndarray], y: Any = None) -> Self:
        """Train on any re-iterable of (frames, dim) arrays. Only a batch is held in memory at a time."""
        if iter(utterances) is utterances:
            raise InputError("UBM.fit reads its utterances several times: pass a list or another re-iterable.")
        open_device(self.device)  # A missing GPU is named before the frames are read.
        total, first = 0, np.empty((0, 0))
        for number, frames in enumerate(utterances):
            _check_frames(frames, number, first.shape[1] if total else None)
            total, first = total + len(frames), first if total else frames
        stride = self.stride(total)
        run_em(self.start(first), _Batches(utterances, stride), jobs=self.jobs)
        return self

    def stride(self, frames: int) -> int:
        """The spacing at which to take training frames from a set of `frames`. Refuses a set that is too small."""
        if not 1 <= self.components <= MAX_COMPONENTS:
            raise InputError(f"ubm.components is {self.components}, but must be from 1 to {MAX_COMPONENTS}.")
        if frames < MIN_FRAMES_PER_COMPONENT * self.components:
            raise InputError(
                f"ubm.components is {self.components}, but {frames} training frames support at most "
                f"{frames // MIN_FRAMES_PER_COMPONENT}. Lower it or add speech."
            )
        wanted = (self.frames_per_component or frames) * self.components * (4 if self.covariance == "full" else 1)
        return max(1, round(frames / wanted))

    def start(self, frames: np.ndarray) -> Self:
        """Begin training with one Gaussian near some (frames, dim), for `run_em`."""
        mean = frames.mean(axis=0, keepdims=True, dtype=np.float64)
        self.mixture_ = DiagonalMixture(np.ones(1), mean, np.ones_like(mean))
        self.objective_ = []
        return self

    @property
    def _schedule(self) -> list[int]:
        """The number of components in each iteration."""
        halves = [-(-self.components // 2**step) for step in range(self.components.bit_length(), 0, -1)]
        growth = [size for size in dict.fromkeys(halves) if size > 1 for _ in range(GROWTH_ITERATIONS)]
        final = self.iterations + (FULL_ITERATIONS if self.covariance == "full" else 0)
        return [1, *growth, *[self.components] * final]

    @property
    def iterations_left(self) -> int:
        """EM iterations still to run, growth included."""
        return len(self._schedule) - len(self.objective_)

    def accumulate(self, batch: np.ndarray, sums: Sums, jobs: int | None = None) -> None:
        """E-step on (frames, dim)."""
        mixture, size = self.mixture_, len(self.mixture_.weights)
        full = isinstance(mixture, FullMixture)
        if size < self.components:  # A small mixture on the way needs few frames.
            batch = batch[:: min(self.components // size, 1 + len(batch) // CHUNK_FRAMES)]

        device = open_device(self.device, jobs)
        kernels = frame_kernels(mixture, device)

        def of_chunk(frames: np.ndarray) -> tuple[np.ndarray, Sums]:
            moments, log_likelihoods = map(device.get, kernels.moments(frames))
            return moments, {"totals": np.array([len(frames), log_likelihoods.sum(dtype=np.float64)])}

        pieces = 2 * -(-len(batch) // (kernels.chunk_frames * (4 if full else 1)))
        for moments, totals in device.map(of_chunk, filter(len, np.array_split(batch, max(pieces, 1)))):
            add_sums(sums, {"moments": moments if sums else moments.astype(np.float64), **totals})

    def update(self, sums: Sums, jobs: int | None = None) -> None:
        """M-step, then the splits that the next iteration needs."""
        if not sums:
            raise InputError(
                "The UBM's sample of frames is empty, which happens when short utterances are all the same. "
                "Check the recordings, or raise ubm.frames_per_component."
            )
        self.objective_.append(float(sums["totals"][1] / sums["totals"][0]))
        done = len(self.objective_)
        size = self._schedule[done] if self.iterations_left else self.components
        mixture = self.mixture_.estimate(sums["moments"], self.variance_floor)
        mixture = _resize(mixture, size, np.random.default_rng([self.seed, done]))
        if self.covariance == "full" and self.iterations_left == FULL_ITERATIONS:
            mixture = FullMixture.from_diagonal(DiagonalMixture(mixture.weights, mixture.means, mixture.variances))
        self.mixture_ = mixture

    def statistics(self, utterances: Iterable[np.ndarray]) -> Statistics:
        """Baum-Welch statistics of each (frames, dim) array."""
        utterances = list(utterances)
        for number, frames in enumerate(utterances):
            _check_frames(frames, number, self.mixture_.means.shape[1])
        return collect(self.mixture_, utterances, self.jobs, self.device)

    def transform(self, utterances: Iterable[np.ndarray]) -> Statistics:
        """`statistics`, under the name that a scikit-learn `Pipeline` calls."""
        return self.statistics(utterances)

    def state(self) -> dict[str, np.ndarray]:
        """The trained model as plain arrays."""
        mixture = self.mixture_
        return {
            "weights": mixture.weights,
            "means": mixture.means,
            "covariances": mixture.covariances,
            "objective": np.array(self.objective_),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> Self:
        """Take the parameters and the progress in `state`, and keep this model's settings."""
        weights, means, covariances = state["weights"], state["means"], state["covariances"]
        shapes = (means.shape, means.shape + means.shape[-1:])
        if means.ndim != 2 or weights.shape != means.shape[:1] or covariances.shape not in shapes:
            raise InputError("The stored UBM's arrays do not fit together. Train or copy the model again.")
        self.mixture_ = (FullMixture if covariances.ndim == 3 else DiagonalMixture)(weights, means, covariances)
        finite = all(np.isfinite(array).all() for array in (weights, means, covariances))
        if not (finite and weights.size and (weights > 0).all() and (self.mixture_.variances > 0).all()):
            raise InputError("The stored UBM has impossible values. Train or copy the model again.")
        self.objective_ = state["objective"].tolist()
        return self

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        """The model that `state` describes."""
        covariance = "full" if state["covariances"].ndim == 3 else "diagonal"
        return cls(state["weights"].size, covariance=covariance).restore(state)


def thin(frames: np.ndarray, stride: int) -> np.ndarray:
    """A copy of every `stride`-th frame, from a start that varies, so that onsets are not taken too often.

    A short utterance starts at a place drawn from its own values, which gives each frame one chance in `stride`
    whatever the order of the list. A long one drops its remainder, under a twentieth of it, at the front: unlike a
    draw from the values, that takes the same frames on a machine that rounds differently.
    """
    start = len(frames) if len(frames) >= LONG_STRIDES * stride else zlib.crc32(frames.tobytes())
    return frames[start % stride :: stride].copy()


def _check_frames(frames: np.ndarray, number: int, dim: int | None) -> None:
    if np.ndim(frames) != 2 or dim not in (None, frames.shape[1]):
        raise InputError(f"Utterance {number} has shape {np.shape(frames)}, but must be (frames, {dim or 'dim'}).")
    if not np.isfinite(frames).all():
        raise InputError(f"Utterance {number} has NaN or infinite features. Mend it or leave it out.")


def _resize(mixture: Mixture, size: int, rng: np.random.Generator) -> Mixture:
    """Drop starved components, then split the heaviest until there are `size`."""
    alive = mixture.weights >= STARVED / len(mixture.weights)
    mixture = type(mixture)(mixture.weights[alive], mixture.means[alive], mixture.covariances[alive])
    while (missing := size - len(mixture.weights)) > 0:
        heavy = np.argsort(-mixture.weights, kind="stable")[:missing]
        spread = np.sqrt(mixture.variances[heavy])
        shift = spread * rng.choice([-1, 1], spread.shape) / np.sqrt(max(spread.shape[1], 4))
        weights, means = mixture.weights.copy(), mixture.means.copy()
        weights[heavy] /= 2
        means[heavy] -= shift
        mixture = type(mixture)(
            np.concatenate([weights, weights[heavy]]),
            np.concatenate([means, means[heavy] + 2 * shift]),
            np.concatenate([mixture.covariances, mixture.covariances[heavy]]),
        )
    return type(mixture)(mixture.weights / mixture.weights.sum(), mixture.means, mixture.covariances)


@dataclass(frozen=True)
class _Batches:
    """Every `stride`-th frame of the utterances, in batches of bounded size."""

    utterances: Iterable[np.ndarray]
    stride: int

    def __iter__(self) -> Iterator[np.ndarray]:
        batch, size = [], 0
        for frames in self.utterances:
            batch.append(thin(frames, self.stride))
            size += len(batch[-1])
            if size >= BATCH_FRAMES:
                yield np.concatenate(batch)
                batch, size = [], 0
        if size:
            yield np.concatenate(batch)
