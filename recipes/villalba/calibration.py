"""The calibration schemes of Villalba et al. (2013, sections 3.5 and 4.3), on matrices of scores."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from ivkit.evaluation import GroupedCalibration, IterativeCalibration

Scheme = Literal["No cal.", "Cond. indep.", "Channel", "Channel noise", "Channel noise dur."]
SCHEMES: tuple[Scheme, ...] = get_args(Scheme)
_LEVELS = {"Cond. indep.": 0, "Channel": 1, "Channel noise": 2}


class Trials(NamedTuple):
    """Some places in a (models, tests) matrix. Each array is (trials,)."""

    models: np.ndarray
    tests: np.ndarray
    labels: np.ndarray

    @classmethod
    def sample(cls, allowed: np.ndarray, targets: np.ndarray, max_nontargets: int, seed: int) -> "Trials":
        """Where the mask `allowed` is true: all `targets`, and the non-targets or a sample of them."""
        nontargets = np.flatnonzero(allowed & ~targets)
        if len(nontargets) > max_nontargets:
            nontargets = np.random.default_rng(seed).choice(nontargets, max_nontargets, replace=False)
        models, tests = np.divmod(np.union1d(np.flatnonzero(allowed & targets), nontargets), allowed.shape[1])
        return cls(models, tests, targets[models, tests])


class ScoreMap:
    """A calibration of one system, or a fusion of several, learnt from `trials` of their (models, tests) `scores`.

    `conditions` is (tests, 3): the classes of channel type, noise level and duration.
    """

    def __init__(
        self, scheme: Scheme, prior: float, scores: Sequence[np.ndarray], trials: Trials, conditions: np.ndarray
    ) -> None:
        self._levels = _LEVELS.get(scheme)
        self._model = IterativeCalibration(prior) if self._levels is None else GroupedCalibration(prior)
        systems = np.column_stack([matrix[trials.models, trials.tests] for matrix in scores])
        self._model.fit(systems, trials.labels, *self._groups(conditions[trials.tests]))

    def __call__(self, scores: Sequence[np.ndarray], conditions: np.ndarray) -> np.ndarray:
        """(models, tests) LLRs of other scores of the same systems."""
        # Each test's function is affine, so its values at zero and at the unit vectors serve all of the models.
        offsets, *units = (
            self._model.transform(np.tile(point, (len(conditions), 1)), *self._groups(conditions))
            for point in np.eye(len(scores) + 1, len(scores), -1)
        )
        return offsets + sum(matrix * (unit - offsets) for matrix, unit in zip(scores, units, strict=True))

    def _groups(self, conditions: np.ndarray) -> list[np.ndarray]:
        return [conditions[:, :2], conditions[:, 2]] if self._levels is None else [conditions[:, : self._levels]]
