"""Calibration and linear fusion by prior-weighted logistic regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .checks import as_labels, as_scores, as_weights
from .estimator import Estimator
from .regression import regress


@dataclass(eq=False)
class Calibration(Estimator):
    """An affine map from the scores of one or several systems to a log-likelihood ratio.

    It minimises the cross-entropy with targets weighted by `prior` and non-targets by 1 - `prior`, so it is most
    accurate for decisions near that prior. The prior itself is not part of the output.

    After `fit` there are `weights_` (systems,), `offset_`, and `separable_`. If that is true, the training trials had
    no errors and no finite map is best; one imaginary error of each kind then keeps the LLRs moderate.
    """

    prior: float = 0.5

    def fit(self, scores: ArrayLike, labels: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from `scores` (trials,) or (trials, systems). Judge the result on other trials.

        `sample_weight` (trials,) weighs the trials within each class.
        """
        scores = as_systems(scores)
        labels = as_labels(labels, len(scores))
        weights = as_weights(sample_weight, labels)
        if not weights.all():
            scores, labels, weights = (array[weights > 0] for array in (scores, labels, weights))
        # Centring on a typical target score keeps the Hessian well conditioned, whatever the offset or the outliers.
        centre = np.median(scores[labels], axis=0)
        terms = np.ones((len(centre) + 1, len(labels)))
        terms[:-1] = (scores - centre).T
        solution, self.separable_ = regress(lambda _: terms, np.zeros(len(terms)), labels, weights, self.prior)
        self.weights_ = solution[:-1]
        self.offset_ = float(solution[-1] - self.weights_ @ centre)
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
