"""Recognising a system by the distribution of its scores, so that the inputs of a fusion are not mixed up."""

import numpy as np

_LEVELS = (np.arange(100) + 0.5) / 100
_TARGET_SHARES = np.linspace(0, 1, 51)[:, None]


def score_profiles(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(systems, 2, 100): percentiles of the target and of the non-target `scores` (trials, systems)."""
    return np.array([[_percentiles(np.sort(system[mask])) for mask in (labels, ~labels)] for system in scores.T])


def profile_distances(scores: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """(columns of `scores`, profiles): how unlike each profile the unlabelled scores are, from 0 to 1.

    It is Kolmogorov's distance to the nearest mixture of the profile's two classes, since the share of targets may
    differ from that in training.
    """
    distances = np.empty((scores.shape[1], len(profiles)))
    for column, values in enumerate(np.sort(scores.T)):
        for system, profile in enumerate(profiles):
            points = np.concatenate([profile.ravel(), _percentiles(values)])
            seen, targets, nontargets = (each.searchsorted(points, "right") / len(each) for each in (values, *profile))
            mixtures = _TARGET_SHARES * targets + (1 - _TARGET_SHARES) * nontargets
            distances[column, system] = np.abs(mixtures - seen).max(axis=1).min()
    return distances


def likeliest_systems(distances: np.ndarray, trials: int) -> list[int]:
    """The profile of each column: its own, unless another is nearer by more than chance or a mild shift explains."""
    margin = 0.05 + 1 / np.sqrt(trials)
    return [int(row.argmin()) if row[own] - row.min() > margin else own for own, row in enumerate(distances)]


def _percentiles(ordered: np.ndarray) -> np.ndarray:
    return ordered[(_LEVELS * len(ordered)).astype(int)]
