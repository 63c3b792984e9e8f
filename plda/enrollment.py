"""The rules that turn a model's enrolment vectors into what is scored.

Rajan et al. (2014), sections 4.2 and 4.3; Villalba et al. (2013), section 3.4.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .channels import channel_weights
from .preprocessing import lengths
from .validation import as_vectors, check_choice

Rule = Literal["multi-session", "ivector-average", "score-average", "max-score", "pooled-session", "stats-scaling"]
RULES: tuple[Rule, ...] = get_args(Rule)

# The number of vectors that each channel type counts as under stats-scaling (Villalba et al., 2013, eq. 3).
EFFECTIVE_COUNT = 2


@dataclass(frozen=True, eq=False)
class EnrollmentGroups:
    """Groups of vectors, each scored as a whole. A model is one group, or one per vector if scores are combined."""

    counts: np.ndarray  # (groups, channels)
    sums: np.ndarray  # (groups, channels, dim)
    sizes: np.ndarray  # (models,): the number of consecutive groups in each
    rule: Rule


def starts_of(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes


def stack_enrollments(enrollments: Sequence[ArrayLike] | np.ndarray, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """All (count, dim) enrolment vectors and the (models,) number in each model, from (n, dim) or (dim,) arrays."""
    if isinstance(enrollments, np.ndarray) and enrollments.ndim == 2:
        return as_vectors(enrollments, "enrolment vectors", dim), np.ones(len(enrollments), np.intp)
    groups = [
        as_vectors(np.atleast_2d(group), f"enrolment vectors of model {model}", dim)
        for model, group in enumerate(enrollments)
    ]
    sizes = np.array([len(group) for group in groups], np.intp)
    if not sizes.all():
        raise InputError(f"model {sizes.argmin()} has no enrolment vectors. Give it one, or leave it out.")
    return np.concatenate([np.empty((0, dim)), *groups]), sizes


def stack_channels(labels: Sequence[ArrayLike] | np.ndarray, sizes: np.ndarray, channels: int) -> np.ndarray:
    """(count, channels) weights from each model's (n,) labels or (n, channels) weights."""
    if len(labels) != len(sizes):
        raise InputError(f"enroll_channels has {len(labels)} entries for {len(sizes)} models. Give one for each.")
    pairs = zip(labels, sizes, strict=True)
    return np.concatenate([channel_weights(np.atleast_1d(own), size, channels) for own, size in pairs])


def enroll(
    vectors: np.ndarray, weights: np.ndarray, types: np.ndarray, sizes: np.ndarray, rule: Rule, *, renormalize: bool
) -> EnrollmentGroups:
    """Apply `rule` to (count, dim) preprocessed vectors with (count, channels) weights and (count,) channel types.

    `renormalize` gives each averaged vector the mean length of its members.
    """
    check_choice("the rule", rule, RULES)
    if rule == "pooled-session" and sizes.max() > 1:
        raise InputError(
            "the rule pooled-session pools Baum-Welch statistics, so it cannot combine vectors. "
            "Enrol one vector extracted from all of a model's speech, or choose another rule."
        )
    if rule == "ivector-average":
        weights = weights / np.repeat(sizes, sizes)[:, None]
    elif rule == "stats-scaling":
        cells = np.repeat(np.arange(len(sizes)), sizes) * (types.max() + 1) + types
        weights = weights * (EFFECTIVE_COUNT / np.bincount(cells)[cells, None])
    weighted = weights[:, :, None] * vectors[:, None, :]
    if rule in ("score-average", "max-score") or sizes.max() == 1:
        return EnrollmentGroups(weights, weighted, sizes, rule)
    starts = starts_of(sizes)
    sums = np.add.reduceat(weighted, starts)
    if renormalize and rule == "ivector-average":
        sums *= (np.add.reduceat(lengths(vectors), starts) / sizes / lengths(sums.sum(axis=1)))[:, None, None]
    return EnrollmentGroups(np.add.reduceat(weights, starts), sums, np.ones_like(sizes), rule)
