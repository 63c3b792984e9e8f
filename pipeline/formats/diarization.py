"""The two files that pyannote's VBx clustering loads."""

from pathlib import Path

import numpy as np

from ...errors import InputError
from ...plda import TrainedBackend
from .archive import write_npz
from .kaldi_plda import exportable_plda

DIARIZATION_FILES = ("xvec_transform.npz", "plda.npz")
# The loader divides by psi and inverts the result, so directions without speaker variance get this share of the most.
PSI_FLOOR = 1e-6


def write_diarization(folder: str | Path, backend: TrainedBackend) -> None:
    """Write `DIARIZATION_FILES`, for a loader that centres, normalises, projects, centres and normalises again.

    With a second mean of zero the first normalisation cancels, so that chain is exactly the back end's own.
    """
    plda, preprocessing = exportable_plda(backend), backend.preprocessing
    if not preprocessing.length_norm:
        raise InputError("diarisation normalises lengths, and this back end does not. Train one with length_norm.")
    transform, psi = plda.diagonalize()
    transform_file, plda_file = (Path(folder) / name for name in DIARIZATION_FILES)
    write_npz(
        transform_file, {"mean1": preprocessing.mean, "lda": preprocessing.projection, "mean2": np.zeros(len(psi))}
    )
    write_npz(plda_file, {"mu": plda.means[0], "tr": transform, "psi": np.maximum(psi, PSI_FLOOR * max(psi[0], 1))})
