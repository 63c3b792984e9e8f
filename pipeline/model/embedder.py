"""Where audio becomes a vector: what every kind of embedder has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ...errors import InputError
from ..formats.digests import digest, digest_arrays
from .embedded import Embedded
from .recording import Recording


class Unavailable(InputError):
    """A stored model is sound, but needs code that is not installed or was not handed in."""


def is_users_class(cls: type) -> bool:
    """Whether it was defined outside ivkit, so that a stored model cannot find it by itself."""
    return not cls.__module__.startswith("ivkit.")


class Embedder(ABC):
    """Turns recordings into vectors. A subclass names its `kind`, under which `model.npz` stores its `state`."""

    kind: ClassVar[str]
    derived: ClassVar[tuple[str, ...]] = ()
    """How the names begin of arrays in `state` that follow from the others, and are stored only to save time."""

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

    @property
    def has_own_code(self) -> bool:
        """Whether it runs a user's code, which no file holds."""
        return is_users_class(type(self))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the state, and of a user's own code, so that vectors of two embedders are never mixed."""
        state = {name: array for name, array in self.state().items() if not name.startswith(self.derived)}
        parts = [self.kind, digest_arrays(state)]
        if is_users_class(type(self)):
            from ..corpora import code_digest  # Late, as the corpus readers are slow to load.

            parts.append(code_digest(type(self)))
        return digest(parts)

    def batch_share(self, seconds: float) -> float:
        """The share of one batch's memory that a recording of this length takes."""
        return max(1 / 511, seconds / 3600)

    def release(self) -> None:  # noqa: B027
        """Free working memory that the next `embed` can make again."""
