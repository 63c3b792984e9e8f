"""From scores to likelihood ratios that allow for each recording's length, noise and distance from what is known."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...errors import InputError
from ...evaluation.calibration import stored
from ..formats.archive import nest, unnest
from .embedded import Embedded
from .reference import Reference, Sides
from .score_map import Scored, ScoreMap
from .scorers import Enrolled, Pairs, Scorer

TRIALS_AT_A_TIME = 1 << 18
FADE, VERSION2_FADE = 1.0, 3.0
"""Over this further distance beyond the calibration's own recordings, an LLR fades to zero.

Distances are logarithmic, so little that passes for speech lies much further out than the harshest simulations.
"""

UNGUARDED_LIMIT = 2.5
"""Without simulated conditions, a calibration gives no ratio for two sides that are both further out than this."""

WEAK_RATIO = 3.0
NARROW = (
    "The model's calibration supports only ratios from 1/{:.1f} to {:.1f}, so an LLR near 0 may only mean that it "
    "cannot say more. Train or adapt it on more speakers."
)


def within(llrs: np.ndarray, low: float, high: float) -> np.ndarray:
    """The LLRs, bent in the last unit before each bound so that they never pass it and still keep their order."""
    for sign, bound in ((1, high), (-1, -low)):
        width = max(min(1.0, bound / 2), 1e-3)
        excess = np.maximum(sign * llrs - (bound - width), 0)
        llrs = llrs - sign * (excess + width * np.expm1(-excess / width))
    return llrs


@dataclass(frozen=True, eq=False)
class GuardedCalibration:
    """A map whose slope and offset depend on the recordings, and the limits of what its data support.

    reference: the speech from which distances are measured.
    mapping: the map.
    scale: at most 1; what cross-validation showed that the map's LLRs must be multiplied by.
    bounds: the lowest and highest LLR.
    reach: the greatest distance, and the shortest length in seconds, among the recordings that it learned from.
    validation: cross-validated LLRs of trials like the reference, with their `labels`.
    basis: whose speech that was, in words. `adapted` is true if the user chose it for a case.
    simulated: whether it has learned how other conditions mislead. Frame features and calls with the other channel
        cannot be put into any, and `adapt` made none in format version 2.
    """

    reference: Reference
    mapping: ScoreMap
    scale: float
    bounds: tuple[float, float]
    reach: tuple[float, float]
    validation: np.ndarray
    labels: np.ndarray
    basis: str
    adapted: bool = False
    simulated: bool = True

    @property
    def cautions(self) -> list[str]:
        """What users must know about narrow bounds."""
        low, high = np.exp(np.abs(self.bounds))
        return [NARROW.format(low, high)] if min(low, high) < WEAK_RATIO else []

    @property
    def limit(self) -> float:
        """The distance beyond which no ratio is given."""
        return self.reach[0] + (VERSION2_FADE if self.mapping.version2 else FADE)

    def llrs(
        self, scores: np.ndarray, scorer: Scorer, enrolled: Enrolled, tests: Embedded, pairs: Pairs
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (trials,) LLRs of the `scores` of the scorer that it was fitted to, and their support.

        That is 1 where both sides are within the calibration's reach, and down to 0 beyond it.
        """
        llrs, support = np.empty(len(scores)), np.empty(len(scores), np.float32)
        hints = scorer.hints(scores, enrolled, tests, pairs)
        for part, known, questioned in self._sides(enrolled, tests, pairs):
            mapped = self.mapping.transform(Scored(scores[part], known, questioned, hints[part]))
            support[part] = self._support(known, questioned)
            llrs[part] = within(self.scale * mapped, *self.bounds) * support[part]
        return llrs + 0.0, support

    def _sides(self, enrolled: Enrolled, tests: Embedded, pairs: Pairs) -> Iterator[tuple[slice, Sides, Sides]]:
        known = self.reference.describe(enrolled.members.measures, enrolled.sizes)
        questioned = self.reference.describe(tests.measures)
        for start in range(0, len(pairs[0]), TRIALS_AT_A_TIME):
            part = slice(start, start + TRIALS_AT_A_TIME)
            yield part, known.take(pairs[0][part]), questioned.take(pairs[1][part])

    def _support(self, known: Sides, questioned: Sides) -> np.ndarray:
        distance, seconds = np.maximum(known.unseen, questioned.unseen), np.minimum(known.seconds, questioned.seconds)
        support = np.interp(distance, [self.reach[0], self.limit], [1, 0]) * np.minimum(seconds / self.reach[1], 1)
        if not self.simulated:  # They may share a channel, and it has not learned how far that misleads.
            support[np.minimum(known.unseen, questioned.unseen) > UNGUARDED_LIMIT] = 0
        return support

    def state(self) -> dict[str, np.ndarray]:
        parts = {name: getattr(self, name).state() for name in ("reference", "mapping")}
        arrays = {name: np.asarray(value) for name, value in vars(self).items() if name not in parts}
        return arrays | {key: array for name, part in parts.items() for key, array in nest(name, part).items()}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        (low, high), (distance, seconds) = (stored(state, name, 1).tolist() for name in ("bounds", "reach"))
        validation, labels = stored(state, "validation", 1), stored(state, "labels", 1, "b")
        if not low <= 0 <= high or seconds <= 0 or len(validation) != len(labels):
            raise InputError("the stored calibration's limits are damaged. Train it again.")
        mapping = ScoreMap.from_state(unnest("mapping", state))
        scale, basis = float(stored(state, "scale", 0)), str(stored(state, "basis", 0, "U"))
        reference = Reference.from_state(unnest("reference", state))
        adapted, simulated = (bool(stored(state, name, 0)) for name in ("adapted", "simulated"))
        limits = (low, high), (distance, seconds)
        return cls(reference, mapping, scale, *limits, validation, labels, basis, adapted, simulated)
