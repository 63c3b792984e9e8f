"""Calibration and linear fusion by prior-weighted logistic regression."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .checks import as_labels, as_scores
from .points import OperatingPoint

_MAX_STEPS = 100
_TOLERANCE = 1e-14


class Calibration:
    """An affine map from the scores of one or several systems to a log-likelihood ratio.

    It minimises the cross-entropy with targets weighted by `prior` and non-targets by 1 - `prior`, so it is most
    accurate for decisions near that prior. The prior itself is not part of the output.

    After `fit` there are `weights_` (systems,), `offset_`, and `separable_`. If that is true, the training trials had
    no errors and no finite map is best; one imaginary error of each kind then keeps the LLRs moderate.
    """

    weights_: np.ndarray
    offset_: float
    separable_: bool

    def __init__(self, prior: float = 0.5) -> None:
        self.prior = prior

    def fit(self, scores: ArrayLike, labels: ArrayLike) -> Self:
        """Learn from `scores` (trials,) or (trials, systems). Judge the result on other trials."""
        log_odds = -OperatingPoint(self.prior).threshold
        systems = as_systems(scores).T
        labels = as_labels(labels, systems.shape[1])
        targets = int(np.count_nonzero(labels))
        nontargets = len(labels) - targets

        # Centring on a typical target score keeps the Hessian well conditioned, whatever the offset or the outliers.
        target_scores = systems.compress(labels, axis=1)
        centre = np.median(target_scores, axis=1)
        design = np.ones((len(systems) + 1, len(labels)))
        design[:-1] = np.hstack([target_scores, systems.compress(~labels, axis=1)]) - centre[:, None]

        def by_class(target: float, nontarget: float) -> np.ndarray:
            return np.repeat([target, nontarget], [targets, nontargets])

        as_target, as_nontarget = self.prior / targets, (1 - self.prior) / nontargets
        solution = _regress(design, by_class(as_target, 0), by_class(0, as_nontarget), log_odds, split=targets)
        self.separable_ = _separates(solution @ design, targets)
        if self.separable_:
            # One more target is spread over the non-targets' scores, and one more non-target over the targets'.
            positive = by_class(1, 1 / nontargets) * self.prior / (targets + 1)
            negative = by_class(1 / targets, 1) * (1 - self.prior) / (nontargets + 1)
            solution = _regress(design, positive, negative, log_odds, split=None)
        self.weights_ = solution[:-1]
        self.offset_ = float(solution[-1] - log_odds - self.weights_ @ centre)
        return self

    def transform(self, scores: ArrayLike) -> np.ndarray:
        """LLRs (trials,) of `scores` (trials,) or (trials, systems)."""
        scores = as_systems(scores)
        if scores.shape[1] != len(self.weights_):
            raise InputError(
                f"the calibration was trained on {len(self.weights_)} system(s), but got scores of {scores.shape[1]}. "
                "Give the same systems in the same order."
            )
        return scores @ self.weights_ + self.offset_

    def state(self) -> dict[str, np.ndarray]:
        values = {"prior": self.prior, "weights": self.weights_, "offset": self.offset_, "separable": self.separable_}
        return {name: np.asarray(value) for name, value in values.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        calibration = cls(float(stored(state, "prior", 0)))
        calibration.weights_ = stored(state, "weights", 1).astype(np.float64)
        calibration.offset_ = float(stored(state, "offset", 0))
        calibration.separable_ = bool(stored(state, "separable", 0))
        return calibration


def as_systems(scores: ArrayLike) -> np.ndarray:
    """Finite scores of the shape (trials, systems)."""
    scores = as_scores(scores)
    if scores.ndim not in (1, 2) or 0 in scores.shape[1:]:
        raise InputError(f"scores must have the shape (trials,) or (trials, systems), not {scores.shape}.")
    return scores[:, None] if scores.ndim == 1 else scores


def stored(state: Mapping[str, np.ndarray], name: str, ndim: int, kinds: str = "biuf") -> np.ndarray:
    """An array of a stored calibration, with `ndim` axes and a type among NumPy's `kinds`, finite and not empty."""
    array = np.asarray(state.get(name))
    sound = array.ndim == ndim and array.size and array.dtype.kind in kinds
    if not sound or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        raise InputError(f"the stored calibration's {name!r} is missing or damaged. Train it again.")
    return array


def _regress(
    design: np.ndarray, positive: np.ndarray, negative: np.ndarray, log_odds: float, split: int | None
) -> np.ndarray:
    """Minimise positive . log(1 + exp(-z)) + negative . log(1 + exp(z)), with z = solution @ design, by Newton steps.

    The last row of `design` (systems + 1, trials) is 1. It stops early once z separates the trials at `split`.
    """
    total, pull = positive + negative, design @ positive

    def evaluate(solution: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        z = solution @ design
        small = np.exp(-np.abs(z))
        loss = total @ np.log1p(small) + negative @ np.maximum(z, 0) - positive @ np.minimum(z, 0)
        return float(loss), z, small

    solution = np.append(np.zeros(len(design) - 1), log_odds)
    loss, z, small = evaluate(solution)
    for _ in range(_MAX_STEPS):
        share = total / (1 + small)
        gradient = design @ (share * np.where(z > 0, 1, small)) - pull
        hessian = (design * (share * small / (1 + small))) @ design.T
        # Least squares gives a constant or duplicated system a finite weight.
        scale = np.sqrt(np.diag(hessian))
        scale[scale == 0] = 1
        step = np.linalg.lstsq(hessian / np.outer(scale, scale), gradient / scale, rcond=1e-12)[0] / scale
        if gradient @ step < _TOLERANCE * loss:
            break
        for _ in range(60):
            if (attempt := evaluate(solution - step))[0] < loss:
                break
            step /= 2
        else:
            break
        solution, (loss, z, small) = solution - step, attempt
        if split is not None and _separates(z, split):
            break
    return solution


def _separates(z: np.ndarray, split: int) -> bool:
    """Whether no value before `split` lies below one after it, although the values differ."""
    return bool(z[:split].min() >= z[split:].max() and z.min() < z.max())
