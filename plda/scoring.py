"""Scores of enrolled groups against test vectors.

Vectors that share a speaker have, up to terms that cancel, the log likelihood

    G(A, g) = g' (I + A)^-1 g / 2 - log|I + A| / 2,

where A sums their precisions V' W V and g their projections V' W (x - mean). A trial's log-likelihood ratio is
G(both) - G(enrolment) - G(test). This is eq. 11 of Rajan et al. (2014), which is misprinted there.
"""

from dataclasses import replace

import numpy as np

from .enrollment import EnrollmentGroups, starts_of
from .model import PLDA
from .preprocessing import unit_length
from .tiles import Index, Tile


def cosine_tile(enrolled: EnrollmentGroups, tests: np.ndarray) -> Tile:
    return _product_tile(unit_length(enrolled.sums[:, 0]), unit_length(tests), enrolled)


def plda_tile(model: PLDA, enrolled: EnrollmentGroups, tests: np.ndarray) -> Tile:
    """Plain PLDA, where A is a count times diag(psi): one product, whatever the mix of counts."""
    psi = model.space.psi
    counts, kinds = np.unique(enrolled.counts[:, 0], return_inverse=True)
    alone, joint, single = 1 / (1 + counts[:, None] * psi), 1 / (1 + (counts[:, None] + 1) * psi), 1 / (1 + psi)
    enroll_linear = model.project(enrolled.counts, enrolled.sums)
    test_linear = model.project(np.ones((len(tests), 1)), tests[:, None])
    enroll_terms = np.vecdot(enroll_linear**2, (joint - alone)[kinds]) / 2
    test_terms = (test_linear**2 @ (joint - single).T + np.log(joint / (alone * single)).sum(axis=1)) / 2
    # A test's own term depends on the enrolment count, so each count gets a column that its groups select.
    left = np.column_stack([enroll_linear * joint[kinds], kinds[:, None] == np.arange(len(counts)), enroll_terms])
    return _product_tile(left, np.column_stack([test_linear, test_terms, np.ones(len(tests))]), enrolled)


def kaldi_plda_tile(model: PLDA, enrolled: EnrollmentGroups, tests: np.ndarray) -> Tile:
    """Plain PLDA after the length normalisation inside ivector-plda-scoring.

    The mean of n vectors is scaled to the Mahalanobis length that the model expects of such a mean.
    """
    (transform, psi), mean = model.diagonalize(), model.means[0]

    def normalize(vectors: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
        white = (vectors - mean) @ transform.T / np.sqrt(psi + 1 / counts)
        return mean + (vectors - mean) / np.sqrt(np.mean(white**2, axis=1, keepdims=True) + 1e-300)

    sums = enrolled.counts * normalize(enrolled.sums[:, 0] / enrolled.counts, enrolled.counts)
    return plda_tile(model, replace(enrolled, sums=sums[:, None]), normalize(tests, 1))


def multichannel_tile(
    model: PLDA, enrolled: EnrollmentGroups, tests: np.ndarray, test_weights: np.ndarray | None
) -> Tile:
    """Multi-channel PLDA, with each test's channel summed out under its (tests, channels) prior weights.

    That takes one factorisation per channel and distinct row of enrolment counts, not one per trial.
    """
    precisions, identity = model.space.precisions, np.eye(model.loading.shape[1])
    patterns, kinds = np.unique(enrolled.counts, axis=0, return_inverse=True)
    kinds = kinds.ravel()
    enroll_linear = model.project(enrolled.counts, enrolled.sums)
    # The ratio for an unsure channel is the mean of the channels' ratios under P(channel | test).
    posteriors = model.channel_posteriors(tests, test_weights)

    def tile(rows: Index, columns: Index) -> np.ndarray:
        linear, row_kinds = enroll_linear[rows], kinds[rows]
        vectors, log_weights = tests[columns], posteriors[columns]
        groups = [
            (np.flatnonzero(row_kinds == kind), identity + np.tensordot(patterns[kind], precisions, 1))
            for kind in np.unique(row_kinds)
        ]
        scores = np.full((len(vectors), len(linear)), -np.inf)
        for channel in np.flatnonzero(np.isfinite(log_weights).any(axis=0)):
            used = np.flatnonzero(np.isfinite(log_weights[:, channel]))
            test_linear = (vectors[used] - model.means[channel]) @ model.space.projections[channel]
            block = np.empty((len(linear), len(used)))
            for members, precision in groups:
                own, joint = linear[members], precision + precisions[channel]
                covariance = np.linalg.inv(joint)
                weighted = own @ covariance
                own_terms = (np.vecdot(weighted, own) - np.linalg.slogdet(joint).logabsdet) / 2
                test_terms = np.vecdot(test_linear @ covariance, test_linear) / 2
                block[members] = weighted @ test_linear.T + own_terms[:, None] + test_terms
            block += log_weights[used, channel] - _evidence(identity + precisions[channel], test_linear)
            scores[used] = np.logaddexp(scores[used], block.T)
        for members, precision in groups:
            scores[:, members] -= _evidence(precision, linear[members])
        return scores.T

    return _combine_groups(tile, enrolled)


def _evidence(precision: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """G for (count, rank) linear terms that share I + A."""
    return (np.vecdot(np.linalg.solve(precision, linear.T).T, linear) - np.linalg.slogdet(precision).logabsdet) / 2


def _product_tile(left: np.ndarray, right: np.ndarray, enrolled: EnrollmentGroups) -> Tile:
    """Scores that are `left @ right.T`, with a row of `left` for each group."""
    if enrolled.rule == "score-average":  # The mean of products is the product with the mean.
        left = np.add.reduceat(left, starts_of(enrolled.sizes)) / enrolled.sizes[:, None]
        enrolled = replace(enrolled, sizes=np.ones_like(enrolled.sizes))
    return _combine_groups(lambda rows, columns: left[rows] @ right[columns].T, enrolled)


def _combine_groups(tile: Tile, enrolled: EnrollmentGroups) -> Tile:
    """From scores of groups to scores of models: the maximum or the mean over each model's groups."""
    if enrolled.sizes.max() == 1:
        return tile
    first_groups = starts_of(enrolled.sizes)

    def combined(models: Index, columns: Index) -> np.ndarray:
        sizes = enrolled.sizes[models]
        starts = starts_of(sizes)
        scores = tile(np.repeat(first_groups[models] - starts, sizes) + np.arange(sizes.sum()), columns)
        # Slices reduce along whole rows, many times faster than `reduceat` does down columns.
        reduce = np.max if enrolled.rule == "max-score" else np.mean
        return np.stack([reduce(rows, axis=0) for rows in np.split(scores, starts[1:])])

    return combined
