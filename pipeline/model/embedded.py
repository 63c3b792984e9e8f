"""What an extractor makes of recordings: vectors, the measures of their quality, and signatures for copies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .recording import NO_SIGNATURE, Recording

RIPPLE_DB = 5.0
AUDIBLE_DB = (-45.0, -25.0)


class Measures(Mapping[str, np.ndarray]):
    """Quality measures by name, each (recordings, width). It is empty for vectors that came without them.

    Those of the signal are named as in `features.CONDITIONS`. An embedder's own begin with its place: `0/frames`.
    """

    def __init__(self, groups: Mapping[str, np.ndarray] | None = None) -> None:
        self._groups = dict(groups or {})

    def __getitem__(self, name: str) -> np.ndarray:
        return self._groups[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._groups)

    def __len__(self) -> int:
        return len(self._groups)

    def take(self, rows: np.ndarray) -> Measures:
        """Those of some recordings."""
        return Measures({name: part[rows] for name, part in self.items()})

    @property
    def seconds(self) -> np.ndarray:
        """(recordings,): the length of the speech."""
        return self["seconds"][:, 0].astype(float)

    @property
    def noise_db(self) -> np.ndarray:
        """(recordings,): the level of the quiet frames against the loudest; 0 for frame features."""
        return np.nan_to_num(self["levels"][:, 1])

    @property
    def tone_db(self) -> np.ndarray:
        """(recordings,): how far a steady tone stands out of the quiet frames' spectrum; 0 if there is none.

        A tone misleads a scorer far more than broad noise does, unless it is some 40 dB below the speech.
        """
        noise = np.nan_to_num(self["noise"])
        around = sliding_window_view(np.pad(noise, ((0, 0), (2, 2)), "reflect"), 5, axis=1)
        peaks = np.maximum(noise - np.median(around, axis=2) - RIPPLE_DB, 0) * np.interp(noise, AUDIBLE_DB, [0, 1])
        return peaks[:, 1:-1].max(axis=1)  # The outer bands hold rumble and the edge of the band.

    @property
    def ubms(self) -> list[str]:
        """The places of the embedders that have said how well their UBM fits."""
        return [name.removesuffix("/shares") for name in self if name.endswith("/shares")]


@dataclass(frozen=True, eq=False, init=False)
class Embedded:
    """The (recordings, dim) `vectors` and the quality `measures` of some recordings. Indexing selects rows.

    `recordings` are kept only for a scorer that needs them. `signatures` tell copies, and hold no audio. `widths` says
    how many columns each embedder gave. Vectors from a file may lack all but themselves.
    """

    vectors: np.ndarray
    measures: Measures
    recordings: Sequence[Recording]
    signatures: Sequence[np.ndarray]
    widths: Sequence[int]

    def __init__(
        self,
        vectors: np.ndarray,
        measures: Mapping[str, np.ndarray] | None = None,
        recordings: Sequence[Recording] = (),
        signatures: Sequence[np.ndarray] = (),
        widths: Sequence[int] = (),
    ) -> None:
        given = {"vectors": vectors, "recordings": recordings, "signatures": signatures, "widths": widths}
        vars(self).update(given, measures=Measures(measures))

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Sequence[int] | np.ndarray) -> Embedded:
        rows = np.asarray(rows, np.intp)
        recordings = [self.recordings[row] for row in rows.tolist()] if self.recordings else ()
        signatures = [self.signatures[row] for row in rows.tolist()] if self.signatures else ()
        return Embedded(self.vectors[rows], self.measures.take(rows), recordings, signatures, self.widths)

    def signed(self) -> Embedded:
        """With the signatures of its recordings, which a run reads only for those that it scores."""
        return replace(self, signatures=[each.signature() for each in self.recordings])

    def signature(self, row: int) -> np.ndarray:
        """That of one recording; empty if it has none."""
        return self.signatures[row] if self.signatures else NO_SIGNATURE

    @classmethod
    def concat(cls, parts: Sequence[Embedded]) -> Embedded:
        """All the rows of one or more parts."""
        return cls(
            np.concatenate([part.vectors for part in parts]),
            {name: np.concatenate([part.measures[name] for part in parts]) for name in parts[0].measures},
            [recording for part in parts for recording in part.recordings],
            [part.signature(row) for part in parts for row in range(len(part))],
            parts[0].widths,
        )


def columns(rows: np.ndarray, widths: Mapping[str, int]) -> dict[str, np.ndarray]:
    """The groups of columns that lie side by side in `rows`, by name."""
    return dict(zip(widths, np.split(rows, np.cumsum(list(widths.values()))[:-1], axis=1), strict=True))
