"""The batched steps that the extractor's formulas need, and how the CPU takes them.

Loadings T are (components, frame dim, dim), sums f are (utterances, components, frame dim) and `scales` (utterances,
components) multiplies f. A symmetric matrix is packed as its upper triangle, in the order of `triu_indices`.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..ubm.devices import Array, Cpu, Device
from ..ubm.threads import thread_map
from . import packed
from .blas import add_transposed_product

BATCH_UTTERANCES = 512
"""Enough for the products to run near the machine's limit; their precisions take 370 MB at 600 dimensions."""

# The largest pieces of work for one thread. They do not depend on the number of threads, so neither do the results.
COMPONENTS, PACKED_COLUMNS, MATRICES = 64, 4096, 32
PIECES = 8
"""Smaller work is still cut into this many pieces."""


class Kernels(Protocol):
    """Arguments and results are float32 arrays on `device`, unless their type says NumPy."""

    @property
    def device(self) -> Device: ...

    def batch_size(self, loadings: Array) -> int:
        """The number of utterances to take at a time."""
        ...

    def load(self, counts: np.ndarray, sums: np.ndarray) -> tuple[Array, Array]:
        """Put a batch on the device, and wait for the work on the batch before it."""
        ...

    def total(self, array: Array) -> Array:
        """The sum along the first axis, in float64."""
        ...

    def project(self, sums: Array, loadings: Array, scales: Array | None = None) -> Array:
        """sum_c T_c' f_c for each utterance, (utterances, dim)."""
        ...

    def add_cross_products(self, sums: Array, vectors: Array, cross: Array, scales: Array | None = None) -> None:
        """Add sum_u f_uc w_u' to each `cross[c]`."""
        ...

    def weighted_gram(self, loadings: Array, weights: np.ndarray) -> np.ndarray:
        """sum_c weight_c T_c' T_c, (dim, dim) in float64."""
        ...

    def rotate(self, loadings: Array, matrix: np.ndarray) -> Array:
        """Every T_c times `matrix` (dim, dim). It may overwrite `loadings`."""
        ...

    def fill_grams(self, loadings: Array, grams: Array) -> None:
        """Set each row of `grams` to the packed T_c' T_c."""
        ...

    def mix(self, weights: Array, matrices: Array) -> Array:
        """`weights @ matrices`: weighted sums of packed matrices."""
        ...

    def add_mixed(self, weights: Array, matrices: Array, out: Array) -> None:
        """`out += weights.T @ matrices`."""
        ...

    def solve(self, matrices: Array, rows: Array) -> None:
        """Replace each vector b of `rows`, (matrices, dim) or (matrices, count, dim), by L^-1 b for its packed L."""
        ...

    def solve_with_moments(self, matrices: Array, vectors: Array) -> Array:
        """Replace each vector b by w = L^-1 b, and its packed L by L^-1 + w w'. Gives half of each log det L."""
        ...


def kernels_on(device: Device) -> Kernels:
    """The kernels that suit `device`."""
    if isinstance(device, Cpu):
        return CpuKernels(device)
    from .torch_kernels import TorchKernels

    return TorchKernels(device, BATCH_UTTERANCES)  # pyright: ignore[reportArgumentType]


class CpuKernels:
    """Each step is cut into pieces, which threads give to BLAS or to the compiled loops of `packed`."""

    def __init__(self, device: Cpu) -> None:
        self.device = device

    def _each[Result](self, function: Callable[[slice], Result], length: int, largest: int) -> list[Result]:
        """Call `function` on consecutive slices of `range(length)`, in parallel."""
        size = min(largest, max(largest // PIECES, -(-length // PIECES)))
        parts = [slice(start, start + size) for start in range(0, length, size)]
        return list(thread_map(function, parts, self.device.jobs if len(parts) > 1 else 1))

    def batch_size(self, loadings: np.ndarray) -> int:
        return BATCH_UTTERANCES

    def load(self, counts: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.device.put(counts), self.device.put(sums)

    def total(self, array: np.ndarray) -> np.ndarray:
        return array.sum(axis=0, dtype=np.float64)

    def project(self, sums: np.ndarray, loadings: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
        return np.sum(
            self._each(lambda part: _block(sums, part, scales) @ _flat(loadings[part]), len(loadings), COMPONENTS), 0
        )

    def add_cross_products(
        self, sums: np.ndarray, vectors: np.ndarray, cross: np.ndarray, scales: np.ndarray | None = None
    ) -> None:
        def add(part: slice) -> None:
            add_transposed_product(_block(sums, part, scales), vectors, _flat(cross[part]))

        self._each(add, len(cross), COMPONENTS)

    def weighted_gram(self, loadings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        roots = np.sqrt(weights).astype(np.float32)

        def of_block(part: slice) -> np.ndarray:
            rows = _flat(loadings[part] * roots[part, None, None])
            return rows.T @ rows

        return sum(self._each(of_block, len(loadings), COMPONENTS), np.zeros(loadings.shape[2:] * 2))

    def rotate(self, loadings: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        matrix = matrix.astype(np.float32)

        def of_block(part: slice) -> None:
            rows = _flat(loadings[part])
            rows[:] = rows @ matrix

        self._each(of_block, len(loadings), COMPONENTS)
        return loadings

    def fill_grams(self, loadings: np.ndarray, grams: np.ndarray) -> None:
        self._each(lambda part: packed.fill_grams(loadings[part], grams[part]), len(loadings), COMPONENTS)

    def mix(self, weights: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        out = np.empty((len(weights), matrices.shape[1]), np.float32)
        self._each(lambda part: np.matmul(weights, matrices[:, part], out=out[:, part]), out.shape[1], PACKED_COLUMNS)
        return out

    def add_mixed(self, weights: np.ndarray, matrices: np.ndarray, out: np.ndarray) -> None:
        self._each(
            lambda part: add_transposed_product(weights, matrices[:, part], out[:, part]), out.shape[1], PACKED_COLUMNS
        )

    def solve(self, matrices: np.ndarray, rows: np.ndarray) -> None:
        solve = packed.solve if rows.ndim == 2 else packed.solve_rows
        self._each(lambda part: solve(matrices[part], rows[part]), len(rows), MATRICES)

    def solve_with_moments(self, matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        roots = np.empty(len(vectors))
        self._each(
            lambda part: packed.solve_with_moments(matrices[part], vectors[part], roots[part]), len(roots), MATRICES
        )
        return roots


def _flat(loadings: np.ndarray) -> np.ndarray:
    return loadings.reshape(-1, loadings.shape[2])


def _block(sums: np.ndarray, part: slice, scales: np.ndarray | None) -> np.ndarray:
    block = sums[:, part] if scales is None else sums[:, part] * scales[:, part, None]
    return block.reshape(len(sums), -1)
