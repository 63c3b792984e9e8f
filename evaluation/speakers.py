"""Recovering speakers from links such as target trials."""

import numpy as np


def link_speakers(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Speaker codes (count,) for items 0 to count - 1, given that items first[i] and second[i] share a speaker.

    Speakers are numbered in the order of their lowest item.
    """
    from scipy.sparse import coo_array  # Late, as it is slow to load.
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]
