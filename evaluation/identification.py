"""Open-set identification: from likelihood ratios to the probability of each enrolled speaker, and of a stranger."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .checks import as_scores


def open_set_probabilities(matrix: ArrayLike, p_stranger: float = 0.5) -> tuple[np.ndarray, np.ndarray]:
    """Who spoke each test, given calibrated LLRs (models, tests) with one model for every enrolled speaker.

    Before the test is heard, its speaker is a stranger with probability `p_stranger`, and the n enrolled speakers
    share the rest equally. By Bayes' rule, with r = n * p_stranger / (1 - p_stranger),

        P(speaker i) = exp(l_i) / (r + sum over j of exp(l_j))

    So a gallery ten times as large needs ten times the likelihood ratio for the same probability. Returns the
    (models, tests) probabilities of the speakers and the (tests,) probabilities of a stranger.
    """
    llrs = as_scores(matrix)
    if llrs.ndim != 2:
        raise InputError(f"identification needs scores of the shape (models, tests), not {llrs.shape}.")
    if not 0 <= p_stranger < 1:
        raise InputError(f"the prior of a stranger is {p_stranger}. Give one of at least 0 and below 1, such as 0.5.")
    rest = np.log(len(llrs) * p_stranger / (1 - p_stranger)) if p_stranger else -np.inf
    peak = np.maximum(llrs.max(axis=0), rest)
    speakers, stranger = np.exp(llrs - peak), np.exp(rest - peak)
    total = speakers.sum(axis=0) + stranger
    return speakers / total, stranger / total
