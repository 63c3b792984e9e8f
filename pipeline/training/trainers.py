"""What gives a system its embedders."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from ...errors import InputError
from ..corpora import with_role
from ..engine.run import Stopped
from ..model.embedder import Embedder
from ..model.recording import Analyzer
from .experiment import Experiment
from .recordings import Cached
from .sizes import PROGRAM_BYTES, ROW_BYTES, Needs

Names = Sequence[str] | pl.Series | pl.DataFrame
"""Utterances, by identifier or as rows of the table."""


def identifiers(names: Names) -> list[str]:
    return names["id"].to_list() if isinstance(names, pl.DataFrame) else list(names)


@dataclass(frozen=True)
class Usable:
    """The usable rows of a table, and their recordings."""

    table: pl.DataFrame
    recordings: Mapping[str, Cached]

    def of(self, names: Names) -> list[Cached]:
        """The recordings of some rows."""
        names = identifiers(names)
        if lacking := [name for name in names if name not in self.recordings]:
            if self.table["id"].is_in(pl.Series(lacking).implode()).any():
                raise Stopped  # Only a dry run has usable rows without a recording.
            raise InputError(f"The system has no usable utterance '{lacking[0]}'. See its `utterances` and `skipped`.")
        return [self.recordings[name] for name in names]

    def training(self, role: str) -> list[Cached]:
        """The recordings of the rows with a training role."""
        rows = with_role(self.table, role)
        if rows.height < 2:
            raise InputError(
                f"{rows.height} usable utterances have the role {role}, and it needs at least 2. Add speech."
            )
        return self.of(rows)


class Trainer(ABC):
    """Makes an embedder from a system's utterances. The stage `features` runs its `front_ends` beforehand."""

    front_ends: Sequence[Analyzer] = ()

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

    def fit(self, experiment: Experiment, usable: Usable) -> Embedder:
        return self.embedder
