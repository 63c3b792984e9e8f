"""The one test for "the same recording", and the ways in which it is put to embedded recordings."""

import numpy as np

from ... import features
from .embedded import Embedded

ROUNDING = 1e-3
"""Two vectors this close, relative to their length, come from one recording."""

NEIGHBOURS = 10
ROWS_AT_A_TIME = 1024


def is_copy(first: Embedded, row: int, second: Embedded, other: int, *, partly: bool = True) -> bool:
    """Whether two rows hold one recording, or with `partly` two overlapping cuts of one.

    Where either has no signature, only an equal vector shows it.
    """
    ours, theirs = first.signature(row), second.signature(other)
    if len(ours) and len(theirs):
        return features.same_recording(ours, theirs, partly=partly)
    vector = first.vectors[row]
    return bool(np.linalg.norm(second.vectors[other] - vector) < ROUNDING * np.linalg.norm(vector))


def distinct(embedded: Embedded, rows: range | None = None) -> list[int]:
    """One of `rows`, by default of all, for each recording: the first, unless a later one is much longer.

    Cuts that overlap only a little both stay, as most of their speech is new.
    """
    rows = range(len(embedded)) if rows is None else rows
    lengths = [len(embedded.signature(row)) for row in rows]

    def repeats(one: int, other: int) -> bool:
        return is_copy(embedded, rows[one], embedded, rows[other], partly=False)

    return [rows[place] for place in features.keep_longest(lengths, repeats)]


def find_copies(first: Embedded, second: Embedded | None = None) -> np.ndarray:
    """(count, 2): rows of `first` and `second` that hold one recording; or without `second`, pairs within `first`.

    Each row of `first` is compared with the few that are most like it, so that large sets stay quick.
    """
    others = first if second is None else second
    if not len(first) or not len(others):
        return np.empty((0, 2), np.intp)
    ours, theirs = _traits(first), _traits(others)
    mean, count = theirs.mean(axis=0), min(NEIGHBOURS, len(others))
    theirs = (theirs - mean) / (np.linalg.norm(theirs - mean, axis=1, keepdims=True) + 1e-30)
    found = set()
    for start in range(0, len(first), ROWS_AT_A_TIME):
        nearest = np.argpartition((mean - ours[start : start + ROWS_AT_A_TIME]) @ theirs.T, count - 1)[:, :count]
        for row, candidates in enumerate(nearest.tolist(), start):
            pairs = [(row, other) for other in candidates if second is not None or other != row]
            copies = [pair for pair in pairs if is_copy(first, pair[0], others, pair[1])]
            found.update(copies if second is not None else [(min(pair), max(pair)) for pair in copies])
    return np.array(sorted(found), np.intp).reshape(-1, 2)


def _traits(embedded: Embedded) -> np.ndarray:
    """What ranks recordings by likeness. A model without vectors has only its measures."""
    if embedded.vectors.shape[1]:
        return embedded.vectors
    return np.hstack([np.sqrt(embedded.measures[f"{place}/shares"]) for place in embedded.measures.ubms])
