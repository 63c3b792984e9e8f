"""Naive float64 versions of the UBM's formulas."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def covariance_matrices(mixture):
    return [matrix if matrix.ndim == 2 else np.diag(matrix) for matrix in mixture.covariances]


def naive_joint(mixture, frames, means=None):
    means = mixture.means if means is None else means
    densities = [
        multivariate_normal(m, c).logpdf(frames) for m, c in zip(means, covariance_matrices(mixture), strict=True)
    ]
    return np.log(mixture.weights) + np.stack(densities, axis=1)


def naive_statistics(mixture, frames, shortlist=None):
    joint = naive_joint(mixture, frames)
    if shortlist:
        np.put_along_axis(joint, np.argsort(naive_joint(mixture.diagonal, frames))[:, :-shortlist], -np.inf, 1)
    posteriors = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    deviations = posteriors.T @ frames - posteriors.sum(axis=0)[:, None] * mixture.means
    factors = np.linalg.cholesky(covariance_matrices(mixture))
    return (
        posteriors.sum(axis=0),
        np.linalg.solve(factors, deviations[..., None])[..., 0],
        logsumexp(joint, axis=1).sum(),
    )
