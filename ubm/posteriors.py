"""Compiled passes over frames: every component's diagonal log-likelihood, and the few that matter for each frame."""

from typing import NamedTuple

import numpy as np

from ..compiled import compiled
from ..compiled.vectors import COLUMNS, ROWS, WORD, aligned_zeros, at_least, count_bits, multiply_tile, padded
from .diagonal import BEAM

BLOCK = 32
"""Frames scored at a time, so that the pass after the product still finds their scores in the cache."""


class Alignment(NamedTuple):
    """Frame `t` gives `weights[offsets[t]:offsets[t + 1]]` to the same slice of `components`."""

    offsets: np.ndarray
    components: np.ndarray
    weights: np.ndarray
    log_likelihoods: np.ndarray


@compiled
def expand(frames: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Rows `[1, x, x², padding]` of the centred frames, then rows of zeros up to a whole block."""
    count, dim = frames.shape
    rows = aligned_zeros(padded(count, BLOCK), padded(1 + 2 * dim, 32))
    for t in range(count):
        frame, first, second = frames[t], rows[t, 1:], rows[t, 1 + dim :]
        rows[t, 0] = 1
        for d in range(dim):
            first[d] = frame[d] - center[d]
        for d in range(dim):
            second[d] = (frame[d] - center[d]) ** 2
    return rows


@compiled
def select(rows: np.ndarray, count: int, parameters: np.ndarray, components: int, size: int) -> Alignment:
    """For each of `count` rows, its `size` best components, or with 0 those within the beam, in no order.

    The weights are still joint log-likelihoods, `rows @ parameters`. `parameters` is padded to whole words.
    """
    offsets, chosen, values = np.zeros(count + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)
    scores = aligned_zeros(BLOCK, parameters.shape[1])
    for first in range(0, count, BLOCK):
        block, end = rows[first : first + BLOCK], offsets[first]
        for column in range(0, components, COLUMNS):
            for row in range(0, BLOCK, ROWS):
                multiply_tile(scores, block, parameters, row, column, 0, len(parameters), 1, 0)
        if end + BLOCK * components > len(chosen):
            room = 2 * end + 20 * (count - first) + BLOCK * components
            chosen, values = _grown(chosen, end, room), _grown(values, end, room)
        _select_block(scores, components, size, offsets[first : first + BLOCK + 1], chosen, values)
    return Alignment(offsets, chosen[: offsets[-1]], values[: offsets[-1]], np.zeros(count))


@compiled
def _grown(array: np.ndarray, used: int, room: int) -> np.ndarray:
    larger = np.empty(room, array.dtype)
    for index in range(used):
        larger[index] = array[index]
    return larger


@compiled
def _select_block(
    scores: np.ndarray, components: int, size: int, offsets: np.ndarray, chosen: np.ndarray, values: np.ndarray
) -> None:
    bits, words = scores.view(np.int32), padded(components, WORD) // WORD
    real = np.full(words, -1)  # The bits that stand for components, and not for padding.
    if components % WORD:
        real[-1] = (1 << components % WORD) - 1
    depth = np.float32(BEAM)
    for t in range(len(offsets) - 1):
        # A maximum of integers vectorises and one of floats does not, so order the floats by their bits.
        top = np.int32(-0x80000000)
        for c in range(components):
            top = max(top, np.int32(bits[t, c] ^ ((bits[t, c] >> 31) & 0x7FFFFFFF)))
        best = np.int32(top ^ ((top >> 31) & 0x7FFFFFFF)).view(np.float32)
        threshold, enough = best - depth, size == 0
        # Bisect for a depth that holds `size` components or one more. The previous frame's is a good first guess.
        shallow, deep = np.float32(0), np.float32(0)
        for _ in range(40 if 0 < size < components else 0):
            found = 0
            for word in range(words):
                found += count_bits(at_least(scores, t, word * WORD, best - depth) & real[word])
            if found >= size:
                threshold, enough, deep = best - depth, True, depth
                if found <= size + 1:
                    break
            else:
                shallow = depth
            depth = (shallow + deep) * np.float32(0.5) if enough else depth * np.float32(1.5) + np.float32(1)
        end = offsets[t]
        for word in range(words):
            inside = at_least(scores, t, word * WORD, threshold) & real[word] if enough else real[word]
            while inside:
                c = np.uint64(word * WORD + count_bits(~inside & (inside - 1)))
                chosen[np.uint64(end)], values[np.uint64(end)] = c, scores[t, c]
                inside &= inside - 1
                end += 1
        while size and end > offsets[t] + size:
            end -= 1
            worst, lowest = end, values[end]
            for index in range(offsets[t], end):
                value = values[np.uint64(index)]
                worst, lowest = index if value < lowest else worst, min(value, lowest)
            chosen[worst], values[worst] = chosen[end], values[end]
        offsets[t + 1] = end


@compiled
def normalize(selection: Alignment) -> Alignment:
    """Turn joint log-likelihoods into posteriors within the beam, in place."""
    offsets, components, weights, log_likelihoods = selection
    start = end = 0
    for t in range(len(log_likelihoods)):
        scores, first = range(np.uint64(start), np.uint64(offsets[t + 1])), end
        best = np.float32(-3e38)
        for index in scores:
            best = max(best, weights[index])
        for index in scores:  # Without a branch, which would be mispredicted.
            score = weights[index]
            components[np.uint64(end)], weights[np.uint64(end)] = components[index], score
            end += score >= best - np.float32(BEAM)
        kept, total = range(np.uint64(first), np.uint64(end)), np.float32(0)
        for index in kept:
            weights[index] = np.exp(weights[index] - best)
            total += weights[index]
        for index in kept:
            weights[index] /= total
        start, offsets[t + 1], log_likelihoods[t] = offsets[t + 1], end, best + np.log(total)
    return Alignment(offsets, components[:end], weights[:end], log_likelihoods)


@compiled
def scatter(rows: np.ndarray, alignment: Alignment, bounds: np.ndarray, components: int, width: int) -> np.ndarray:
    """Posterior-weighted sums of the rows between consecutive `bounds`, (pieces, components, `width` or more)."""
    offsets, chosen, weights, _ = alignment
    pieces, width = len(bounds) - 1, padded(width, 32)
    sums = aligned_zeros(pieces * components, width).reshape(pieces, components, width)
    for piece in range(pieces):
        for t in range(bounds[piece], bounds[piece + 1]):
            for index in range(np.uint64(offsets[t]), np.uint64(offsets[t + 1])):
                c, weight = np.uint64(chosen[index]), weights[index]
                for column in range(width):
                    sums[piece, c, column] += weight * rows[t, column]
    return sums
