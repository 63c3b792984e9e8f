"""Recovering speakers from links such as target trials."""

import numpy as np


def link_speakers(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Speaker codes (count,) for items 0 to count - 1, given that items first[i] and second[i] share a speaker.

    Speakers are numbered in the order of their lowest item.
    """
    # Importing scipy.sparse.csgraph for its connected components would make a small `ivkit eval` a quarter slower.
    root = np.arange(count)
    while len(first):
        np.minimum.at(root, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(root, higher := root[root]):
            root = higher
        first, second = root[first], root[second]
        apart = first != second
        first, second = first[apart], second[apart]
    return np.unique(root, return_inverse=True)[1].astype(np.int32)
