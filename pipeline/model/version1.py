"""Models of format version 1, whose calibration knew only how many recordings a speaker was enrolled on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...errors import InputError
from ...evaluation.calibration import stored
from ..formats.archive import nest
from .scorers import BackendScorer, GmmUbmScorer

OLD = (
    "This model is from ivkit 0.1, whose calibration takes strangers for one person when they share a channel. "
    "It gives similarities until you train it again, or run `ivkit adapt` on it."
)


@dataclass(frozen=True, eq=False)
class CountMap:
    """An affine map of scores for each of some enrolment counts. Between them it is linear in 1 / count.

    It knows nothing about a recording's conditions, so its results are similarities and not likelihood ratios.
    """

    counts: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    def transform(self, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The (trials,) similarities, given the number of recordings in each trial's model."""
        at, known = -1 / counts, -1 / np.maximum(self.counts, 1)
        return scores * np.interp(at, known, self.weights) + np.interp(at, known, self.offsets)

    def state(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        counts, weights, offsets = (stored(state, name, 1) for name in ("counts", "weights", "offsets"))
        if not len(counts) == len(weights) == len(offsets):
            raise InputError("the stored calibration's arrays do not fit together. Train it again.")
        return cls(counts, weights, offsets)


def migrate(facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Version 1 had only i-vectors, kept the scorer's options among the facts, and marked no calibration by a 0."""
    scorer = BackendScorer if "chain0/extractor/loadings" in arrays or "backend/mean" in arrays else GmmUbmScorer
    arrays = arrays | nest("backend", {name: np.array(facts[name]) for name in ("rule", "relevance")})
    joined = facts["chains"] > 1 and scorer is BackendScorer
    arrays["backend/first_dim"] = np.array(arrays["chain0/extractor/loadings"].shape[2] if joined else 0)
    if not arrays["calibration/counts"].any():
        arrays = {name: array for name, array in arrays.items() if not name.startswith("calibration/")}
    cautions = [*facts["cautions"], OLD]
    return {"embedders": ["ivectors"] * facts["chains"], "scorer": scorer.kind, "cautions": cautions}, arrays
