"""The steps of `kernels.FrameKernels` as dense PyTorch calls."""

# PyTorch is optional, and too large to install for a type check.
# pyright: reportMissingImports=false

from itertools import pairwise

import numpy as np
import torch

from .diagonal import BEAM
from .full import SHORTLIST, FullMixture, Mixture
from .torch_device import TorchDevice


class TorchFrameKernels:
    """Holds a posterior for every component, zero where the CPU's kernels keep none, so both give the same sums."""

    def __init__(self, mixture: Mixture, device: TorchDevice) -> None:
        (components, self.dim), self.device = mixture.means.shape, device
        self.center, self.parameters = device.put(mixture.center), device.put(mixture.parameters)
        self.quadratics, width = None, 1 + 2 * self.dim
        if isinstance(mixture, FullMixture):
            # A full Gaussian's log-likelihood is linear in the outer product of [1, x].
            maps, constants = mixture.gaussians
            quadratics = maps.astype(np.float64) @ maps.transpose(0, 2, 1) / -2
            quadratics[:, 0, 0] += constants
            self.quadratics, width = device.put(quadratics.reshape(components, -1).T), (1 + self.dim) ** 2
        self.chunk_frames = device.fitting(2 * (4 * components + 2 * width))  # A chunk may be twice the size asked.

    def _align(self, frames: np.ndarray) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The rows whose sums are the moments, which begin with `[1, x]`; the posteriors; the log-likelihoods."""
        centered = self.device.put(frames) - self.center
        rows = torch.cat([torch.ones_like(centered[:, :1]), centered, centered**2], dim=1)
        scores = rows @ self.parameters
        if self.quadratics is not None:
            chosen = scores.topk(min(SHORTLIST, scores.shape[1]), sorted=False).indices
            rows = (rows[:, : 1 + self.dim, None] * rows[:, None, : 1 + self.dim]).flatten(1)
            scores.fill_(-torch.inf).scatter_(1, chosen, (rows @ self.quadratics).gather(1, chosen))
        best = scores.amax(dim=1, keepdim=True)
        scores -= best
        posteriors = scores.masked_fill_(scores < -BEAM, -torch.inf).exp_()
        totals = posteriors.sum(dim=1, keepdim=True)
        return rows, posteriors.div_(totals), (best + totals.log())[:, 0]

    def moments(self, frames: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        rows, posteriors, log_likelihoods = self._align(frames)
        moments = posteriors.T @ rows
        return moments if self.quadratics is None else moments.unflatten(1, (1 + self.dim, -1)), log_likelihoods

    def sums(self, frames: np.ndarray, bounds: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        rows, posteriors, log_likelihoods = self._align(frames)
        pieces = [slice(start, end) for start, end in pairwise(bounds.tolist())]
        return torch.stack([posteriors[piece].T @ rows[piece, : 1 + self.dim] for piece in pieces]), log_likelihoods
