"""The calibration schemes of Villalba et al. (2013, sections 3.5 and 4.3), as one affine function for each test."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

import numpy as np

from ivkit.evaluation import GroupedCalibration, IterativeCalibration, QualityCalibration

Scheme = Literal[
    "No cal.", "Cond. indep.", "Channel", "Channel noise", "Channel noise dur.", "Quality (not in the paper)"
]
SCHEMES: tuple[Scheme, ...] = get_args(Scheme)
ITERATIVE: Scheme = "Channel noise dur."
_LEVELS = {"Cond. indep.": 0, "Channel": 1, "Channel noise": 2}


class Conditions(NamedTuple):
    """`classes` is (tests, 3): channel type, noise level and duration. `measures` is (tests, k), and continuous."""

    classes: np.ndarray
    measures: np.ndarray

    def take(self, tests: np.ndarray) -> Conditions:
        return Conditions(self.classes[tests], self.measures[tests])


def sample_trials(
    allowed: np.ndarray, targets: np.ndarray, max_nontargets: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns where the mask `allowed` is true: all `targets`, and the non-targets or a sample of them."""
    nontargets = np.flatnonzero(allowed & ~targets)
    if len(nontargets) > max_nontargets:
        nontargets = np.random.default_rng(seed).choice(nontargets, max_nontargets, replace=False)
    return np.divmod(np.union1d(np.flatnonzero(allowed & targets), nontargets), allowed.shape[1])


def fit_maps(
    scheme: Scheme,
    prior: float,
    scores: np.ndarray,
    labels: np.ndarray,
    seen: Conditions,
    sets: Mapping[str, Conditions],
) -> dict[str, np.ndarray]:
    """Learn a calibration or fusion from (trials, systems) `scores`, whose tests had the conditions `seen`.

    For each of the `sets` of tests it gives (1 + systems, tests): every test's offset, and its weight for each system.
    """

    def arguments(conditions: Conditions) -> list[np.ndarray]:
        if scheme in _LEVELS:
            return [conditions.classes[:, : _LEVELS[scheme]]]
        if scheme == ITERATIVE:
            return [conditions.classes[:, :2], conditions.classes[:, 2]]
        return [conditions.measures]

    kind = IterativeCalibration if scheme == ITERATIVE else QualityCalibration
    model = (GroupedCalibration if scheme in _LEVELS else kind)(prior).fit(scores, labels, *arguments(seen))

    def affine(conditions: Conditions) -> np.ndarray:
        """An affine function is known from its values at zero and at the unit vectors."""
        offsets, *units = (
            model.transform(np.tile(point, (len(conditions.classes), 1)), *arguments(conditions))
            for point in np.eye(scores.shape[1] + 1, scores.shape[1], -1)
        )
        return np.array([offsets, *(unit - offsets for unit in units)])

    return {name: affine(conditions) for name, conditions in sets.items()}
