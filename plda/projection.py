"""Learning the linear part of the preprocessing: rank reduction, LDA or reduction by PLDA, and whitening."""

import numpy as np

from ..errors import InputError
from .model import falling_eigh, towards_identity
from .subspace import VECTORS_PER_DIM, find_subspace
from .training import train_plda

# Directions with less of the variance than this hold only the rounding errors of float32 or of printed numbers.
RANK_TOLERANCE = 1e-10


def learn_projection(
    vectors: np.ndarray,
    speakers: np.ndarray,
    notes: list[str],
    *,
    whiten: bool,
    lda_dim: int | None,
    reduce_dim: int | None,
    iterations: int,
) -> np.ndarray:
    """The (dim, new dim) projection for (count, dim) vectors with (count,) speaker codes."""
    count, dim = vectors.shape
    centred = vectors - vectors[0]  # Makes a constant column exactly zero, which subtracting its mean may not.
    centred -= centred.mean(axis=0)
    covariance = centred.T @ centred / count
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
        projection = projection @ _lda(centred @ projection, speakers, lda_dim, notes)
    if reduce_dim is not None:
        # Each vector becomes its own speaker factor's posterior mean.
        space = train_plda(centred @ projection, speakers, reduce_dim, iterations, notes, "Reduction by PLDA").space
        projection = projection @ (space.projections[0] / (1 + space.psi))
    if not whiten:
        return projection
    kept = projection.shape[1]
    missing = max(VECTORS_PER_DIM * kept - (count - 1), 0)
    if not missing and lda_dim is None and reduce_dim is None:
        return whitener
    share = missing / (count + missing)
    if missing:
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


def _lda(vectors: np.ndarray, speakers: np.ndarray, lda_dim: int, notes: list[str]) -> np.ndarray:
    space = find_subspace(vectors, speakers, "LDA", notes)
    limit, count = space.projection.shape[1], len(space.counts)
    if lda_dim > limit:
        cause, remedy = (
            (f"{count} training speakers", " or add speakers") if limit == count - 1 else ("the vectors", "")
        )
        raise InputError(f"lda_dim is {lda_dim}, but {cause} allow at most {limit}. Lower it{remedy}.")
    return space.projection[:, :lda_dim]
