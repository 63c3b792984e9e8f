"""Simulated vectors, and PLDA written the slow and obvious way, for the back end's tests."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from ivkit.plda import PLDA, Preprocessing, TrainedBackend


def random_model(rng, dim, rank, channels=1):
    roots = rng.normal(size=(channels, dim, 2 * dim)) / np.sqrt(2 * dim)
    covariances = roots @ roots.mT * (1 + np.arange(channels))[:, None, None]
    loading = rng.normal(size=(dim, rank)) / np.sqrt(rank)
    return PLDA(rng.normal(size=(channels, dim)), loading, covariances, np.full(channels, 1 / channels))


def draw(rng, model, counts):
    """Vectors, speakers and channels; speaker i has counts[i] vectors."""
    speakers = np.repeat(np.arange(len(counts)), counts)
    channels = rng.integers(model.channels, size=len(speakers))
    vectors = (rng.normal(size=(len(counts), model.loading.shape[1])) @ model.loading.T)[speakers]
    for channel, root in enumerate(np.linalg.cholesky(model.covariances)):
        own = channels == channel
        vectors[own] += model.means[channel] + rng.normal(size=(own.sum(), len(root))) @ root.T
    return vectors, speakers, channels


def as_backend(model, dim=None, **options):
    """A back end with no preprocessing; with `model` None it scores by cosine."""
    dim = dim or model.means.shape[1]
    return TrainedBackend(preprocessing=Preprocessing(np.zeros(dim), np.eye(dim), False), plda=model, **options)


def log_likelihood(model, vectors, channels=None):
    """The density of one speaker's vectors, as a single Gaussian."""
    channels = np.zeros(len(vectors), int) if channels is None else np.asarray(channels)
    covariance = np.kron(np.ones((len(vectors),) * 2), model.between) + block_diag(*model.covariances[channels])
    return multivariate_normal(model.means[channels].ravel(), covariance).logpdf(np.ravel(vectors))


def joint_llr(model, enroll, test, channels=None, test_weights=(1.0,)):
    channels = [0] * len(enroll) if channels is None else channels
    both = [log_likelihood(model, [*enroll, test], [*channels, k]) for k in range(len(test_weights))]
    alone = [log_likelihood(model, [test], [k]) for k in range(len(test_weights))]
    return logsumexp(both, b=test_weights) - logsumexp(alone, b=test_weights) - log_likelihood(model, enroll, channels)


def weighted_llr(model, enroll, weights, test, channel):
    """The ratio where enrolment vector j counts weights[j, k] times in channel k."""

    def evidence(vectors, weights):
        precision, linear = np.eye(model.loading.shape[1]), 0
        for vector, row in zip(vectors, weights, strict=True):
            for weight, mean, covariance in zip(row, model.means, model.covariances, strict=True):
                projection = weight * model.loading.T @ np.linalg.inv(covariance)
                precision, linear = precision + projection @ model.loading, linear + projection @ (vector - mean)
        return (linear @ np.linalg.solve(precision, linear) - np.linalg.slogdet(precision)[1]) / 2

    own = np.eye(model.channels)[channel]
    return evidence([*enroll, test], [*weights, own]) - evidence(enroll, weights) - evidence([test], [own])


def equal_error_rate(scores, targets):
    labels = targets.ravel()[np.argsort(scores.ravel())]
    return np.maximum(np.cumsum(labels) / labels.sum(), 1 - np.cumsum(~labels) / (~labels).sum()).min()
