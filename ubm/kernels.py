"""The dense steps on frames that the UBM's formulas need, and how the CPU takes them."""

from typing import Protocol

import numpy as np

from ..compiled.vectors import COLUMNS, WORD, aligned_zeros, padded
from .devices import Array, Cpu, Device
from .full import SHORTLIST, FullMixture, Mixture
from .posteriors import Alignment, expand, normalize, scatter, select
from .shortlist import grouped_moments, rescore

CHUNK_FRAMES = 16384


class FrameKernels(Protocol):
    """Sums over (frames, dim), weighted by one mixture's posteriors. Frames x are taken relative to its centre.

    Both methods also return each frame's log-likelihood, and take about `chunk_frames` at a time.
    """

    chunk_frames: int

    def moments(self, frames: np.ndarray) -> tuple[Array, Array]:
        """Sums of `[1, x, x²]` for each component or, for a full mixture, of the outer product of `[1, x]`."""
        ...

    def sums(self, frames: np.ndarray, bounds: np.ndarray) -> tuple[Array, Array]:
        """Sums of `[1, x]` over the frames between consecutive `bounds`, (pieces, components, 1 + dim)."""
        ...


def frame_kernels(mixture: Mixture, device: Device) -> FrameKernels:
    """The kernels of `mixture` on `device`."""
    if isinstance(device, Cpu):
        return CpuFrameKernels(mixture)
    from .torch_kernels import TorchFrameKernels

    return TorchFrameKernels(mixture, device)  # pyright: ignore[reportArgumentType]


class CpuFrameKernels:
    """Keeps only each frame's few likely components, and works on those."""

    chunk_frames = CHUNK_FRAMES

    def __init__(self, mixture: Mixture) -> None:
        self.mixture, (self.components, self.dim) = mixture, mixture.means.shape
        # One more tile than needed, because rows that are a power of two apart compete for the cache.
        self.parameters = aligned_zeros(1 + 2 * self.dim, padded(self.components, WORD) + COLUMNS)
        self.parameters[:, : self.components] = mixture.parameters
        self.full = isinstance(mixture, FullMixture)
        if isinstance(mixture, FullMixture):
            maps, self.constants = mixture.gaussians
            self.maps = aligned_zeros(maps[:, :, 0].size, padded(self.dim, COLUMNS)).reshape(*maps.shape[:2], -1)
            self.maps[:, :, -self.dim :] = maps

    def shortlist(self, frames: np.ndarray, size: int) -> tuple[np.ndarray, Alignment]:
        """Expanded frames, and the joint log-likelihoods of each one's best components by the diagonals."""
        rows = expand(np.ascontiguousarray(frames, np.float32), self.mixture.center)
        selection = select(rows, len(frames), self.parameters, self.components, size)
        if self.full:
            rescore(rows, selection, self.maps, self.constants)
        return rows, selection

    def _align(self, frames: np.ndarray) -> tuple[np.ndarray, Alignment]:
        rows, selection = self.shortlist(frames, SHORTLIST if self.full else 0)
        return rows, normalize(selection)

    def moments(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, alignment = self._align(frames)
        if self.full:
            return grouped_moments(rows, alignment, self.components, 1 + self.dim), alignment.log_likelihoods
        sums = scatter(rows, alignment, np.array([0, len(frames)]), self.components, 1 + 2 * self.dim)
        return sums[0, :, : 1 + 2 * self.dim], alignment.log_likelihoods

    def sums(self, frames: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, alignment = self._align(frames)
        sums = scatter(rows, alignment, bounds, self.components, 1 + self.dim)
        return sums[:, :, : 1 + self.dim], alignment.log_likelihoods
