"""Where audio becomes a vector: what every kind of embedder has, and several joined into one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ...errors import InputError
from ..formats.digests import digest, digest_arrays
from .recording import Recording

Measures = Mapping[str, np.ndarray]
"""Quality measures by name, each (recordings, width)."""


class Unavailable(InputError):
    """A stored model is sound, but needs code that is not installed or was not handed in."""


@dataclass(frozen=True, eq=False)
class Embedded:
    """The (recordings, dim) `vectors` and the quality `measures` of some recordings. Indexing selects rows.

    Vectors from a file have no `recordings`, and may have no measures.
    """

    vectors: np.ndarray
    measures: Measures = field(default_factory=dict)
    recordings: Sequence[Recording] = ()

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Sequence[int] | np.ndarray) -> "Embedded":
        rows = np.asarray(rows, np.intp)
        recordings = [self.recordings[row] for row in rows.tolist()] if self.recordings else ()
        return Embedded(self.vectors[rows], {name: part[rows] for name, part in self.measures.items()}, recordings)

    @classmethod
    def concat(cls, parts: Sequence["Embedded"]) -> "Embedded":
        """All the rows of one or more parts."""
        measures = {name: np.concatenate([part.measures[name] for part in parts]) for name in parts[0].measures}
        recordings = [recording for part in parts for recording in part.recordings]
        return cls(np.concatenate([part.vectors for part in parts]), measures, recordings)


def columns(rows: np.ndarray, widths: Mapping[str, int]) -> dict[str, np.ndarray]:
    """The groups of columns that lie side by side in `rows`, by name."""
    return dict(zip(widths, np.split(rows, np.cumsum(list(widths.values()))[:-1], axis=1), strict=True))


class Embedder(ABC):
    """Turns recordings into vectors. A subclass names its `kind`, under which `model.npz` stores its `state`."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def sample_rate(self) -> int:
        """The rate that it needs of a recording, in Hz."""

    @abstractmethod
    def prepare(self, recording: Recording) -> None:
        """Read the recording and raise `InputError` if it is unusable, so that `embed` cannot fail for one of many."""

    @abstractmethod
    def embed(self, recordings: Sequence[Recording], jobs: int | None = None) -> Embedded:
        """A vector for each of a batch of recordings, on `jobs` threads, with any measures that only it can give."""

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """All that decides its vectors, as plain arrays."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: Mapping[str, np.ndarray], own: Mapping[str, Any]) -> Self:
        """The embedder that `state` describes. `own` has the user's functions by name, which no file can hold."""

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the state, and of a user's own code, so that vectors of two embedders are never mixed."""
        parts = [self.kind, digest_arrays(self.state())]
        if not type(self).__module__.startswith("ivkit."):
            from ..corpora import code_digest  # Late, as the corpus readers are slow to load.

            parts.append(code_digest(type(self)))
        return digest(parts)

    def batch_share(self, seconds: float) -> float:
        """The share of one batch's memory that a recording of this length takes."""
        return max(1 / 511, seconds / 3600)

    def release(self) -> None:  # noqa: B027
        """Free working memory that the next `embed` can make again."""


def join(parts: Iterable[Embedded], conditions: Measures, recordings: Sequence[Recording]) -> Embedded:
    """What several embedders made of the same recordings, side by side. Their measures are named `0/...`, `1/...`."""
    parts = list(parts)
    own = {f"{number}/{name}": values for number, part in enumerate(parts) for name, values in part.measures.items()}
    return Embedded(np.hstack([part.vectors for part in parts]), {**conditions, **own}, recordings)
