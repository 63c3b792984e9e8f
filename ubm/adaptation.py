"""GMM-UBM scoring: speaker models by MAP adaptation of the means, scored frame by frame."""

from collections.abc import Sequence

import numpy as np

from .full import Mixture
from .kernels import CpuFrameKernels
from .shortlist import grouped_products
from .statistics import Statistics, chunks
from .threads import thread_map

TOP_COMPONENTS = 5
PRODUCTS_PER_CHUNK = 1 << 22


class AdaptedModels:
    """One mixture per row of `statistics`, with means moved by `sums / (counts + relevance)` from the UBM's."""

    def __init__(self, mixture: Mixture, statistics: Statistics, *, relevance: float = 16.0) -> None:
        self.kernels = CpuFrameKernels(mixture)
        components, dim = mixture.means.shape
        shifts = statistics.sums / (statistics.counts[:, :, None] + relevance)
        # With z the whitened deviation of a frame and s the whitened shift of the mean, a component's
        # log-likelihood changes by z's - s's / 2, which is linear in [1, x].
        axes = np.broadcast_to(np.eye(dim, dtype=np.float32)[:, None], (dim, components, dim))
        whitening = mixture.whiten(axes, mixture.whitening)
        slopes = whitening.transpose(1, 0, 2) @ shifts.transpose(1, 2, 0)
        constants = (mixture.center - mixture.means)[:, None] @ slopes - (shifts**2).sum(axis=2).T[:, None] / 2
        self.maps = np.ascontiguousarray(np.concatenate([constants, slopes], axis=1), np.float32)

    def score(self, tests: Sequence[np.ndarray], *, jobs: int | None = None) -> np.ndarray:
        """Mean log-likelihood ratio per frame against the UBM, (models, tests), over the UBM's best five components."""
        models = self.maps.shape[2]

        def of_chunk(chunk: list[tuple[int, np.ndarray]]) -> tuple[list[int], np.ndarray]:
            rows, selection = self.kernels.shortlist(np.concatenate([frames for _, frames in chunk]), TOP_COMPONENTS)
            scores = selection.weights.reshape(len(selection.log_likelihoods), -1)
            scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
            joint = grouped_products(rows, selection, self.maps).reshape(*scores.shape, models)
            joint += scores[:, :, None]
            best = joint.max(axis=1, keepdims=True)
            joint -= best
            ratios = np.log(np.exp(joint, out=joint).sum(axis=1)) + best[:, 0]
            starts = np.cumsum([0, *(len(frames) for _, frames in chunk[:-1])])
            return [number for number, _ in chunk], np.add.reduceat(ratios, starts, dtype=np.float64)

        totals = np.zeros((len(tests), models))
        frames = max(256, PRODUCTS_PER_CHUNK // (TOP_COMPONENTS * models))
        for numbers, ratios in thread_map(of_chunk, chunks(tests, frames), jobs):
            np.add.at(totals, numbers, ratios)
        return totals.T / [len(test) for test in tests]
