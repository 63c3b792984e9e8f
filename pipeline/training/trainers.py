"""What gives a system its embedders."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from ..model.embedder import Embedder
from ..model.recording import Analyzer
from .experiment import Experiment
from .recordings import Usable
from .sizes import PROGRAM_BYTES, ROW_BYTES, Needs


class Trainer(ABC):
    """Makes an embedder from a system's utterances. The stage `features` runs its `front_ends` beforehand."""

    front_ends: Sequence[Analyzer] = ()

    @property
    def sample_rate(self) -> int | None:
        """The rate in Hz at which its embedder will hear, if that is known before it is trained."""
        return self.front_ends[0].sample_rate if self.front_ends else None

    @abstractmethod
    def fit(self, experiment: Experiment, usable: Usable) -> Embedder:
        """The embedder that the rows' roles train, from the cache where it can be."""

    def sized(self, experiment: Experiment, usable: Usable) -> Self:
        """A trainer with the sizes that the data support."""
        return self

    def needs(self, experiment: Experiment, table: pl.DataFrame) -> Needs:
        """The memory and disk that training on `table` and embedding it take."""
        return Needs(PROGRAM_BYTES + 4 * ROW_BYTES * table.height, ROW_BYTES * table.height)

    def is_oversized(self, table: pl.DataFrame) -> bool:
        """Whether it has so few utterances for its size that leaving some out would make quite another embedder."""
        return False

    def work(self, table: pl.DataFrame) -> float:
        """Roughly the operations of `fit` that depend on the rows with the role `extractor`; 0 if none do."""
        return 0


@dataclass
class Pretrained(Trainer):
    """An embedder that needs no training."""

    embedder: Embedder

    @property
    def sample_rate(self) -> int:
        return self.embedder.sample_rate

    def fit(self, experiment: Experiment, usable: Usable) -> Embedder:
        return self.embedder
