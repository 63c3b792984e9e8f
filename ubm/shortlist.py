"""Work on each frame's few chosen components, with frames grouped by component so that it stays matrix products."""

import numpy as np

from ..compiled import compiled
from ..compiled.vectors import COLUMNS, ROWS, aligned_zeros, multiply_tile, padded
from .posteriors import BLOCK, Alignment

GROUPED_FRAMES = 1024
"""Frames whose full Gaussians are evaluated together: they stay in the cache while every component visits them."""


@compiled
def _group(alignment: Alignment, first: int, last: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort the entries of frames `first:last`: component `c` has `entries[starts[c]:starts[c + 1]]`, of `frames`."""
    offsets, components = alignment.offsets, alignment.components
    starts = np.zeros(count + 2, np.int64)
    for entry in range(offsets[first], offsets[last]):
        starts[components[entry] + 2] += 1
    for c in range(count):
        starts[c + 2] += starts[c + 1]
    entries, frames = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint32)
    for t in range(first, last):
        for entry in range(np.uint64(offsets[t]), np.uint64(offsets[t + 1])):
            c = np.uint64(components[entry] + 1)
            entries[np.uint64(starts[c])], frames[np.uint64(starts[c])] = entry, t
            starts[c] += 1
    return starts, entries, frames


@compiled
def rescore(rows: np.ndarray, selection: Alignment, maps: np.ndarray, constants: np.ndarray) -> None:
    """Set each entry's weight to `constants[c] - |row @ maps[c]|² / 2`, its full Gaussian's joint log-likelihood.

    `maps` is (components, 1 + dim, width), with zero columns in front up to whole tiles. Each is triangular.
    """
    components, depth, width = maps.shape
    count, scores = len(selection.log_likelihoods), selection.weights
    copied = padded(depth, 32)
    gathered, whitened = aligned_zeros(BLOCK, copied), aligned_zeros(BLOCK, width)
    for first in range(0, count, GROUPED_FRAMES):
        starts, entries, frames = _group(selection, first, min(first + GROUPED_FRAMES, count), components)
        for c in range(components):
            matrix = maps[c]
            for start in range(starts[c], starts[c + 1], BLOCK):
                size = min(BLOCK, starts[c + 1] - start)
                for row in range(size):
                    t = frames[start + row]
                    for column in range(copied):
                        gathered[row, column] = rows[t, column]
                for column in range(0, width, COLUMNS):
                    stop = depth - width + column + COLUMNS  # Below it, these columns are zero.
                    for row in range(0, size, ROWS):
                        multiply_tile(whitened, gathered, matrix, row, column, 0, stop, 1, 0)
                for row in range(size):
                    distance = np.float32(0)
                    for column in range(width):
                        distance += whitened[row, column] * whitened[row, column]
                    scores[entries[start + row]] = constants[c] - np.float32(0.5) * distance


@compiled
def _gather(rows: np.ndarray, frames: np.ndarray, width: int) -> np.ndarray:
    gathered = np.empty((len(frames), width), np.float32)
    for index in range(len(frames)):
        source, target = rows[frames[index]], gathered[index]
        for column in range(width):
            target[column] = source[column]
    return gathered


@compiled
def grouped_products(rows: np.ndarray, selection: Alignment, matrices: np.ndarray) -> np.ndarray:
    """`row @ matrices[component]` for every entry, as (entries, columns)."""
    starts, entries, frames = _group(selection, 0, len(selection.log_likelihoods), len(matrices))
    result = np.empty((len(entries), matrices.shape[2]), np.float32)
    for c in range(len(matrices)):
        start, end = starts[c], starts[c + 1]
        if start == end:
            continue
        products = np.dot(_gather(rows, frames[start:end], matrices.shape[1]), matrices[c])
        for index in range(end - start):
            product, target = products[index], result[entries[start + index]]
            for column in range(len(product)):
                target[column] = product[column]
    return result


@compiled
def grouped_moments(rows: np.ndarray, alignment: Alignment, components: int, width: int) -> np.ndarray:
    """Weighted sums of outer products of the first `width` columns, as (components, width, width)."""
    starts, entries, frames = _group(alignment, 0, len(alignment.log_likelihoods), components)
    moments = np.zeros((components, width, width), np.float32)
    for c in range(components):
        start, end = starts[c], starts[c + 1]
        if start == end:
            continue
        gathered = _gather(rows, frames[start:end], width)
        for index in range(end - start):
            row, scale = gathered[index], np.sqrt(alignment.weights[entries[start + index]])
            for column in range(width):
                row[column] *= scale
        np.dot(gathered.T, gathered, moments[c])
    return moments
