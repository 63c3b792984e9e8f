"""The path from a file to a vector, which the model owns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import features
from ...errors import InputError
from ..formats.digests import digest
from .embedded import Embedded, columns
from .embedder import Embedder
from .recording import Intake, Origin, Recording

Via = Callable[[Embedder, Sequence[Any]], Embedded]
"""What stands between an extractor and each of its embedders, such as a run's cache."""


@dataclass(frozen=True, eq=False)
class Extractor:
    """An `intake`, and the `embedders` whose vectors are joined.

    `aliases` gives the fingerprint under which a stored model knew the very same extractor, by the digest that it has
    today. So the vectors and galleries of that model stay valid.
    """

    intake: Intake
    embedders: Sequence[Embedder]
    aliases: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        """Of the embedders and the intake's settings.

        The speech detector's weights are left out, so that a better detector does not shut users out of their
        galleries. A model that was made with another one gets a caution when it is loaded.
        """
        parts = [each.fingerprint for each in self.embedders]
        if self.embedders and self.intake != Intake(self.embedders[0].sample_rate):  # The usual one follows from them.
            parts.append(repr(self.intake))
        return digest(parts)

    @property
    def fingerprint(self) -> str:
        """What vectors and galleries are marked with, so that those of two extractors are never mixed."""
        return self.aliases.get(self.digest, self.digest)

    def known_as(self, fingerprint: str) -> Extractor:
        """The same extractor under the fingerprint that it was stored with."""
        return replace(self, aliases={self.digest: fingerprint})

    def open(self, origin: Origin) -> Recording:
        """A recording, of which nothing is read yet."""
        return Recording(origin, self.intake)

    def embed(self, recordings: Sequence[Recording], via: Via | None = None) -> Embedded:
        """The joined vectors and the measures of a batch of usable recordings."""
        parts = [via(each, recordings) if via else each.embed(recordings) for each in self.embedders]
        measures = columns(np.array([each.conditions() for each in recordings]), features.CONDITIONS)
        for place, part in enumerate(parts):
            measures |= {f"{place}/{name}": values for name, values in part.measures.items()}
        vectors = [part.vectors for part in parts]
        return Embedded(np.hstack(vectors), measures, recordings, widths=[part.shape[1] for part in vectors])

    def embed_usable(self, recordings: Iterable[Recording], *, keep: bool) -> tuple[Embedded | None, dict[int, str]]:
        """What `embed` gives for any number of recordings, signed; and each unusable one's fault, by its place.

        Unless told to `keep` them, it lets each batch's audio go.
        """
        faults: dict[int, str] = {}
        parts = [replace(part, recordings=part.recordings if keep else ()) for part in self._parts(recordings, faults)]
        return Embedded.concat(parts) if parts else None, faults

    def _parts(self, recordings: Iterable[Recording], faults: dict[int, str]) -> Iterator[Embedded]:
        from ...ubm.threads import thread_map  # Late, so that scoring stored vectors does not load it.

        batch, filled = [], 0.0
        for place, result in enumerate(thread_map(self._prepare, recordings)):
            if isinstance(result, str):
                faults[place] = result
                continue
            batch.append(result)
            filled += max(each.batch_share(2 * result.seconds) for each in self.embedders)  # The samples are held too.
            if filled >= 1:
                yield self.embed(batch).signed()
                batch, filled = [], 0.0
        if batch:
            yield self.embed(batch).signed()

    def _prepare(self, recording: Recording) -> Recording | str:
        """The recording with all its reading done, or what is wrong with it."""
        try:
            for embedder in self.embedders:
                embedder.prepare(recording)
            recording.conditions()
            recording.signature()
        except InputError as error:
            return str(error) if str(error).startswith(recording.name) else f"{recording.name}: {error}"
        return recording
