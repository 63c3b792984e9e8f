"""One round of PLDA's EM, for any number of channels. The model is Villalba et al.'s (2013); the updates are ours."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from .model import PLDA

BATCH_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class Statistics:
    """All that EM needs of the training vectors. Vectors count towards each channel by their weight in it."""

    counts: np.ndarray  # (speakers, channels)
    sums: np.ndarray  # (speakers, channels, dim)
    scatters: np.ndarray  # (channels, dim, dim): sums of outer products, with those of the imagined vectors
    pseudo_counts: np.ndarray  # (channels,): imagined vectors, which are a prior on the covariances and nothing else


class _Posteriors(NamedTuple):
    means: np.ndarray  # (speakers, rank)
    weighted_covariances: np.ndarray  # (channels, rank, rank): summed over speakers, weighted by their counts
    mean_covariance: np.ndarray  # (rank, rank)


def em_round(model: PLDA, statistics: Statistics, updated: np.ndarray, *, update_loading: bool = True) -> PLDA:
    """Re-estimate the channels whose indices are in `updated`, then the loading with a minimum-divergence step."""
    factors = _expect(model, statistics)
    counts, sums = statistics.counts[:, updated], statistics.sums[:, updated].transpose(1, 2, 0)
    totals, vector_sums, factor_sums = counts.sum(axis=0), sums.sum(axis=2), counts.T @ factors.means

    # Second moments about each channel's own means, which takes those means out of the equation for V.
    def centred(moments: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return moments - first[:, :, None] * second[:, None, :] / totals[:, None, None]

    outer = (factors.means.T * counts.T[:, None, :]) @ factors.means
    factor_moments = centred(factors.weighted_covariances[updated] + outer, factor_sums, factor_sums)
    cross_moments = centred(sums @ factors.means, vector_sums, factor_sums)
    vector_moments = centred(statistics.scatters[updated], vector_sums, vector_sums)

    loading = model.space.loading
    if update_loading:
        loading = _solve_loading(loading, model.covariances[updated], factor_moments, cross_moments, totals)
    means, covariances = model.means.copy(), model.covariances.copy()
    means[updated] = (vector_sums - factor_sums @ loading.T) / totals[:, None]
    residual = vector_moments + (loading @ factor_moments - 2 * cross_moments) @ loading.T
    covariances[updated] = (residual + residual.mT) / (2 * (totals + statistics.pseudo_counts[updated]))[:, None, None]

    if update_loading:  # Minimum divergence: make the training speakers' factors N(0, I) again.
        centre = factors.means.mean(axis=0)
        offsets = factors.means - centre
        means[updated] += loading @ centre
        loading = loading @ np.linalg.cholesky(factors.mean_covariance + offsets.T @ offsets / len(offsets))
    return PLDA(means, loading, covariances, model.priors)


def _expect(model: PLDA, statistics: Statistics) -> _Posteriors:
    counts, linear = statistics.counts, model.project(statistics.counts, statistics.sums)
    if model.channels == 1:  # Every speaker's posterior is diagonal in the model's rotation.
        variances = 1 / (1 + counts * model.space.psi)
        return _Posteriors(linear * variances, np.diag(counts[:, 0] @ variances)[None], np.diag(variances.mean(axis=0)))
    speakers, rank = linear.shape
    weights = np.column_stack([counts, np.full(speakers, 1 / speakers)])
    means, summed = np.empty_like(linear), np.zeros((model.channels + 1, rank, rank))
    step = max(1, BATCH_VALUES // rank**2)
    for batch in (slice(start, start + step) for start in range(0, speakers, step)):
        covariances = np.linalg.inv(np.eye(rank) + np.tensordot(counts[batch], model.space.precisions, 1))
        means[batch] = (covariances @ linear[batch, :, None])[..., 0]
        summed += np.tensordot(weights[batch].T, covariances, 1)
    return _Posteriors(means, summed[:-1], summed[-1])


def _solve_loading(
    start: np.ndarray, covariances: np.ndarray, moments: np.ndarray, cross: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """V with sum_k W_k V R_k = sum_k W_k C_k, where W is 1 / `covariances`, R is `moments` and C is `cross`."""
    inverse_moment = np.linalg.inv(moments.sum(axis=0))
    if len(covariances) == 1:
        return cross[0] @ inverse_moment
    # The system has dim x rank unknowns, too many to build. Conjugate gradients improve on the old V at every step,
    # and the solution for equal channels is a good preconditioner.
    precisions = np.linalg.inv(covariances)
    pooled = np.linalg.inv(np.average(precisions, axis=0, weights=totals))
    operator, shape = cast(type, LinearOperator), (start.size, start.size)
    system = operator(shape, lambda v: (precisions @ v.reshape(start.shape) @ moments).sum(axis=0), dtype=float)
    inverse = operator(shape, lambda v: pooled @ v.reshape(start.shape) @ inverse_moment, dtype=float)
    solution, _ = cg(system, (precisions @ cross).sum(axis=0).ravel(), start.ravel(), rtol=1e-8, maxiter=50, M=inverse)
    return solution.reshape(start.shape)
