"""How far a recording's measures lie from those of a reference set, such as the training speech."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..errors import InputError
from .calibration import stored

SHRINKAGE = 0.05
MAX_REFERENCE = 20_000


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A Gaussian over one group of measures, with `mean` (width,) and `whitener` (width, width).

    Short recordings stray further by chance alone, so the squared distance that is usual for a recording of `seconds`
    is `usual[0] + usual[1] / seconds`. Its logarithm has the standard deviation `usual[2]`.
    """

    mean: np.ndarray
    whitener: np.ndarray
    usual: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, seconds: np.ndarray) -> Self:
        """From the (count, width) measures and (count,) lengths of the reference recordings."""
        step = 1 + len(values) // MAX_REFERENCE
        values, seconds = values[::step].astype(np.float64), np.maximum(seconds[::step], 0.5)
        (count, width), mean = values.shape, values.mean(axis=0)
        variances = values.var(axis=0)
        scales = 1 / np.sqrt(variances + 0.05 * variances.mean() + 1e-12)
        standard = (values - mean) * scales
        # With few recordings, the correlations are mostly chance.
        share = SHRINKAGE + (1 - SHRINKAGE) * min(1, 2 * width / count)
        covariance = (1 - share) * standard.T @ standard / count + share * np.eye(width)
        whitener = scales[:, None] * np.linalg.inv(np.linalg.cholesky(covariance)).T
        squares = _squares(values - mean, whitener)
        shapes = np.log(squares) - np.log(1 + (candidates := np.array([0.0, 1, 2, 4, 8, 16]))[:, None] / seconds)
        best = shapes.var(axis=1).argmin()
        level = np.exp(shapes[best].mean())
        return cls(mean, whitener, np.array([level, level * candidates[best], max(shapes[best].std(), 0.1)]))

    def distances(self, values: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """(count,): by how many standard deviations each recording lies further out than a usual one of its length."""
        usual = self.usual[0] + self.usual[1] / np.maximum(seconds, 0.5)
        return np.log(_squares(values - self.mean, self.whitener) / usual) / self.usual[2]

    def moved(self, shift: np.ndarray, wider: float = 0.0) -> Self:
        """The same shape around a mean that is moved by `shift`, with usual squares that are exp(`wider`) as large."""
        return replace(self, mean=self.mean + shift, usual=self.usual * np.exp([wider, wider, 0]))

    def shift_to(self, values: np.ndarray, speakers: np.ndarray) -> np.ndarray:
        """The (width,) part of the way to the mean of some speakers' measures that their fewness does not explain."""
        means = np.array([values[speakers == each].mean(axis=0) for each in np.unique(speakers)]) - self.mean
        white = means @ self.whitener
        chance, found = white.var(axis=0, ddof=1).sum() / len(white), np.sum(white.mean(axis=0) ** 2)
        return max(0, 1 - chance / (found + 1e-300)) * means.mean(axis=0)

    def state(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        mean, whitener, usual = stored(state, "mean", 1), stored(state, "whitener", 2), stored(state, "usual", 1)
        if whitener.shape != mean.shape * 2 or usual.shape != (3,) or min(usual[0], usual[2]) <= 0 or usual[1] < 0:
            raise InputError("the stored calibration's reference is damaged. Train it again.")
        return cls(mean, whitener, usual)


def _squares(offsets: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    # The floor keeps a lone measure that happens to hit the mean from passing for very unusual on a logarithmic scale.
    return np.mean((offsets @ whitener) ** 2, axis=1) + 2 / len(whitener)
