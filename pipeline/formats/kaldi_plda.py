"""Kaldi's PLDA models: a mean, a transform that makes the within-speaker covariance I, and the between-speaker psi."""

from pathlib import Path

import numpy as np

from ...errors import InputError
from ...plda import PLDA, Preprocessing, TrainedBackend
from ...plda.validation import first_unusable_row
from .atomic import replacing
from .kaldi import BINARY_MARK, encode_array, open_kaldi

KALDI_FILES = ("mean.vec", "transform.mat", "plda")


def read_kaldi_plda(path: str | Path) -> TrainedBackend:
    """A binary or text model, as a back end that scores like ivector-plda-scoring with its default options."""
    with open_kaldi(Path(path)) as reader:
        binary = reader.is_binary()
        if reader.token("an ivkit back end or a Kaldi PLDA model") != b"<Plda>":
            raise reader.fault("expected an ivkit back end or a Kaldi PLDA model")
        mean, transform, psi = (reader.array(binary).astype(np.float64) for _ in range(3))
        if reader.token("</Plda>") != b"</Plda>":
            raise reader.fault("expected </Plda>")
        dim = mean.size
        if not dim or (mean.shape, transform.shape, psi.shape) != ((dim,), (dim, dim), (dim,)):
            raise reader.fault(f"the shapes {mean.shape}, {transform.shape} and {psi.shape} do not fit together")
        impossible = reader.fault("the model holds impossible values")
    if first_unusable_row(np.vstack([mean, transform, psi])) is not None or psi.min() < -1e-6:
        raise impossible
    try:
        with np.errstate(all="ignore"):
            basis = np.linalg.inv(transform)
            plda = PLDA.from_state(PLDA.plain(mean, basis * np.sqrt(np.maximum(psi, 0)), basis @ basis.T).state())
    except (InputError, np.linalg.LinAlgError):
        raise impossible from None
    unchanged = Preprocessing(np.zeros(dim), np.eye(dim), length_norm=False)
    return TrainedBackend(preprocessing=unchanged, plda=plda, kaldi_length_norm=True)


def write_kaldi_plda(folder: str | Path, backend: TrainedBackend) -> None:
    """Write `KALDI_FILES`: for ivector-subtract-global-mean, transform-vec and ivector-plda-scoring."""
    plda = exportable_plda(backend)
    objects = (
        encode_array(backend.preprocessing.mean),
        encode_array(backend.preprocessing.projection.T),
        b"<Plda> " + b"".join(map(encode_array, (plda.means[0], *plda.diagonalize()))) + b"</Plda> ",
    )
    for name, content in zip(KALDI_FILES, objects, strict=True):
        with replacing(Path(folder) / name) as partial:
            partial.write_bytes(BINARY_MARK + content)


def exportable_plda(backend: TrainedBackend) -> PLDA:
    """The plain PLDA model, for vectors that are normalised to length sqrt(dim) as in Kaldi and pyannote."""
    if backend.plda is None or backend.plda.channels > 1:
        kind = "is multi-channel" if backend.plda else "scores by cosine"
        raise InputError(f"only plain PLDA can be exported, and this back end {kind}. Train a plain one.")
    return backend.plda.scale(backend.plda.means.size**0.5) if backend.preprocessing.length_norm else backend.plda
