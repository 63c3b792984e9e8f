"""Model sizes that a corpus can support, and the memory and disk that they need."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ...errors import InputError
from ...features import FrontEnd
from ...ivector.kernels import BATCH_UTTERANCES
from ..corpora import durations, with_role
from ..corpora.locations import is_frames
from ..engine.progress import size_text
from ..formats.memory import require_memory
from ..model.recording import Analyzer
from ..settings import Settings

FRAMES_PER_COMPONENT = {"diagonal": 1000, "full": 24_000}
UTTERANCES_PER_DIM = 5
PROGRAM_BYTES = 0.5e9
VECTOR_BYTES = 32  # For each value of a vector, with the back end's float64 copies.
ROW_BYTES = 4000  # What a run holds, and stores, about an utterance beside its arrays.
MAX_STORED_FEATURES_BYTES = 20e9
SPEECH_SHARES = {"vq": 0.55, "ltsd": 0.8, "energy": 0.85}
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


def ivector_needs(settings: Settings, table: pl.DataFrame) -> Needs:
    """For the statistics, the extractor and the i-vectors of `table`."""
    components, frame_dim, dim = settings.ubm.components, settings.features.dim, settings.ivector.dim
    triangle, supervector = 2 * dim * (dim + 1), 4 * components * frame_dim
    memory = 2 * components * triangle + 3 * supervector * dim + BATCH_UTTERANCES * (triangle + 2 * supervector)
    statistics = 2 * components * (frame_dim + 3) * with_role(table, "extractor").height
    disk = statistics + supervector * dim + (4 * dim + ROW_BYTES / 4) * table.height
    return Needs(PROGRAM_BYTES + memory + (VECTOR_BYTES * dim + ROW_BYTES) * table.height, disk)


def total_seconds(table: pl.DataFrame) -> float:
    """The length of the audio in `table`, judged from a sample of its rows."""
    seconds = []
    for row in table.sample(min(table.height, SAMPLED_ROWS), seed=0).iter_slices(1):
        try:
            seconds.extend(durations(row))
        except InputError, OSError:
            continue  # The features stage names every unusable file at once.
    return table.height * sum(seconds) / max(1, len(seconds))


def cepstra_bytes(front_ends: Sequence[Analyzer], table: pl.DataFrame) -> float:
    """The room that the cepstra of `table` take. The user's own frame features are not stored again."""
    sizes = (each if isinstance(each, FrontEnd) else FrontEnd(shift_ms=10) for each in front_ends)
    rate = sum(2 * (each.cepstra + 1) * 1000 / each.shift_ms for each in sizes)
    return 0 if table.is_empty() or is_frames(table["path"][0]) else rate * total_seconds(table)


def require_room(needs: Needs) -> None:
    """Refuse a job that this machine's memory cannot hold."""
    require_memory(needs.memory - PROGRAM_BYTES, "A run of these sizes", "Lower ivector.dim or ubm.components.")


def require_disk(cache: Path, needed: float) -> None:
    """Refuse to begin work whose files will not fit."""
    if needed > (free := shutil.disk_usage(next(folder for folder in cache.parents if folder.exists())).free):
        raise InputError(
            f"This run needs about {size_text(needed)} of disk, and {cache.parent} has {size_text(free)} free. "
            "Use another --exp-dir, or run `ivkit clean`."
        )
