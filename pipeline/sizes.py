"""Model sizes that a corpus can support, and the memory and disk that they need."""

import shutil
from pathlib import Path
from typing import NamedTuple

import polars as pl
import psutil

from ..errors import InputError
from ..ivector.extractor import BATCH_UTTERANCES
from .corpora import durations, with_role
from .progress import size_text
from .settings import Settings

FRAMES_PER_COMPONENT = {"diagonal": 1000, "full": 24_000}
UTTERANCES_PER_DIM = 5
PROGRAM_BYTES = 0.5e9
VECTOR_BYTES = 32  # For each value of a vector, with the back end's float64 copies.
SPEECH_SHARE = 0.8
SAMPLED_ROWS = 100


def supported_sizes(
    settings: Settings, frames: int, frame_dim: int, utterances: int, given: frozenset[str]
) -> dict[str, int]:
    """Lower sizes, by dotted name, for those that the training set cannot support and the user did not set."""
    components = settings.ubm.components
    if "ubm.components" not in given:
        components = min(
            components, 1 << max(1, (frames // FRAMES_PER_COMPONENT[settings.ubm.covariance]).bit_length() - 1)
        )
    dim = settings.ivector.dim
    if "ivector.dim" not in given:
        dim = min(dim, max(2, utterances // UTTERANCES_PER_DIM, settings.plda.lda_dim or 0), components * frame_dim)
    sizes, current = {"ubm.components": components, "ivector.dim": dim}, settings.flat()
    return {name: size for name, size in sizes.items() if size != current[name]}


class Needs(NamedTuple):
    """Estimates in bytes: the peak of memory, and the cache when complete."""

    memory: float
    disk: float

    @classmethod
    def of(cls, settings: Settings, table: pl.DataFrame) -> "Needs":
        """For a system on `table`, whose length is judged from a sample of its rows."""
        components, frame_dim, dim = settings.ubm.components, settings.features.dim, settings.ivector.dim
        triangle, supervector = 2 * dim * (dim + 1), 4 * components * frame_dim
        memory = 2 * components * triangle + 3 * supervector * dim + BATCH_UTTERANCES * triangle
        seconds = []
        for row in table.gather_every(1 + table.height // SAMPLED_ROWS).iter_slices(1):
            try:
                seconds.extend(durations(row))
            except (InputError, OSError):
                continue  # The features stage names every unusable file at once.
        frames = table.height * sum(seconds) / max(1, len(seconds)) * SPEECH_SHARE * 1000 / settings.features.shift_ms
        disk = 4 * frames * frame_dim + supervector * (with_role(table, "extractor").height + 3 * dim)
        return cls(PROGRAM_BYTES + memory + VECTOR_BYTES * dim * table.height, disk + 4 * dim * table.height)

    def require(self, cache: Path) -> None:
        """Refuse a job that this machine cannot hold. What is in `cache` counts as room, as most of it is reused."""
        memory = psutil.virtual_memory().total
        if self.memory > memory:
            raise InputError(
                f"These sizes need about {size_text(self.memory)} of memory, and this machine has {size_text(memory)}. "
                "Lower ivector.dim or ubm.components."
            )
        free = shutil.disk_usage(next(folder for folder in cache.parents if folder.exists())).free
        if self.disk > free and self.disk > free + sum(path.stat().st_size for path in cache.rglob("*.bin")):
            raise InputError(
                f"This run needs about {size_text(self.disk)} of disk, and {cache.parent} has {size_text(free)} free. "
                "Use another --exp-dir, or run `ivkit clean`."
            )
