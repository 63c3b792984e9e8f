"""The directions in which training speakers differ: LDA's answer, and the space in which PLDA is trained."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from .moments import Moments
from .validation import is_positive_definite

# A covariance estimated from fewer vectors per dimension than this is made up to that number with a scaled identity.
VECTORS_PER_DIM = 2
# The identity's share in a within-speaker covariance that is singular although vectors are plenty.
SINGULAR_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class SpeakerSubspace:
    """Coordinates `(vectors - mean) @ projection` have within-speaker covariance I, and hold all the speaker means.

    There are min(speakers - 1, dim) of them, in falling order of between-speaker variance.
    """

    mean: np.ndarray  # (dim,)
    within: np.ndarray  # (dim, dim)
    projection: np.ndarray  # (dim, coordinates)
    counts: np.ndarray  # (speakers,)
    speaker_means: np.ndarray  # (speakers, coordinates)
    pseudo_count: float  # the number of imagined vectors that regularise `within`


def identity_share(count: int, dim: int) -> float:
    """The share of a scaled identity that makes up for what `count` vectors lack to estimate a covariance."""
    missing = max(VECTORS_PER_DIM * dim - (count - 1), 0)
    return missing / (count + missing)


def find_subspace(moments: Moments, stage: str, notes: list[str]) -> SpeakerSubspace:
    """`stage` names the caller in notes and errors."""
    count, dim, counts, means = moments.count, len(moments.mean), moments.counts, moments.offsets
    if len(counts) < 2:
        raise InputError(f"{stage} needs at least 2 training speakers, and has {len(counts)}. Add speakers.")
    freedom = count - len(counts)
    if freedom == 0:
        raise InputError(
            f"each of the {count} training speakers has one recording, so {stage} cannot learn how a speaker varies. "
            "Check the speaker labels, add recordings, or score by cosine without LDA."
        )
    weighted = means * np.sqrt(counts)[:, None]
    between = weighted.T @ weighted
    scatter = moments.scatter - between

    pseudo_count, cause = VECTORS_PER_DIM * dim - freedom, f"{count} vectors of {len(counts)} speakers are few"
    # The diagonal's part is for directions in which the vectors do not vary at all, where rounding would decide.
    least = 1e-9 * moments.scatter + 1e-12 * np.diag(np.diag(moments.scatter))
    if pseudo_count < SINGULAR_SHARE * count and not is_positive_definite(scatter - least):
        pseudo_count, cause = SINGULAR_SHARE * count, "no speaker varies in some directions"
    pseudo_count = max(pseudo_count, 0)
    if pseudo_count:
        variance = max(np.trace(scatter), 1e-6 * np.trace(between)) / (freedom * dim) or 1.0
        scatter += pseudo_count * variance * np.eye(dim)
        notes.append(
            f"{stage} in {dim} dimensions: {cause}, so the within-speaker covariance is regularised "
            f"({100 * pseudo_count / (count + pseudo_count):.1f} % scaled identity)."
        )
    within = scatter / (count + pseudo_count)
    whitener = np.linalg.inv(np.linalg.cholesky(within)).T
    root = np.linalg.qr(weighted, mode="r")  # The same directions, from no more rows than dimensions.
    directions = np.linalg.svd(root @ whitener, full_matrices=False).Vh[: len(counts) - 1]
    projection = whitener @ directions.T
    return SpeakerSubspace(moments.mean, within, projection, counts, means @ projection, pseudo_count)
