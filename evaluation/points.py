"""Operating points: the prior and the costs for which decisions are made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError


@dataclass(frozen=True)
class OperatingPoint:
    """The prior probability of a target, the cost of a miss and the cost of a false alarm."""

    p_target: float
    c_miss: float = 1
    c_fa: float = 1

    def __post_init__(self) -> None:
        if not 0 < self.p_target < 1:
            raise InputError(f"the target prior is {self.p_target}, but must lie between 0 and 1, as 0.01 does.")
        if not (0 < self.c_miss < math.inf and 0 < self.c_fa < math.inf):
            raise InputError(f"the costs are {self.c_miss} and {self.c_fa}, but both must be positive and finite.")

    @property
    def beta(self) -> float:
        """The weight of the false-alarm rate relative to the miss rate."""
        return self.c_fa * (1 - self.p_target) / (self.c_miss * self.p_target)

    @property
    def threshold(self) -> float:
        """The log-likelihood ratio from which accepting has the lower expected cost."""
        return math.log(self.beta)

    def __str__(self) -> str:
        costs = "" if self.c_miss == self.c_fa else f", C_miss {self.c_miss:g}, C_fa {self.c_fa:g}"
        return f"P_target {self.p_target:g}{costs}"


# Where an evaluation has two points, its cost is their mean.
OPERATING_POINTS: dict[str, tuple[OperatingPoint, ...]] = {
    "sre08": (OperatingPoint(0.01, c_miss=10),),
    "sre10": (OperatingPoint(0.001),),
    "sre12": (OperatingPoint(0.01), OperatingPoint(0.001)),
    "sre16": (OperatingPoint(0.01), OperatingPoint(0.005)),
    "voxceleb": (OperatingPoint(0.01),),
    "voxsrc": (OperatingPoint(0.05),),
}

Points = OperatingPoint | Sequence[OperatingPoint] | float | str


def as_points(point: Points) -> tuple[OperatingPoint, ...]:
    """The operating points meant by one point, several, a target prior or a name."""
    if isinstance(point, str):
        if point.lower() not in OPERATING_POINTS:
            raise InputError(f"no operating point is named {point!r}. Choose from {', '.join(OPERATING_POINTS)}.")
        return OPERATING_POINTS[point.lower()]
    if isinstance(point, Sequence):
        return tuple(point)
    return (point if isinstance(point, OperatingPoint) else OperatingPoint(point),)
