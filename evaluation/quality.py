"""Calibration that depends on continuous measures of a trial's quality."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .calibration import Calibration, as_systems, stored
from .checks import as_labels, as_weights
from .estimator import Estimator
from .regression import regress

_ARRAYS = ("low", "high", "mean", "scale", "slope", "offset")


@dataclass(eq=False)
class QualityCalibration(Estimator):
    """A calibration whose slope and offset are linear in measures such as log duration or signal-to-noise ratio.

        LLR = max(0, slope_ . q) * plain + offset_ . q

    `plain` is the LLR of an ordinary `Calibration`, kept as `plain_`, which also fuses several systems. `q` is 1
    followed by the measures, each clipped to its training range (`low_`, `high_`) and standardised (`mean_`,
    `scale_`). The slope stops at zero, so a higher score never gives a lower LLR at equal quality.

    `penalty` / 2 times the squared coefficients of the measures is added to the cross-entropy, which is scaled so
    that saying nothing costs 1. A large penalty gives the ordinary calibration.
    """

    prior: float = 0.5
    penalty: float = 1e-3

    def fit(
        self, scores: ArrayLike, labels: ArrayLike, measures: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from `scores` (trials,) or (trials, systems) and `measures` (trials, k).

        `sample_weight` (trials,) weighs the trials within each class; the classes are weighted by `prior`.
        """
        scores, labels, measures, weights = self._checked(scores, labels, measures, sample_weight)
        self.plain_ = Calibration(self.prior).fit(scores, labels, weights)
        self.low_, self.high_ = measures.min(axis=0), measures.max(axis=0)
        self.mean_ = np.average(measures, axis=0, weights=weights)
        spread = np.sqrt(np.average((measures - self.mean_) ** 2, axis=0, weights=weights))
        self.scale_ = np.where(self.low_ < self.high_, spread, 1)
        self.slope_, self.offset_ = np.eye(1 + len(spread))[0], np.zeros(1 + len(spread))
        return self._move(scores, labels, measures, weights, self.penalty, 0)

    def refit(
        self,
        scores: ArrayLike,
        labels: ArrayLike,
        measures: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        penalty: float,
        level_penalty: float,
    ) -> Self:
        """A copy that has moved towards what a few new trials say, and keeps what they are too few to show.

        The penalties weigh the squared changes: `level_penalty` those of the slope and offset that all trials share,
        and `penalty` those of the measures' coefficients.
        """
        return copy(self)._move(*self._checked(scores, labels, measures, sample_weight), penalty, level_penalty)

    def _checked(
        self, scores: ArrayLike, labels: ArrayLike, measures: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        if not 0 <= self.penalty < np.inf:
            raise InputError(f"the penalty is {self.penalty}, but must be finite and at least 0.")
        scores = as_systems(scores)
        labels, measures = as_labels(labels, len(scores)), _as_measures(measures, len(scores))
        weights = as_weights(sample_weight, labels)
        used = weights > 0
        return scores[used], labels[used], measures[used], weights[used]

    def _move(
        self,
        scores: np.ndarray,
        labels: np.ndarray,
        measures: np.ndarray,
        weights: np.ndarray,
        penalty: float,
        level_penalty: float,
    ) -> Self:
        """Find the best slopes and offsets, at a price for leaving the present ones."""
        quality = self._quality(measures)
        size = len(quality)
        terms = np.vstack([quality * self.plain_.transform(scores), quality])

        def design(solution: np.ndarray) -> np.ndarray:
            sloped = solution[:size] @ quality > 0
            return terms if sloped.all() else np.vstack([terms[:size] * sloped, quality])

        entropy = -self.prior * np.log(self.prior) - (1 - self.prior) * np.log1p(-self.prior)
        ridge = np.tile(np.where(np.arange(size) > 0, penalty, level_penalty), 2) * entropy
        solution, _ = regress(design, np.r_[self.slope_, self.offset_], labels, weights, self.prior, ridge)
        self.slope_, self.offset_ = solution[:size], solution[size:]
        return self

    def transform(self, scores: ArrayLike, measures: ArrayLike) -> np.ndarray:
        """LLRs (trials,)."""
        plain = self.plain_.transform(scores)
        measures = _as_measures(measures, len(plain))
        if measures.shape[1] != len(self.mean_):
            raise InputError(
                f"the calibration was trained on {len(self.mean_)} quality measure(s), but got {measures.shape[1]}. "
                "Give the same measures in the same order."
            )
        quality = self._quality(measures)
        return np.maximum(self.slope_ @ quality, 0) * plain + self.offset_ @ quality

    def _quality(self, measures: np.ndarray) -> np.ndarray:
        """(1 + k, trials)."""
        standard = (np.clip(measures, self.low_, self.high_) - self.mean_) / self.scale_
        return np.vstack([np.ones(len(measures)), standard.T])

    def state(self) -> dict[str, np.ndarray]:
        """Arrays from which `from_state` restores the calibration."""
        arrays = {f"quality_{name}": getattr(self, f"{name}_") for name in _ARRAYS}
        return self.plain_.state() | arrays | {"penalty": np.asarray(self.penalty)}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        plain = Calibration.from_state(state)
        calibration = cls(plain.prior, float(stored(state, "penalty", 0)))
        calibration.plain_ = plain
        arrays = [stored(state, f"quality_{name}", 1).astype(np.float64) for name in _ARRAYS]
        if [len(array) - len(arrays[0]) for array in arrays] != [0, 0, 0, 0, 1, 1] or arrays[3].min() <= 0:
            raise InputError("the stored calibration's quality terms are damaged. Train it again.")
        for name, array in zip(_ARRAYS, arrays, strict=True):
            setattr(calibration, f"{name}_", array)
        return calibration


def _as_measures(measures: ArrayLike, count: int) -> np.ndarray:
    """Finite measures of the shape (trials, k)."""
    measures = np.asarray(measures, np.float64)
    if measures.ndim not in (1, 2) or len(measures) != count or 0 in measures.shape[1:]:
        raise InputError(f"there are {count:,} trials, but their quality measures have the shape {measures.shape}.")
    if not (np.abs(measures) < 1e100).all():
        raise InputError("some quality measures are not finite. Mend or remove those trials.")
    return measures[:, None] if measures.ndim == 1 else measures
