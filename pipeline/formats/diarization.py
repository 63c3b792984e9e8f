"""The two files that pyannote's VBx clustering loads."""

import io
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...plda import TrainedBackend
from .archive import save_npz
from .exports import write_export
from .kaldi_plda import exportable_plda

# The loader divides by psi and inverts the result, so directions without speaker variance get this share of the most.
PSI_FLOOR = 1e-6


def write_diarization(folder: str | Path, backend: TrainedBackend) -> list[str]:
    """Write the files for a loader that centres, normalises, projects, centres and normalises again; return notes.

    With a second mean of zero the first normalisation cancels, so that chain is exactly the back end's own.
    """
    plda, preprocessing = exportable_plda(backend), backend.preprocessing
    if not preprocessing.length_norm:
        raise InputError("diarisation normalises lengths, and this back end does not. Train one with length_norm.")
    transform, psi = plda.diagonalize()
    # The loader inverts the covariances. Without whitening they span so many orders of magnitude that it gets negative
    # variances, unless the within-speaker one is diagonal. A rotation makes it so, and changes no length.
    rotation = np.linalg.eigh(plda.covariances[0]).eigenvectors
    lda, psi = preprocessing.projection @ rotation, np.maximum(psi, PSI_FLOOR * max(psi[0], 1))
    first, second = io.BytesIO(), io.BytesIO()
    save_npz(first, {"mean1": preprocessing.mean, "lda": lda, "mean2": np.zeros(len(psi))})
    save_npz(second, {"mu": plda.means[0] @ rotation, "tr": transform @ rotation, "psi": psi})
    names = write_export(
        Path(folder), "pyannote", {"xvec_transform.npz": first.getvalue(), "plda.npz": second.getvalue()}
    )
    notes = [f"Wrote {', '.join(names)} in {folder}."]
    if backend.kaldi_length_norm:
        notes.append("Kaldi's second length normalisation is not exported.")
    return notes
