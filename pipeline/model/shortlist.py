"""Choosing whom to score in a large gallery.

Scoring 100,000 people takes seconds, most of it for score normalisation. So each person also has a sketch of one byte
a dimension, whose cosine with a test ranks them all in milliseconds. The first 500 are then scored properly. Further
down the ranking, every person that is scored also stands for those up to the next, so that everybody counts in the
probabilities. That errs towards caution, as the ones skipped rank lower than the one who stands for them.
"""

import numpy as np

from ...plda.enrollment import starts_of
from .scorers import Scorer

ALL_SCORED, SAMPLED = 500, 250


def sketch(scorer: Scorer, vectors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Int8 (people, width): the mean direction of each run of `sizes` vectors, as the back end sees them."""
    sums = np.add.reduceat(scorer.directions(vectors), starts_of(sizes))
    return np.rint(127 * sums / np.maximum(np.abs(sums).max(axis=1, keepdims=True), 1e-30)).astype(np.int8)


def likeness(people: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """(tests, people) numbers that rank the people's sketches as their cosines with each test's sketch do."""
    people = people.astype(np.float32)
    return tests.astype(np.float32) @ people.T / np.sqrt(np.maximum(np.vecdot(people, people), 1))


def scored_ranks(people: int) -> np.ndarray:
    """The rising places in the ranking, from 0, of the people who are scored."""
    if people <= ALL_SCORED + SAMPLED:
        return np.arange(people)
    return np.union1d(np.arange(ALL_SCORED), np.geomspace(ALL_SCORED, people - 1, SAMPLED).astype(np.intp))
