"""What a calibration knows about a recording: its length, its noise, and how unlike the reference speech it is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ...errors import InputError
from ...evaluation.calibration import stored
from ...evaluation.familiarity import Familiarity
from ...plda.enrollment import starts_of
from ..formats.archive import nest, unnest
from .embedded import Measures

POPULATIONS = ("plain", "all")
"""The reference recordings as they were given, and those together with any degraded copies that trained the model."""

VERSION2_LONGEST_S = 20.0
"""The `longest_s` of references in format version 2, which did not store theirs."""

GROWTHS = (0.75, 1.0)
"""How far a recording's frames lie off the UBM's means, beyond chance, grows with a power of its length: the first
for usual speech, and the second for a voice that never varies. A long recording gets the benefit of the doubt.
"""


class Sides(NamedTuple):
    """One side of some trials, as (count,) arrays. A model's values are the means over its recordings.

    `unusual` and `unseen` are distances from the two `POPULATIONS`, in standard deviations of the reference's own.
    """

    recordings: np.ndarray
    seconds: np.ndarray
    noise_db: np.ndarray
    tone_db: np.ndarray
    unusual: np.ndarray
    unseen: np.ndarray

    def take(self, rows: np.ndarray) -> Sides:
        return Sides(*(column[rows] for column in self))


def aspects(measures: Measures, longest_s: float, growth: float = GROWTHS[0]) -> dict[str, np.ndarray]:
    """Groups of measures. Each shows another kind of mismatch, and no single one shows them all.

    Every speaker lies a little off the UBM, and more speech shows that more clearly. That is no mismatch, so a
    recording of over `longest_s` gets the offset that it would have at that length.
    """
    share = np.minimum(longest_s / np.maximum(measures.seconds, 0.5), 1)[:, None] ** growth
    groups = {name: measures[name] for name in ("levels", "spectrum", "noise", "voicing") if name in measures}
    for place in measures.ubms:
        offset = np.log1p(np.expm1(measures[f"{place}/offset"]) * share)
        groups[f"{place}/likelihood"] = np.hstack([measures[f"{place}/likelihood"], offset])
        groups[f"{place}/shares"] = np.sqrt(measures[f"{place}/shares"])
    return groups


@dataclass(frozen=True, eq=False)
class Reference:
    """The usual values of each aspect in each population, by names such as `plain/spectrum`.

    `longest_s` is the length that few of its recordings exceed. It cannot say how little longer ones
    stray, so they may stray as far.
    """

    usual: Mapping[str, Familiarity]
    longest_s: float

    @classmethod
    def fit(cls, measures: Measures, plain: np.ndarray, every: np.ndarray) -> Self:
        """From the rows of `measures` in two masks. Aspects that frame features lack are left out."""
        seconds, usual = measures.seconds, {}
        longest_s = float(np.quantile(seconds[plain], 0.9)) + 0.5
        for aspect, values in aspects(measures, longest_s).items():
            for population, mask in zip(POPULATIONS, (plain, every), strict=True):
                if (known := mask & np.isfinite(values).all(axis=1)).sum() > 3:
                    usual[f"{population}/{aspect}"] = Familiarity.fit(values[known], seconds[known])
        return cls(usual, longest_s)

    def adapted(self, measures: Measures, speakers: np.ndarray) -> Self:
        """The reference for recordings like those of a few (count,) speakers.

        They are too few to show how the measures vary together, so it keeps that. It moves to their mean, and widens
        if they stray further than it expects.
        """
        groups, seconds, usual = aspects(measures, self.longest_s), np.minimum(measures.seconds, self.longest_s), {}
        for name in (name.partition("/")[2] for name in self.usual if name.startswith("plain/")):
            known, plain = np.isfinite(groups[name]).all(axis=1), self.usual[f"plain/{name}"]
            shift, wider = np.zeros_like(plain.mean), 0.0
            if len(np.unique(speakers[known])) > 1:
                shift = plain.shift_to(groups[name][known], speakers[known])
                distances = plain.moved(shift).distances(groups[name][known], seconds[known])
                wider = max(distances.mean() * plain.usual[2], 0)
            usual |= {f"{each}/{name}": self.usual[f"{each}/{name}"].moved(shift, wider) for each in POPULATIONS}
        return replace(self, usual=usual)

    def distances(self, measures: Measures) -> dict[str, np.ndarray]:
        """Each recording's distance in each aspect that was measured; 0 where it could not be."""
        try:
            growths = GROWTHS if (measures.seconds > self.longest_s).any() else GROWTHS[:1]
            found = [self._distances(measures, growth) for growth in growths]
        except KeyError, ValueError:
            raise InputError("the vectors' quality measures do not fit this model. Extract them again.") from None
        return {name: np.min([each[name] for each in found], axis=0) for name in found[0]}

    def _distances(self, measures: Measures, growth: float) -> dict[str, np.ndarray]:
        groups, seconds = aspects(measures, self.longest_s, growth), np.minimum(measures.seconds, self.longest_s)
        return {
            name: np.nan_to_num(usual.distances(groups[aspect], seconds))
            for name, usual in self.usual.items()
            if (aspect := name.partition("/")[2]) in groups or aspect != "voicing"  # Format version 2 lacks that.
        }

    def describe(self, measures: Measures, sizes: np.ndarray | None = None) -> Sides:
        """The sides that consecutive runs of `sizes` recordings make; by default each recording is one."""
        seconds, distances = measures.seconds, self.distances(measures)
        sizes = np.ones(len(seconds), np.intp) if sizes is None else sizes
        furthest = [
            np.max([np.zeros(len(seconds)), *(z for name, z in distances.items() if name.startswith(each))], axis=0)
            for each in POPULATIONS
        ]
        columns = np.column_stack([seconds, measures.noise_db, measures.tone_db, *furthest])
        total, *sums = np.add.reduceat(columns, starts_of(sizes)).T
        return Sides(sizes, total, *(column / sizes for column in sums))

    def state(self) -> dict[str, np.ndarray]:
        arrays = {key: array for name, each in self.usual.items() for key, array in nest(name, each.state()).items()}
        return arrays | {"longest_s": np.array(self.longest_s)}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        names = dict.fromkeys(key.rpartition("/")[0] for key in state if "/" in key)
        usual = {name: Familiarity.from_state(unnest(name, state)) for name in names}
        return cls(usual, float(stored(state, "longest_s", 0)))
