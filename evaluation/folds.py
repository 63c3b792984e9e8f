"""Dealing speakers into folds, for every kind of cross-validation."""

import numpy as np


def deal(speakers: int, folds: int) -> list[np.ndarray]:
    """The places of `speakers` people in each of `folds` folds, dealt in turn as cards are.

    Put like speakers next to each other first, such as by sex, and every fold gets its share of each kind.
    """
    return [np.arange(fold, speakers, folds) for fold in range(min(folds, speakers))]
