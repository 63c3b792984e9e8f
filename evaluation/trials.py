"""Scored trials together with their speakers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..errors import InputError
from . import metrics
from .points import Points
from .summary import Metrics, measure


@dataclass(frozen=True, eq=False)
class ScoredTrials:
    """Arrays of shape (trials,).

    Speakers are integer codes from 0, and a code means the same person on both sides and in all sets that are
    compared. `known` marks the non-targets whose speaker is enrolled.
    """

    scores: np.ndarray
    labels: np.ndarray
    model_speakers: np.ndarray
    test_speakers: np.ndarray
    known: np.ndarray | None = None

    def __post_init__(self) -> None:
        shapes = {name: np.shape(array) for name, array in self._arrays().items()}
        if len(set(shapes.values())) > 1 or np.ndim(self.scores) != 1:
            raise InputError(f"scored trials need one value per trial in every array, but the shapes are {shapes}.")

    def __len__(self) -> int:
        return len(self.scores)

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def select(self, mask: np.ndarray) -> Self:
        """The trials that a Boolean mask or an index picks."""
        return type(self)(**{name: array[mask] for name, array in self._arrays().items()})

    def with_scores(self, scores: np.ndarray) -> Self:
        """The same trials with other scores, such as calibrated ones."""
        return replace(self, scores=scores)

    @classmethod
    def concatenate(cls, parts: Sequence[ScoredTrials]) -> Self:
        """The trials of all parts; `known` is kept if every part has it."""
        if not parts:
            raise InputError("there are no trials to concatenate. Give at least one set.")
        names = set.intersection(*(set(part._arrays()) for part in parts))
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    def known_among_unknown(self) -> np.ndarray | None:
        """The mask of known non-targets if there are unknown ones too, so that a cost can weigh the two kinds."""
        if self.known is None:
            return None
        nontargets = ~np.asarray(self.labels, bool)
        known = np.asarray(self.known, bool) & nontargets
        return known if 0 < known.sum() < nontargets.sum() else None

    def eer(self) -> float:
        return metrics.eer(self.scores, self.labels)

    def min_dcf(self, point: Points = 0.01) -> float:
        return metrics.min_dcf(self.scores, self.labels, point)

    def act_dcf(self, point: Points = 0.01) -> float:
        return metrics.act_dcf(self.scores, self.labels, point)

    def cllr(self) -> float:
        return metrics.cllr(self.scores, self.labels)

    def min_cllr(self) -> float:
        return metrics.min_cllr(self.scores, self.labels)

    def primary_cost(self, p_known: float = 0.5) -> tuple[float, float]:
        """SRE12's minimum and actual cost."""
        if self.known is None:
            raise InputError("the primary cost needs to know which non-targets are enrolled speakers. Give `known`.")
        return metrics.primary_cost(self.scores, self.labels, self.known, p_known)

    def measure(self, p_target: Points = 0.01, *, seed: int = 0) -> Metrics:
        """Every metric with its interval. The costs weigh all non-targets alike."""
        speakers = (self.model_speakers, self.test_speakers)
        return measure(self.scores, self.labels, p_target=p_target, speakers=speakers, seed=seed)
