"""Back end files: ours, the one inside a run's model.npz, or Kaldi's."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...plda import TrainedBackend
from .archive import nest, read_arrays, unnest, write_arrays
from .kaldi_plda import read_kaldi_plda


@dataclass(frozen=True, eq=False)
class StoredBackend:
    """A back end, the fingerprint of its vectors' extractor, and a 64-bit digest of each vector that trained it."""

    backend: TrainedBackend
    fingerprint: str | None = None
    training_digests: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))


def read_backend(path: str | Path) -> StoredBackend:
    """Read any of the three kinds. The content says which, not the name."""
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            return StoredBackend(read_kaldi_plda(path))
    arrays = read_arrays(path, ("backend", "model"))
    try:
        backend = TrainedBackend.from_state(unnest("backend", arrays))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    digests = arrays.get("training_digests", np.empty(0, np.uint64))
    if digests.dtype != np.uint64:
        raise InputError(f"{path}: the stored model is damaged: 'training_digests' has a wrong type. Train it again.")
    return StoredBackend(backend, str(arrays.get("fingerprint", "")) or None, digests)


def write_backend(path: str | Path, stored: StoredBackend) -> None:
    facts = {"fingerprint": stored.fingerprint or "", "training_digests": stored.training_digests}
    backend = stored.backend
    version = 1 if backend.cohort_speakers is None and not backend.average_raw else 2
    write_arrays(path, "backend", {**nest("backend", backend.state()), **facts}, version)
