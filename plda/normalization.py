"""S-norm and adaptive S-norm: scores in standard deviations above those against a cohort."""

import numpy as np

from .enrollment import starts_of
from .tiles import DENSE_HEIGHT, Index, Tile, model_blocks

MAX_SAMPLED_COHORT = 2000
# How far the nearest cohort speaker stands above the next, in deviations of the speakers' mean scores. Few strangers
# pass the first figure, and most of the cohort's own speakers pass the second.
STRANGER_GAP, MEMBER_GAP = 0.75, 1.5


def sample_cohort(vectors: np.ndarray) -> np.ndarray:
    """Evenly spaced rows of vectors or of their labels, as many as `MAX_SAMPLED_COHORT`."""
    return vectors[np.linspace(0, len(vectors) - 1, min(len(vectors), MAX_SAMPLED_COHORT)).round().astype(int)]


def normalized_tile(
    tile: Tile,
    models_to_cohort: Tile,
    cohort_to_tests: Tile,
    sizes: np.ndarray,
    tests: int,
    top: int,
    speakers: np.ndarray | None,
) -> Tile:
    """The mean of the score standardised by the model's and by the test's `cohort_moments`."""
    whole = slice(None)
    model_scores = (models_to_cohort(block, whole) for block in model_blocks(sizes))
    test_blocks = (slice(start, start + DENSE_HEIGHT) for start in range(0, tests, DENSE_HEIGHT))
    test_scores = (cohort_to_tests(whole, block).T for block in test_blocks)
    model_mean, model_deviation = np.hstack([cohort_moments(scores, top, speakers) for scores in model_scores])
    test_mean, test_deviation = np.hstack([cohort_moments(scores, top, speakers) for scores in test_scores])

    def normalized(models: Index, columns: Index) -> np.ndarray:
        scores = tile(models, columns)
        by_model = (scores - model_mean[models, None]) / model_deviation[models, None]
        return (by_model + (scores - test_mean[columns]) / test_deviation[columns]) / 2

    return normalized


def cohort_moments(scores: np.ndarray, top: int, speakers: np.ndarray | None) -> np.ndarray:
    """The (2, count) mean and deviation of the `top` highest in each row of (count, cohort) scores.

    A person who is in the cohort would be measured against their own vectors, and rejected. So with the cohort's
    (cohort,) speaker codes, a row leaves out the speaker whose scores stand far above all others.
    """
    scores = np.ascontiguousarray(scores)
    moments = _top_moments(scores, top)
    if speakers is None:
        return moments
    sizes = np.bincount(speakers)
    means = np.add.reduceat(scores[:, np.argsort(speakers, kind="stable")], starts_of(sizes), axis=1) / sizes
    ranked = np.sort(means, axis=1)
    gaps = (ranked[:, -1] - ranked[:, -2]) / np.maximum(ranked[:, :-1].std(axis=1), 1e-9)
    rows = np.flatnonzero(gaps > STRANGER_GAP)
    without = _top_moments(np.where(speakers == means[rows].argmax(axis=1)[:, None], -np.inf, scores[rows]), top)
    # The change fades in, so that no score jumps when a vector moves a little.
    moments[:, rows] += np.interp(gaps[rows], [STRANGER_GAP, MEMBER_GAP], [0, 1]) * (without - moments[:, rows])
    return moments


def _top_moments(scores: np.ndarray, top: int) -> np.ndarray:
    if top < scores.shape[1]:
        scores = np.partition(scores, -top, axis=1)[:, -top:]
    kept = scores != -np.inf
    return np.stack([scores.mean(axis=1, where=kept), np.maximum(scores.std(axis=1, where=kept), 1e-9)])
