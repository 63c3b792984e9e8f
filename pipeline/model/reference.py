"""What a calibration knows about a recording: its length, its noise, and how unlike the reference speech it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...evaluation.familiarity import Familiarity
from ...plda.enrollment import starts_of
from ..formats.archive import nest, unnest
from .embedder import Measures

POPULATIONS = ("plain", "all")
"""The reference recordings as they were given, and those together with any degraded copies that trained the model."""


class Sides(NamedTuple):
    """One side of some trials, as (count,) arrays. A model's values are the means over its recordings.

    `unusual` and `unseen` are distances from the two `POPULATIONS`, in standard deviations of the reference's own.
    """

    recordings: np.ndarray
    seconds: np.ndarray
    noise_db: np.ndarray
    unusual: np.ndarray
    unseen: np.ndarray

    def take(self, rows: np.ndarray) -> "Sides":
        return Sides(*(column[rows] for column in self))


def aspects(measures: Measures) -> dict[str, np.ndarray]:
    """Groups of measures. Each shows another kind of mismatch, and no single one shows them all."""
    groups = {name: measures[name] for name in ("levels", "spectrum", "noise")}
    for name, values in measures.items():
        if name.endswith("/shares"):
            groups[name] = np.sqrt(values)
        elif name.endswith("/likelihood"):
            groups[name] = np.hstack([values, measures[name.replace("likelihood", "offset")]])
    return groups


@dataclass(frozen=True, eq=False)
class Reference:
    """The usual values of each aspect in each population, by names such as `plain/spectrum`."""

    usual: Mapping[str, Familiarity]

    @classmethod
    def fit(cls, measures: Measures, plain: np.ndarray, every: np.ndarray) -> Self:
        """From the rows of `measures` in two masks. Aspects that frame features lack are left out."""
        seconds, usual = measures["seconds"][:, 0], {}
        for aspect, values in aspects(measures).items():
            for population, mask in zip(POPULATIONS, (plain, every), strict=True):
                if (known := mask & np.isfinite(values).all(axis=1)).sum() > 3:
                    usual[f"{population}/{aspect}"] = Familiarity.fit(values[known], seconds[known])
        return cls(usual)

    def distances(self, measures: Measures) -> dict[str, np.ndarray]:
        """Each recording's distance in each aspect; 0 where that was not measured."""
        groups, seconds = aspects(measures), measures["seconds"][:, 0]
        return {
            name: np.nan_to_num(usual.distances(groups[name.partition("/")[2]], seconds))
            for name, usual in self.usual.items()
        }

    def describe(self, measures: Measures, sizes: np.ndarray | None = None) -> Sides:
        """The sides that consecutive runs of `sizes` recordings make; by default each recording is one."""
        seconds, distances = measures["seconds"][:, 0].astype(float), self.distances(measures)
        sizes = np.ones(len(seconds), np.intp) if sizes is None else sizes
        furthest = [
            np.max([np.zeros(len(seconds)), *(z for name, z in distances.items() if name.startswith(each))], axis=0)
            for each in POPULATIONS
        ]
        columns = np.column_stack([seconds, np.nan_to_num(measures["levels"][:, 1]), *furthest])
        total, *sums = np.add.reduceat(columns, starts_of(sizes)).T
        return Sides(sizes, total, *(column / sizes for column in sums))

    def state(self) -> dict[str, np.ndarray]:
        return {key: array for name, each in self.usual.items() for key, array in nest(name, each.state()).items()}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        names = dict.fromkeys(key.rpartition("/")[0] for key in state)
        return cls({name: Familiarity.from_state(unnest(name, state)) for name in names})
