"""What happens to a vector before it is scored: one affine map, then unit length."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """`(vectors - mean) @ projection`, scaled to length 1 if `length_norm`.

    `mean` is (input dim,). `projection` is (input dim, dim): LDA or reduction by PLDA, and whitening, multiplied out.
    """

    mean: np.ndarray
    projection: np.ndarray
    length_norm: bool

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        projected = (vectors - self.mean) @ self.projection
        return unit_length(projected) if self.length_norm else projected


def lengths(vectors: np.ndarray) -> np.ndarray:
    """The (count,) lengths of (count, dim) vectors, kept above zero so that they can divide."""
    return np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-150)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / lengths(vectors)[:, None]
