"""Back end files: ours, the one inside a run's model.npz, or Kaldi's file or folder."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...plda import TrainedBackend
from .archive import nest, read_arrays, unnest, write_arrays
from .kaldi_plda import read_kaldi_folder, read_kaldi_plda


@dataclass(frozen=True, eq=False)
class StoredBackend:
    """A back end, the fingerprint of its vectors' extractor, and a 64-bit digest of each vector that trained it."""

    backend: TrainedBackend
    fingerprint: str | None = None
    training_digests: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))


def read_backend(path: str | Path) -> StoredBackend:
    """Read any of these kinds. The content says which, not the name."""
    if Path(path).is_dir():
        return StoredBackend(read_kaldi_folder(Path(path)))
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            return StoredBackend(read_kaldi_plda(path))
    arrays = read_arrays(path, ("backend", "model"))
    if "facts" in arrays and "backend/mean" not in arrays:
        raise InputError(f"{path} has no back end for vectors: it scores by GMM-UBM or in a recipe's own way.")
    try:
        backend = TrainedBackend.from_state(unnest("backend", arrays))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    digests = arrays.get("training_digests", np.empty(0, np.uint64))
    if digests.dtype != np.uint64:
        raise InputError(f"{path}: the stored model is damaged: 'training_digests' has a wrong type. Train it again.")
    return StoredBackend(backend, str(arrays.get("fingerprint", "")) or None, digests)


def write_backend(path: str | Path, stored: StoredBackend) -> None:
    """Write a file for `read_backend` and for `ivkit backend score`."""
    facts = {"fingerprint": stored.fingerprint or "", "training_digests": stored.training_digests}
    backend = stored.backend
    version = 1 if backend.cohort_speakers is None and not backend.average_raw else 2
    write_arrays(path, "backend", {**nest("backend", backend.state()), **facts}, version)
