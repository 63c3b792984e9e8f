"""Models of format version 1, whose calibration knew only how many recordings a speaker was enrolled on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...errors import InputError
from ...evaluation.calibration import stored
from ..formats.archive import nest, unnest
from .embedder import Embedded
from .scorers import BackendScorer, Enrolled, GmmUbmScorer, Pairs, Scorer

OLD = (
    "This model is from ivkit 0.1, and can be overconfident on recordings unlike its training speech. "
    "Train it again, or run `ivkit adapt` on it."
)


@dataclass(frozen=True, eq=False)
class CountCalibration:
    """An affine map to LLRs for each of some enrolment counts. Between them it is linear in 1 / count.

    Such a model knows its training speech only through its UBMs. `usual` has, for each, the frames'
    dimension, their mean log-likelihood, and then their shares among the groups of components.
    """

    counts: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    usual: list[np.ndarray]

    def llrs(self, scorer: Scorer, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> np.ndarray:
        """The (trials,) LLRs."""
        at, known = -1 / enrolled.sizes[pairs[0]], -1 / np.maximum(self.counts, 1)
        scores = scorer.score(enrolled, tests, pairs)
        llrs = scores * np.interp(at, known, self.weights) + np.interp(at, known, self.offsets)
        return llrs * self.support(enrolled, tests, pairs) + 0.0

    def support(self, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> np.ndarray:
        """(trials,): 1, and down to 0 where both sides are far from the UBMs. Only what they share can mislead."""
        known = np.add.reduceat(self._distances(enrolled.members), enrolled.starts) / enrolled.sizes
        return np.clip(1 - 4 * (np.minimum(known[pairs[0]], self._distances(tests)[pairs[1]]) - 1), 0, 1)

    def _distances(self, embedded: Embedded) -> np.ndarray:
        """Above 1 for a recording that hardly any of the training speech would have been like."""
        distances, measures = np.zeros(len(embedded)), embedded.measures
        for number, usual in enumerate(self.usual if measures else ()):
            gain = (measures[f"{number}/likelihood"][:, 0] - usual[1]) / usual[0]
            apart = np.sum((np.sqrt(measures[f"{number}/shares"]) - np.sqrt(usual[2:])) ** 2, axis=1)
            chance = 40 / measures[f"{number}/frames"][:, 0]
            distances = np.max([distances, gain / 0.17, -gain / 0.25, apart / (0.6 + chance)], axis=0)
        return distances

    def state(self) -> dict[str, np.ndarray]:
        maps = {"counts": self.counts, "weights": self.weights, "offsets": self.offsets}
        return maps | nest("usual", {str(number): each for number, each in enumerate(self.usual)})

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        counts, weights, offsets = (stored(state, name, 1) for name in ("counts", "weights", "offsets"))
        if not len(counts) == len(weights) == len(offsets):
            raise InputError("the stored calibration's arrays do not fit together. Train it again.")
        return cls(counts, weights, offsets, [stored(state, f"usual/{name}", 1) for name in unnest("usual", state)])


def migrate(facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Version 1 had only i-vectors, kept the scorer's options among the facts, and marked no calibration by a 0."""
    from ...ubm import UBM  # Late, so that scoring vectors with a newer model does not load numba.
    from ...ubm.occupancy import component_groups

    scorer = BackendScorer if "chain0/extractor/loadings" in arrays or "backend/mean" in arrays else GmmUbmScorer
    arrays = arrays | nest("backend", {name: np.array(facts[name]) for name in ("rule", "relevance")})
    joined = facts["chains"] > 1 and scorer is BackendScorer
    arrays["backend/first_dim"] = np.array(arrays["chain0/extractor/loadings"].shape[2] if joined else 0)
    for number in range(facts["chains"]):
        ubm = UBM.from_state(unnest(f"chain{number}/ubm", arrays))
        shares = ubm.mixture_.weights @ component_groups(ubm.mixture_)
        arrays[f"calibration/usual/{number}"] = np.r_[ubm.mixture_.means.shape[1], ubm.objective_[-1], shares]
    if not arrays["calibration/counts"].any():
        arrays = {name: array for name, array in arrays.items() if not name.startswith("calibration/")}
    cautions = [*facts["cautions"], OLD]
    return {"embedders": ["ivectors"] * facts["chains"], "scorer": scorer.kind, "cautions": cautions}, arrays
