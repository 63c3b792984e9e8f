"""Learning the linear part of the preprocessing: rank reduction, LDA or reduction by PLDA, and whitening."""

import numpy as np

from ..errors import InputError
from .model import falling_eigh, towards_identity
from .moments import Moments
from .subspace import find_subspace, identity_share
from .training import train_plda

# Directions with less of the variance than this hold only the rounding errors of float32 or of printed numbers.
RANK_TOLERANCE = 1e-10


def learn_projection(
    moments: Moments,
    notes: list[str],
    *,
    whiten: float,
    lda_dim: int | None,
    reduce_dim: int | None,
    iterations: int,
) -> np.ndarray:
    """The (dim, new dim) projection for vectors with these moments.

    A `whiten` under 1 whitens a mix of that share of the covariance with a scaled identity.
    """
    count, dim, covariance = moments.count, len(moments.mean), moments.covariance
    whitener = _whitener(covariance)
    rank = whitener.shape[1]
    if rank == 0:
        raise InputError(f"all {count} training vectors are the same. Check how they were extracted.")
    projection = np.eye(dim)
    if rank < dim:
        notes.append(f"The {count} training vectors have rank {rank} in {dim} dimensions.")
    # Drop what constant or dependent columns leave empty. Where vectors are merely few, regularisation does better.
    if rank < dim < count:
        projection = np.linalg.qr(covariance @ whitener).Q
    if lda_dim is not None:
        projection = projection @ _lda(moments.project(projection), lda_dim, notes)
    if reduce_dim is not None:
        # Each vector becomes its own speaker factor's posterior mean.
        space = train_plda(moments.project(projection), reduce_dim, iterations, notes, "Reduction by PLDA").space
        projection = projection @ (space.projections[0] / (1 + space.psi))
    if not whiten:
        return projection
    kept = projection.shape[1]
    share = max(identity_share(count, kept), 1 - whiten)
    if not share and lda_dim is None and reduce_dim is None:
        return whitener
    if share > 1 - whiten:
        notes.append(
            f"Whitening in {kept} dimensions: {count} vectors are few, so their covariance is regularised "
            f"({100 * share:.1f} % scaled identity)."
        )
    return projection @ _whitener(towards_identity(projection.T @ covariance @ projection, share))


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """A (dim, rank) matrix M with M' `covariance` M = I."""
    # The rank is judged on correlations, so that a column in small units is not taken for an empty one.
    deviations = np.sqrt(np.maximum(np.diag(covariance), 0))
    scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    values, directions = falling_eigh(covariance * scales * scales[:, None])
    kept = values > RANK_TOLERANCE * values[0]
    return scales[:, None] * directions[:, kept] / np.sqrt(values[kept])


def _lda(moments: Moments, lda_dim: int, notes: list[str]) -> np.ndarray:
    space = find_subspace(moments, "LDA", notes)
    limit, count = space.projection.shape[1], len(space.counts)
    if lda_dim > limit:
        cause, remedy = (
            (f"{count} training speakers", " or add speakers") if limit == count - 1 else ("the vectors", "")
        )
        raise InputError(f"lda_dim is {lda_dim}, but {cause} allow at most {limit}. Lower it{remedy}.")
    return space.projection[:, :lda_dim]
