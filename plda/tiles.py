"""Scoring a matrix or a list of trials tile by tile, in bounded memory."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from .enrollment import starts_of

Index = slice | np.ndarray
# Gives the float64 scores of these models against these tests.
Tile = Callable[[Index, Index], np.ndarray]

TILE_SCORES = 1 << 23
DENSE_HEIGHT = 1024
# A short tile wastes about as much arithmetic on pairs that no trial asks for as gathering their rows would cost.
SPARSE_HEIGHT = 64


def fill_matrix(tile: Tile, sizes: np.ndarray, tests: int) -> np.ndarray:
    """The (models, tests) scores. `sizes` (models,) is the number of rows that each model takes in a tile."""
    scores = np.empty((len(sizes), tests))
    width = TILE_SCORES // DENSE_HEIGHT
    for models in model_blocks(sizes):
        for columns in (slice(start, start + width) for start in range(0, tests, width)):
            scores[models, columns] = tile(models, columns)
    return scores


def model_blocks(sizes: np.ndarray) -> Iterator[slice]:
    return _runs(starts_of(sizes) // DENSE_HEIGHT)


def fill_pairs(
    tile: Tile, sizes: np.ndarray, tests: int, model_index: np.ndarray, test_index: np.ndarray
) -> np.ndarray:
    """The (trials,) scores of a list. Each tile holds only the models and tests that its trials use."""
    height = DENSE_HEIGHT if len(sizes) * tests <= SPARSE_HEIGHT * len(model_index) else SPARSE_HEIGHT
    width = TILE_SCORES // height
    keys = (starts_of(sizes) // height * (tests // width + 1))[model_index] + test_index // width
    keys = keys.astype(np.min_scalar_type(keys.max()))  # NumPy sorts narrow integers by radix.
    order = np.argsort(keys, kind="stable")
    scores = np.empty(len(order))
    for run in _runs(keys[order]):
        trials = order[run]
        (models, rows), (used_tests, columns) = _compact(model_index[trials]), _compact(test_index[trials])
        scores[trials] = tile(models, used_tests)[rows, columns]
    return scores


def _runs(keys: np.ndarray) -> Iterator[slice]:
    edges = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    return (slice(start, stop) for start, stop in pairwise(edges))


def _compact(index: np.ndarray) -> tuple[Index, np.ndarray]:
    """The items to score, and the place of each entry of `index` among them."""
    low, high = int(index.min()), int(index.max()) + 1
    if high - low <= len(index):
        return slice(low, high), index - low
    used, places = np.unique(index, return_inverse=True)
    return used, places
