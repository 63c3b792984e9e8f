"""Turning what callers pass into checked arrays."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

# Sums of squares of such scores stay far from overflow.
MAX_SCORE = 1e30


def as_scores(scores: ArrayLike) -> np.ndarray:
    """Finite float64 scores of any shape."""
    scores = np.asarray(scores, dtype=np.float64)
    if scores.size and not -MAX_SCORE <= scores.min() <= scores.max() <= MAX_SCORE:
        wrong = np.flatnonzero(~(np.abs(scores) <= MAX_SCORE))
        raise InputError(
            f"{len(wrong):,} of {scores.size:,} scores are not finite or exceed {MAX_SCORE:g}; the first is "
            f"{scores.flat[wrong[0]]}, at index {wrong[0]}. Mend or remove those trials."
        )
    return scores


def as_flags(flags: ArrayLike, count: int, name: str) -> np.ndarray:
    """One Boolean for each of `count` trials."""
    flags = np.asarray(flags)
    if flags.shape != (count,):
        raise InputError(
            f"there are {count:,} scores, but {name} has the shape {flags.shape}. Give one for each trial."
        )
    if flags.dtype != bool and (flags.dtype.kind not in "iuf" or not ((flags == 0) | (flags == 1)).all()):
        raise InputError(f"{name} must be True and False, or 1 and 0, but the values start {flags[:3].tolist()}.")
    return flags.astype(bool, copy=False)


def as_labels(labels: ArrayLike, count: int) -> np.ndarray:
    """One Boolean for each of `count` trials, with both targets and non-targets among them."""
    labels = as_flags(labels, count, "labels")
    if labels.all() or not labels.any():
        lacking = "non-targets" if labels.any() else "targets"
        raise InputError(f"there are no {lacking} among the {count:,} trials. Both kinds of trial are needed.")
    return labels


def as_weights(weights: ArrayLike | None, labels: np.ndarray) -> np.ndarray:
    """One weight for each trial, all 1 by default."""
    if weights is None:
        return np.ones(len(labels))
    weights = np.asarray(weights, np.float64)
    if weights.shape != labels.shape or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"sample_weight must hold a finite number from 0 for each of the {len(labels):,} trials.")
    if not (weights[labels].any() and weights[~labels].any()):
        raise InputError("sample_weight is 0 for all targets or all non-targets. Both kinds of trial are needed.")
    return weights


def as_trials(scores: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Scores and labels, both (trials,)."""
    scores = as_scores(scores)
    if scores.ndim != 1:
        raise InputError(f"scores must have the shape (trials,), not {scores.shape}. Flatten them and their labels.")
    return scores, as_labels(labels, len(scores))


def check_p_known(p_known: float) -> None:
    if not 0 <= p_known <= 1:
        raise InputError(f"p_known is {p_known}, but a probability lies from 0 to 1. SRE12's core test uses 0.5.")
