"""The i-vector embedder: a front end, a UBM and an extractor."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ...errors import InputError
from ...features import FrameFunction, FrontEnd
from ...features.front_end import MelBanks
from ...ivector import IVectorExtractor
from ...ubm import UBM, Statistics
from ...ubm.occupancy import component_groups
from ...ubm.statistics import collect
from ..formats.archive import nest, unnest
from .embedded import Embedded
from .embedder import Embedder
from .recording import Analyzer, Recording

BATCH_STATISTICS_BYTES = 260e6


@dataclass(eq=False)
class IVectors(Embedder):
    """There is no front end if the user brought frame features. GMM-UBM scoring needs no extractor."""

    kind: ClassVar[str] = "ivectors"
    derived: ClassVar[tuple[str, ...]] = ("mel/",)
    front_end: Analyzer | None
    ubm: UBM
    extractor: IVectorExtractor | None = None

    @property
    def sample_rate(self) -> int:
        return (self.front_end or FrontEnd).sample_rate

    @property
    def has_own_code(self) -> bool:
        return isinstance(self.front_end, FrameFunction) or super().has_own_code

    def prepare(self, recording: Recording) -> None:
        found, dim = recording.frames(self.front_end).shape[1], self.ubm.mixture_.means.shape[1]
        if found != dim:
            raise InputError(f"it has {found} columns. Give one channel, or features of {dim} dimensions.")

    def statistics(self, recordings: Sequence[Recording], jobs: int | None = None) -> Statistics:
        """The Baum-Welch statistics of each recording."""
        frames = [recording.frames(self.front_end) for recording in recordings]
        return collect(self.ubm.mixture_, frames, jobs, self.ubm.device)

    def embed(self, recordings: Sequence[Recording], jobs: int | None = None) -> Embedded:
        return self.embed_statistics(self.statistics(recordings, jobs), jobs)

    def embed_statistics(self, batch: Statistics, jobs: int | None = None) -> Embedded:
        """The measures say how well the UBM fits: the frames' count and mean log-likelihood, how far they lie off their
        components' means, and their shares among groups of components.
        """
        vectors, frames = np.empty((len(batch), 0), np.float32), batch.counts.sum(axis=1, keepdims=True)
        if self.extractor:
            self.extractor.jobs = jobs
            vectors = self.extractor.transform(batch)
        likelihood = (batch.log_likelihoods[:, None] / frames).astype(np.float32)
        weights = 1 / (batch.counts + 1)
        offset = np.vecdot(np.vecdot(batch.sums, batch.sums), weights) / np.vecdot(batch.counts, weights)
        offset = np.log(offset[:, None] / batch.shape[2] + 1e-6)
        shares = batch.counts @ self.groups / frames
        return Embedded(vectors, {"frames": frames, "likelihood": likelihood, "offset": offset, "shares": shares})

    @cached_property
    def groups(self) -> np.ndarray:
        """(components, groups): 1 where a component belongs to a group of neighbours."""
        return component_groups(self.ubm.mixture_)

    def batch_share(self, seconds: float) -> float:
        return max(1 / 511, seconds / 10_000, 4 * self.ubm.mixture_.means.size / BATCH_STATISTICS_BYTES)

    def release(self) -> None:
        if self.extractor:
            self.extractor.release()

    def state(self) -> dict[str, np.ndarray]:
        extractor = self.extractor.state() if self.extractor else {}
        front_end = np.array(json.dumps(describe(self.front_end)))
        state = {"front_end": front_end, **nest("ubm", self.ubm.state()), **nest("extractor", extractor)}
        if isinstance(self.front_end, FrontEnd):
            state |= nest("mel", self.front_end.mel_banks._asdict())
        return state

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray], own: Mapping[str, Any]) -> Self:
        settings, extractor = json.loads(str(state["front_end"])) or {}, unnest("extractor", state)
        if "function" in settings:
            front_end = own.get(settings["function"])
        elif banks := unnest("mel", state):
            front_end = FrontEnd(**settings).with_mel_banks(MelBanks(**banks))
        else:
            front_end = FrontEnd(**settings) if settings else None
        ubm = UBM.from_state(unnest("ubm", state))
        return cls(front_end, ubm, IVectorExtractor.from_state(extractor) if extractor else None)


def describe(front_end: Analyzer | None) -> dict[str, Any] | None:
    """What models and cache keys hold of a front end."""
    if isinstance(front_end, FrameFunction):
        from ..corpora import code_digest  # Late, as the corpus readers are slow to load.

        code = code_digest(front_end.function)
        return {"function": front_end.name, "sample_rate": front_end.sample_rate, "code": code}
    return front_end and asdict(front_end)
