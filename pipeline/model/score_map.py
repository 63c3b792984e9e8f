"""The map from a score to an LLR: a bold one for familiar speech, a cautious one for the rest, and a blend between."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...evaluation.calibration import stored
from ...evaluation.quality import QualityCalibration
from ..formats.archive import nest, unnest
from .reference import Sides

FAMILIAR = 2.0
"""The distance at which a recording stops being like the reference speech. The blend spans half a unit either side."""

KNEE_QUANTILE = 0.8
_LENGTHS = slice(3)


class Scored(NamedTuple):
    """Some trials' scores, their two sides, and how far the scorer's second opinion lies below each score."""

    scores: np.ndarray
    known: Sides
    questioned: Sides
    doubts: np.ndarray

    def take(self, rows: np.ndarray) -> "Scored":
        return Scored(self.scores[rows], self.known.take(rows), self.questioned.take(rows), self.doubts[rows])

    def qualities(self) -> np.ndarray:
        """(trials, k): what slopes and offsets depend on, the `_LENGTHS` first, each measure's lower side first."""

        def measures(side: Sides) -> np.ndarray:
            unusual, unseen = (np.maximum(distance - FAMILIAR, 0) for distance in (side.unusual, side.unseen))
            distances = [np.minimum(unusual, 1), np.log1p(unusual), np.log1p(unseen)]
            return np.array([np.log(side.seconds + 0.5), side.noise_db, *distances])

        ordered = np.sort([measures(self.known), measures(self.questioned)], axis=0).transpose(1, 0, 2)
        return np.vstack([1 / self.known.recordings, *ordered, self.doubts]).T


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """`familiar` learns from speech as it was recorded, and `cautious` from that and every simulated condition.

    Some people sound unlike themselves on another day, so a low score says less than a high one. The familiar map
    therefore has a second slope above the score `knee`.
    """

    familiar: QualityCalibration
    cautious: QualityCalibration
    knee: float

    @classmethod
    def fit(cls, trials: Scored, labels: np.ndarray, clean: np.ndarray, weights: np.ndarray, penalty: float) -> Self:
        """`clean` marks the trials whose speech is as it was recorded. They must have both labels."""
        qualities, scores, own = trials.qualities(), trials.scores[clean], labels[clean]
        for knee in (float(np.quantile(scores[~own], KNEE_QUANTILE)), float(scores.max())):
            familiar = QualityCalibration(penalty=penalty).fit(_bent(scores, knee), own, qualities[clean, _LENGTHS])
            if np.cumsum(familiar.plain_.weights_).min() > 0:  # Or a higher score could give a lower LLR.
                break
        return cls(familiar, QualityCalibration(penalty=penalty).fit(trials.scores, labels, qualities, weights), knee)

    def transform(self, trials: Scored) -> np.ndarray:
        """The (trials,) LLRs."""
        qualities = trials.qualities()
        strange = np.clip((trials.known.unusual + trials.questioned.unusual) / 2 - FAMILIAR + 0.5, 0, 1)
        familiar = self.familiar.transform(_bent(trials.scores, self.knee), qualities[:, _LENGTHS])
        cautious = self.cautious.transform(trials.scores, qualities)
        # Probabilities are averaged, not LLRs, so a little doubt about the bold map takes much from a strong claim.
        same, different = (
            (1 - strange) * _sigmoid(sign * familiar) + strange * _sigmoid(sign * cautious) for sign in (1, -1)
        )
        return np.log(same) - np.log(different)

    def state(self) -> dict[str, np.ndarray]:
        maps = nest("familiar", self.familiar.state()) | nest("cautious", self.cautious.state())
        return maps | {"knee": np.array(self.knee)}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        familiar, cautious = (QualityCalibration.from_state(unnest(name, state)) for name in ("familiar", "cautious"))
        return cls(familiar, cautious, float(stored(state, "knee", 0)))


def _bent(scores: np.ndarray, knee: float) -> np.ndarray:
    return np.column_stack([scores, np.maximum(scores - knee, 0)])


def _sigmoid(llrs: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(llrs, -100, 100)))
