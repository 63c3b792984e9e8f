"""Sparse frame posteriors: the compiled passes that follow the product of frames and components."""

from typing import NamedTuple

import numpy as np

from ..compiled import compiled

BEAM = 11.0
"""Components more than this far below a frame's best log-likelihood hold under 2e-5 of it each, and are dropped."""

LANES = 32
"""Rows are padded to a multiple of this many floats, so that the compiled loops have no scalar tail."""


class Alignment(NamedTuple):
    """Frame `t` gives `weights[offsets[t]:offsets[t + 1]]` to the same slice of `components`."""

    offsets: np.ndarray
    components: np.ndarray
    weights: np.ndarray
    log_likelihoods: np.ndarray


def padded(width: int) -> int:
    """`width` rounded up to whole lanes."""
    return -(-width // LANES) * LANES


def prune(scores: np.ndarray) -> Alignment:
    """Normalise joint log-likelihoods, float32 (frames, components), within the beam."""
    offsets = np.empty(len(scores) + 1, np.int64)
    components = np.empty(scores.size + 8, np.int32)
    weights = np.empty(scores.size, np.float32)
    log_likelihoods = np.empty(len(scores), np.float64)
    inside = np.zeros(padded(scores.shape[1]), np.uint8)
    _prune(scores, scores.view(np.int32), inside, inside.view(np.uint64), offsets, components, weights, log_likelihoods)
    return Alignment(offsets, components[: offsets[-1]], weights[: offsets[-1]], log_likelihoods)


@compiled
def _prune(
    scores: np.ndarray,
    bits: np.ndarray,
    inside: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    components: np.ndarray,
    weights: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    busy = np.empty(len(words) + 1, np.int32)
    end = offsets[0] = 0
    for t in range(len(scores)):
        row, row_bits = scores[t], bits[t]
        # A maximum of integers vectorises and one of floats does not, so order the floats by their bits.
        top = np.int32(-0x80000000)
        for c in range(len(row)):
            top = max(top, np.int32(row_bits[c] ^ ((row_bits[c] >> 31) & 0x7FFFFFFF)))
        best = np.int32(top ^ ((top >> 31) & 0x7FFFFFFF)).view(np.float32)
        threshold = np.float32(best - np.float32(BEAM))
        for c in range(len(row)):
            inside[c] = row[c] >= threshold
        # Survivors are few and scattered: collect them eight flags at a time, with no branch to mispredict.
        found = 0
        for word in range(len(words)):
            busy[np.uint64(found)] = word
            found += words[word] != 0
        start = end
        for index in range(found):
            for bit in range(8):
                c = np.uint64(8 * busy[index] + bit)
                components[np.uint64(end)] = c
                end += np.int64(inside[c])
        kept, shares = components[start:end], weights[start:end]
        total = np.float32(0)
        for index in range(len(kept)):
            shares[index] = np.exp(row[np.uint64(kept[index])] - best)
            total += shares[index]
        for index in range(len(kept)):
            shares[index] /= total
        offsets[t + 1] = end
        log_likelihoods[t] = best + np.log(total)


@compiled
def scatter(
    rows: np.ndarray, offsets: np.ndarray, components: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add each of `rows`, weighted by its posteriors, to `sums` (components, width). Further columns are ignored."""
    for t in range(len(rows)):
        row = rows[t]
        for index in range(offsets[t], offsets[t + 1]):
            target, weight = sums[np.uint64(components[np.uint64(index)])], weights[np.uint64(index)]
            for column in range(len(target)):
                target[column] += weight * row[column]
