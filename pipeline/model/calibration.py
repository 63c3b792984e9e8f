"""A system's calibration, which depends on how many utterances a model was enrolled on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...errors import InputError
from ...evaluation.calibration import Calibration, stored


@dataclass(frozen=True)
class CountCalibration:
    """An affine map to LLRs for each of some enrolment counts. Between them it is linear in 1 / count."""

    counts: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> Self | None:
        """From trials and their models' enrolment counts; None if no count has both classes."""
        usable = [count for count in np.unique(counts) if len(set(labels[counts == count])) == 2]
        maps = [Calibration().fit(scores[counts == count], labels[counts == count]) for count in usable]
        rows = [(count, each.weights_[0], each.offset_) for count, each in zip(usable, maps, strict=True)]
        rows = [row for row in rows if row[1] > 0]
        return cls(*np.array(rows, float).T) if rows else None

    def transform(self, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """LLRs of trials whose models have `counts` utterances."""
        at, known = -1 / counts, -1 / np.maximum(self.counts, 1)
        return scores * np.interp(at, known, self.weights) + np.interp(at, known, self.offsets)

    def state(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        parts = [stored(state, name, 1) for name in ("counts", "weights", "offsets")]
        if len({len(part) for part in parts}) > 1:
            raise InputError("the stored calibration's arrays do not fit together. Train it again.")
        return cls(*parts)
