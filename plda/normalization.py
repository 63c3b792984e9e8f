"""S-norm and adaptive S-norm: scores in standard deviations above those against a cohort."""

from collections.abc import Iterable

import numpy as np

from .tiles import DENSE_HEIGHT, Index, Tile, model_blocks

MAX_SAMPLED_COHORT = 2000


def sample_cohort(vectors: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, as many as `MAX_SAMPLED_COHORT`."""
    return vectors[np.linspace(0, len(vectors) - 1, min(len(vectors), MAX_SAMPLED_COHORT)).round().astype(int)]


def normalized_tile(
    tile: Tile, models_to_cohort: Tile, cohort_to_tests: Tile, sizes: np.ndarray, tests: int, top: int
) -> Tile:
    """The mean of the score standardised by the model's and by the test's `top` highest cohort scores."""
    whole = slice(None)
    model_mean, model_deviation = _moments((models_to_cohort(block, whole) for block in model_blocks(sizes)), top)
    test_blocks = (slice(start, start + DENSE_HEIGHT) for start in range(0, tests, DENSE_HEIGHT))
    test_mean, test_deviation = _moments((cohort_to_tests(whole, block).T for block in test_blocks), top)

    def normalized(models: Index, columns: Index) -> np.ndarray:
        scores = tile(models, columns)
        by_model = (scores - model_mean[models, None]) / model_deviation[models, None]
        return (by_model + (scores - test_mean[columns]) / test_deviation[columns]) / 2

    return normalized


def _moments(blocks: Iterable[np.ndarray], top: int) -> tuple[np.ndarray, np.ndarray]:
    means, deviations = [], []
    for scores in blocks:
        if top < scores.shape[1]:
            scores = np.partition(np.ascontiguousarray(scores), -top, axis=1)[:, -top:]
        means.append(scores.mean(axis=1))
        deviations.append(scores.std(axis=1))
    return np.concatenate(means), np.maximum(np.concatenate(deviations), 1e-9)
