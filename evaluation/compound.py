"""The compound likelihood ratio, for tests in which a non-target may be another enrolled speaker."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .checks import as_scores, check_p_known


def compound_llr(matrix: ArrayLike, p_known: float = 0.5) -> np.ndarray:
    """Turn calibrated LLRs (models, tests), with one model for every enrolled speaker, into compound LLRs.

        l'_i = l_i - log(1 - p_known + p_known * mean over j != i of exp(l_j))

    `p_known` is the probability that a non-target is enrolled, as in SRE12's cost. A single model has no rivals,
    so its scores stay as they are.
    """
    llrs = as_scores(matrix)
    check_p_known(p_known)
    if llrs.ndim != 2:
        raise InputError(f"the compound LLR needs scores of the shape (models, tests), not {llrs.shape}.")
    if len(llrs) < 2 or p_known == 0:
        return llrs.copy()

    # Taking a term off the total is accurate while the largest term stays in, so only the best model needs its own sum.
    best = llrs.argmax(axis=0), np.arange(llrs.shape[1])
    rivals = llrs.copy()
    rivals[best] = -np.inf
    second = rivals.max(axis=0)
    others_of_best = second + np.log(np.exp(rivals - second).sum(axis=0))
    terms = np.exp(rivals - llrs[best])
    others = llrs[best] + np.log1p(np.maximum(terms.sum(axis=0) - terms, 0))
    others[best] = others_of_best

    others += np.log(p_known / (len(llrs) - 1))
    return llrs - (others if p_known == 1 else np.logaddexp(others, np.log1p(-p_known)))
