"""The map from a score to an LLR: a bold one for familiar speech, a cautious one for the rest, and a blend between."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ...evaluation.calibration import stored
from ...evaluation.quality import QualityCalibration
from ..formats.archive import nest, unnest
from .reference import VERSION2_LONGEST_S, Sides

FAMILIAR, BLEND = 2.0, 1.0
"""The distance at which a recording stops being like the reference speech, and the width of the blend around it."""

KNEE_QUANTILE = 0.8


class Scored(NamedTuple):
    """Some trials' scores, their two sides, and the scorer's (trials, k) hints."""

    scores: np.ndarray
    known: Sides
    questioned: Sides
    hints: np.ndarray

    def take(self, rows: np.ndarray) -> Scored:
        return Scored(self.scores[rows], self.known.take(rows), self.questioned.take(rows), self.hints[rows])

    @property
    def unusual(self) -> np.ndarray:
        """(trials,): the mean of the two sides' distances from the plain reference speech."""
        return (self.known.unusual + self.questioned.unusual) / 2

    def lengths(self, version2: bool = False) -> np.ndarray:
        """(trials, k): the number of known recordings, and how short the recordings are.

        A vector's noise falls with the root of its length, so the term levels off and holds for any length.
        Format version 2 had the logarithms of the summed lengths instead, which hold only for short recordings.
        """
        means = np.array([self.known.seconds / self.known.recordings, self.questioned.seconds])
        if version2:
            totals = np.minimum(means, VERSION2_LONGEST_S) * [self.known.recordings, self.questioned.recordings]
            return np.vstack([1 / self.known.recordings, np.sort(np.log(totals + 0.5), axis=0)]).T
        return np.column_stack([1 / self.known.recordings, np.sum(1 / np.sqrt(means + 0.5), axis=0)])

    def qualities(self, version2: bool = False) -> np.ndarray:
        """(trials, k): the lengths; the noise and the distances, lower side first; the hints; and any shared tone."""

        def measures(side: Sides) -> np.ndarray:
            unusual, unseen = (np.maximum(distance - FAMILIAR, 0) for distance in (side.unusual, side.unseen))
            return np.array([side.noise_db, np.minimum(unusual, 1), np.log1p(unusual), np.log1p(unseen)])

        ordered = np.sort([measures(self.known), measures(self.questioned)], axis=0).transpose(1, 0, 2)
        tones = [] if version2 else [np.log1p(np.minimum(self.known.tone_db, self.questioned.tone_db))]
        return np.vstack([self.lengths(version2).T, *ordered, self.hints.T, *tones]).T


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """`familiar` learns from speech as it was recorded, and `cautious` from that and every simulated condition.

    Some people sound unlike themselves on another day, so a low score says less than a high one. The familiar map
    therefore has a second slope above the score `knee`. `version2` maps have that format's terms.
    """

    familiar: QualityCalibration
    cautious: QualityCalibration
    knee: float
    version2: bool = False

    @classmethod
    def fit(cls, trials: Scored, labels: np.ndarray, clean: np.ndarray, weights: np.ndarray, penalty: float) -> Self:
        """`clean` marks the trials whose speech is as it was recorded. They must have both labels."""
        lengths, scores, own = trials.lengths(), trials.scores[clean], labels[clean]
        for knee in (float(np.quantile(scores[~own], KNEE_QUANTILE)), float(scores.max())):
            familiar = QualityCalibration(penalty=penalty).fit(_bent(scores, knee), own, lengths[clean])
            if np.cumsum(familiar.plain_.weights_).min() > 0:  # Or a higher score could give a lower LLR.
                break
        cautious = QualityCalibration(penalty=penalty).fit(trials.scores, labels, trials.qualities(), weights)
        return cls(familiar, cautious, knee)

    def refit(
        self, trials: Scored, labels: np.ndarray, clean: np.ndarray, weights: np.ndarray, penalty: float, level: float
    ) -> Self:
        """Both maps, moved towards new trials. The penalties are those of `QualityCalibration.refit`."""
        lengths, penalties = trials.lengths(self.version2), {"penalty": penalty, "level_penalty": level}
        bent, qualities = _bent(trials.scores, self.knee), trials.qualities(self.version2)
        return replace(
            self,
            familiar=self.familiar.refit(bent[clean], labels[clean], lengths[clean], **penalties),
            cautious=self.cautious.refit(trials.scores, labels, qualities, weights, **penalties),
        )

    def transform(self, trials: Scored) -> np.ndarray:
        """The (trials,) LLRs."""
        strange = np.clip((trials.unusual - FAMILIAR) / BLEND + 0.5, 0, 1)
        familiar = self.familiar.transform(_bent(trials.scores, self.knee), trials.lengths(self.version2))
        cautious = self.cautiously(trials)
        # Probabilities are averaged, not LLRs, so a little doubt about the bold map takes much from a strong claim.
        same, different = (
            (1 - strange) * _sigmoid(sign * familiar) + strange * _sigmoid(sign * cautious) for sign in (1, -1)
        )
        return np.log(same) - np.log(different)

    def cautiously(self, trials: Scored) -> np.ndarray:
        """The (trials,) LLRs of the cautious map alone."""
        return self.cautious.transform(trials.scores, trials.qualities(self.version2))

    def state(self) -> dict[str, np.ndarray]:
        maps = nest("familiar", self.familiar.state()) | nest("cautious", self.cautious.state())
        return maps | {"knee": np.array(self.knee), "version2": np.array(self.version2)}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        familiar, cautious = (QualityCalibration.from_state(unnest(name, state)) for name in ("familiar", "cautious"))
        return cls(familiar, cautious, float(stored(state, "knee", 0)), bool(stored(state, "version2", 0)))


def _bent(scores: np.ndarray, knee: float) -> np.ndarray:
    return np.column_stack([scores, np.maximum(scores - knee, 0)])


def _sigmoid(llrs: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(llrs, -100, 100)))
