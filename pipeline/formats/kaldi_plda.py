"""Kaldi's back end: `mean.vec`, `transform.mat`, and `plda`, which is a mean, a transform and the variances psi."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...plda import PLDA, Preprocessing, TrainedBackend
from ...plda.validation import first_unusable_row
from .exports import export_facts, write_export
from .kaldi import BINARY_MARK, encode_array, open_kaldi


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
    except InputError, np.linalg.LinAlgError:
        raise impossible from None
    unchanged = Preprocessing(np.zeros(dim), np.eye(dim), length_norm=False)
    return TrainedBackend(preprocessing=unchanged, plda=plda, kaldi_length_norm=True)


def read_kaldi_folder(folder: Path) -> TrainedBackend:
    """The chain of Kaldi's recipes: subtract `mean.vec`, apply `transform.mat` if there is one, normalise, score."""
    if absent := [name for name in ("plda", "mean.vec") if not (folder / name).is_file()]:
        raise InputError(f"{folder} has no {absent[0]}, so it is no Kaldi back end. Name the model's file instead.")
    backend, mean = read_kaldi_plda(folder / "plda"), _read_array(folder / "mean.vec").ravel()
    dim, path = backend.input_dim, folder / "transform.mat"
    transform = np.atleast_2d(_read_array(path)) if path.exists() else np.eye(dim)
    if len(transform) != dim or transform.shape[1] - len(mean) not in (0, 1) or dim > len(mean):
        raise InputError(
            f"{folder}: mean.vec has {len(mean)} dimensions and plda has {dim}, but transform.mat "
            f"{f'has the shape {transform.shape}' if path.exists() else 'is missing'}. Use the files of one system."
        )
    linear, offset = transform[:, : len(mean)], transform[:, len(mean) :].sum(axis=1)  # A last column is added.
    mean = mean - np.linalg.lstsq(linear, offset)[0]
    facts = export_facts(folder, "kaldi", "plda")
    length_norm = bool(facts.get("length_norm", True))
    assert backend.plda
    return replace(
        backend,
        preprocessing=Preprocessing(mean, linear.T, length_norm),
        plda=backend.plda.scale(dim**-0.5) if length_norm else backend.plda,  # Kaldi's length is sqrt(dim), ours 1.
        center=True,
        kaldi_length_norm=bool(facts.get("kaldi_length_norm", True)),
        average_raw=bool(facts.get("average_raw", True)),
    )


def _read_array(path: Path) -> np.ndarray:
    with open_kaldi(path) as reader:
        array = reader.array(reader.is_binary())
        if first_unusable_row(array.reshape(1, -1)) is not None:
            raise reader.fault("it holds impossible values")
        return array.astype(np.float64)


def write_kaldi_plda(folder: str | Path, backend: TrainedBackend) -> list[str]:
    """Write the three files, and return notes with the commands by which Kaldi gives the same scores."""
    plda, length_norm = exportable_plda(backend), backend.preprocessing.length_norm
    objects = {
        "mean.vec": encode_array(backend.preprocessing.mean),
        "transform.mat": encode_array(backend.preprocessing.projection.T),
        "plda": b"<Plda> " + b"".join(map(encode_array, (plda.means[0], *plda.diagonalize()))) + b"</Plda> ",
    }
    facts = {"length_norm": length_norm} | {key: getattr(backend, key) for key in ("kaldi_length_norm", "average_raw")}
    names = write_export(Path(folder), "kaldi", {name: BINARY_MARK + data for name, data in objects.items()}, **facts)
    last = "ark:- | ivector-normalize-length ark:- " if length_norm else ""
    return [
        f"Wrote {', '.join(names)} in {folder}. In that folder, Kaldi gives the same scores with:",
        "  ivector-subtract-global-mean mean.vec ark:vectors.ark ark:- |"
        f" transform-vec transform.mat ark:- {last}ark:ready.ark",
        f"  ivector-plda-scoring --normalize-length={str(backend.kaldi_length_norm).lower()}"
        " plda ark:ready.ark ark:ready.ark pairs scores",
    ]


def exportable_plda(backend: TrainedBackend) -> PLDA:
    """The plain PLDA model, for vectors that are normalised to length sqrt(dim) as in Kaldi and pyannote."""
    if backend.plda is None or backend.plda.channels > 1:
        kind = "is multi-channel" if backend.plda else "scores by cosine"
        raise InputError(f"only plain PLDA can be exported, and this back end {kind}. Train a plain one.")
    return backend.plda.scale(backend.plda.means.size**0.5) if backend.preprocessing.length_norm else backend.plda
