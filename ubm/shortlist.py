"""Work on each frame's few best components, with frames grouped by component so that it stays matrix products."""

from typing import NamedTuple

import numpy as np

from ..compiled import compiled


class Groups(NamedTuple):
    """Entries `order[starts[c]:starts[c + 1]]` of a flat list belong to component `c`, and to those `frames`."""

    order: np.ndarray
    starts: np.ndarray
    frames: np.ndarray

    @classmethod
    def of(cls, components: np.ndarray, frames: np.ndarray, count: int) -> "Groups":
        """Group the flat list of (frame, component) pairs; there are `count` components."""
        order = np.argsort(components.astype(np.uint16), kind="stable")  # A radix sort at this width.
        starts = np.concatenate([[0], np.cumsum(np.bincount(components, minlength=count))])
        return cls(order, starts, frames[order])

    @classmethod
    def of_shortlist(cls, shortlist: np.ndarray, count: int) -> "Groups":
        """Group a (frames, size) shortlist."""
        return cls.of(shortlist.ravel(), np.arange(len(shortlist)).repeat(shortlist.shape[1]), count)


@compiled
def best_components(scores: np.ndarray, size: int) -> np.ndarray:
    """The `size` best columns of each row of `scores`, best first."""
    shortlist = np.zeros((len(scores), size), np.int32)
    top = np.empty(size, np.float32)
    for t in range(len(scores)):
        row, chosen = scores[t], shortlist[t]
        # The previous frame's choice is a close lower bound, which spares most insertions.
        bound = np.float32(np.inf if t else -np.inf)
        for index in range(size if t else 0):
            bound = min(bound, row[shortlist[t - 1, index]])
        top[:] = -np.inf
        for c in range(len(row)):
            if row[c] >= bound:
                place = size - 1
                while place and top[place - 1] < row[c]:
                    top[place], chosen[place] = top[place - 1], chosen[place - 1]
                    place -= 1
                top[place], chosen[place] = row[c], c
                bound = max(bound, top[size - 1])
    return shortlist


@compiled
def _gather(rows: np.ndarray, frames: np.ndarray, width: int) -> np.ndarray:
    gathered = np.empty((len(frames), width), np.float32)
    for index in range(len(frames)):
        source, target = rows[frames[index]], gathered[index]
        for column in range(width):
            target[column] = source[column]
    return gathered


@compiled
def grouped_products(rows: np.ndarray, groups: Groups, matrices: np.ndarray, squared_norm: bool) -> np.ndarray:
    """`row @ matrices[component]` for every pair, as (pairs, columns), or its squared norm as (pairs, 1)."""
    result = np.empty((len(groups.order), 1 if squared_norm else matrices.shape[2]), np.float32)
    for c in range(len(matrices)):
        start, end = groups.starts[c], groups.starts[c + 1]
        if start == end:
            continue
        products = np.dot(_gather(rows, groups.frames[start:end], matrices.shape[1]), matrices[c])
        for index in range(end - start):
            product, target = products[index], result[groups.order[start + index]]
            if squared_norm:
                total = np.float32(0)
                for column in range(len(product)):
                    total += product[column] * product[column]
                target[0] = total
            else:
                for column in range(len(product)):
                    target[column] = product[column]
    return result


@compiled
def grouped_moments(rows: np.ndarray, groups: Groups, weights: np.ndarray, width: int) -> np.ndarray:
    """Weighted sums of outer products of the first `width` columns, as (components, width, width)."""
    moments = np.zeros((len(groups.starts) - 1, width, width), np.float32)
    for c in range(len(moments)):
        start, end = groups.starts[c], groups.starts[c + 1]
        if start == end:
            continue
        gathered = _gather(rows, groups.frames[start:end], width)
        for index in range(end - start):
            row, scale = gathered[index], np.sqrt(weights[groups.order[start + index]])
            for column in range(width):
                row[column] *= scale
        np.dot(gathered.T, gathered, moments[c])
    return moments
