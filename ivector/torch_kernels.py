"""The steps of `kernels.Kernels` as dense batched PyTorch calls. Only `load` and `weighted_gram` wait for the GPU."""

# PyTorch is optional, and too large to install for a type check.
# pyright: reportMissingImports=false

import numpy as np
import torch
from torch import Tensor

from ..ubm.torch_device import TorchDevice

DENSE_COPIES = 5
"""Whole (dim, dim) matrices that the work on one packed matrix holds at once."""


class TorchKernels:
    """Products use the packed matrices as they are, and factorisations unpack as many as fit."""

    def __init__(self, device: TorchDevice, largest_batch: int) -> None:
        self.device, self.largest_batch = device, largest_batch

    def batch_size(self, loadings: Tensor) -> int:
        components, frame_dim, dim = loadings.shape
        return min(self.largest_batch, self.device.fitting(2 * components * frame_dim + dim * dim))

    def load(self, counts: np.ndarray, sums: np.ndarray) -> tuple[Tensor, Tensor]:
        batch = self.device.put(counts), self.device.put(sums)
        self.device.wait()  # The copy overlaps the work that is queued, and no further batch piles up behind it.
        return batch

    def total(self, array: Tensor) -> Tensor:
        return array.sum(dim=0, dtype=torch.float64)

    def project(self, sums: Tensor, loadings: Tensor, scales: Tensor | None = None) -> Tensor:
        return _scaled(sums, scales) @ loadings.flatten(0, 1)

    def add_cross_products(self, sums: Tensor, vectors: Tensor, cross: Tensor, scales: Tensor | None = None) -> None:
        cross.view(-1, cross.shape[2]).addmm_(_scaled(sums, scales).T, vectors)

    def weighted_gram(self, loadings: Tensor, weights: np.ndarray) -> np.ndarray:
        rows = loadings * self.device.put(np.sqrt(weights))[:, None, None]
        blocks = [block.flatten(0, 1) for block in rows.split(64)]
        return self.device.get(self.total(torch.stack([block.T @ block for block in blocks])))

    def rotate(self, loadings: Tensor, matrix: np.ndarray) -> Tensor:
        return loadings @ self.device.put(matrix)

    def fill_grams(self, loadings: Tensor, grams: Tensor) -> None:
        for part in self._parts(loadings):
            grams[part] = self._pack(loadings[part].mT @ loadings[part])

    def mix(self, weights: Tensor, matrices: Tensor) -> Tensor:
        return weights @ matrices

    def add_mixed(self, weights: Tensor, matrices: Tensor, out: Tensor) -> None:
        out.addmm_(weights.T, matrices)

    def solve(self, matrices: Tensor, rows: Tensor) -> None:
        rows = rows[:, None] if rows.ndim == 2 else rows
        for part in self._parts(rows):
            rows[part] = _substitute(self._factor(matrices[part], rows.shape[2]), rows[part])

    def solve_with_moments(self, matrices: Tensor, vectors: Tensor) -> Tensor:
        dim, log_roots = vectors.shape[1], self.device.zeros(len(vectors))
        identity = torch.eye(dim, dtype=torch.float32, device=self.device.where)
        for part in self._parts(vectors):
            factors = self._factor(matrices[part], dim)
            solved = _substitute(factors, vectors[part, None])
            roots = torch.cat([torch.linalg.solve_triangular(factors, identity, upper=False), solved], dim=1)
            vectors[part], matrices[part] = solved[:, 0], self._pack(roots.mT @ roots)
            log_roots[part] = factors.diagonal(dim1=1, dim2=2).log().sum(dim=1)
        return log_roots

    def _parts(self, batch: Tensor) -> list[slice]:
        size = self.device.fitting(DENSE_COPIES * batch.shape[-1] ** 2)
        return [slice(start, start + size) for start in range(0, len(batch), size)]

    def _pack(self, matrices: Tensor) -> Tensor:
        rows, columns = torch.triu_indices(*matrices.shape[1:], device=self.device.where)
        return matrices[:, rows, columns]

    def _factor(self, packed: Tensor, dim: int) -> Tensor:
        """Lower Cholesky factors. A failure gives NaN, as on the CPU: raising would mean waiting for the result."""
        rows, columns = torch.triu_indices(dim, dim, device=self.device.where)
        matrices = self.device.zeros(len(packed), dim, dim)
        matrices[:, rows, columns] = matrices[:, columns, rows] = packed
        factors, failures = torch.linalg.cholesky_ex(matrices)
        return factors.masked_fill_(failures[:, None, None] != 0, torch.nan)


def _scaled(sums: Tensor, scales: Tensor | None) -> Tensor:
    return (sums if scales is None else sums * scales[:, :, None]).flatten(1)


def _substitute(factors: Tensor, rows: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factors, rows.mT, upper=False)
    return torch.linalg.solve_triangular(factors.mT, half, upper=True).mT
