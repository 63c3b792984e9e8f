"""Files of named vectors: .npz, Kaldi's .ark and .scp, and .csv or .tsv."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...plda.validation import MAX_MAGNITUDE, first_unusable_row
from .archive import nest, read_npz, unnest, write_arrays
from .kaldi_vectors import archive_of, read_ark, read_scp, write_ark, write_scp
from .quoting import quoted
from .vector_sheets import read_vector_sheet, write_vector_sheet

_READERS = {".ark": read_ark, ".scp": read_scp, ".csv": read_vector_sheet, ".tsv": read_vector_sheet}
_WRITERS = {".ark": write_ark, ".scp": write_scp, ".csv": write_vector_sheet, ".tsv": write_vector_sheet}


@dataclass(frozen=True, eq=False)
class Vectors:
    """Row i of the (count, dim) `vectors` is named `ids[i]`. Only an .npz keeps the extractor's `fingerprint`,
    and the quality `measures` that a model's calibration uses, each (count, width).
    """

    ids: list[str]
    vectors: np.ndarray
    fingerprint: str | None = None
    measures: Mapping[str, np.ndarray] = field(default_factory=dict)


def read_vectors(path: str | Path) -> Vectors:
    """Read finite vectors of one size with distinct identifiers. The suffix gives the format."""
    path = Path(path)
    if _suffix(path) == ".npz":
        return _checked(path, _read_npz_vectors(path))
    ids, rows = _READERS[_suffix(path)](path)
    for name, row in zip(ids, rows, strict=True):
        if len(row) != len(rows[0]):
            raise InputError(
                f"{path}: {quoted(name)} has {len(row)} dimensions, but {quoted(ids[0])} has {len(rows[0])}. "
                "Keep the vectors of one extractor only."
            )
    return _checked(path, Vectors(ids, np.array(rows)))


def write_vectors(path: str | Path, vectors: Vectors) -> None:
    """Write in the format that the suffix gives. An .scp gets an .ark of the same name beside it."""
    path = Path(path)
    _checked(path, vectors)
    if _suffix(path) != ".npz":
        _WRITERS[_suffix(path)](path, vectors.ids, vectors.vectors)
        return
    arrays = {"ids": np.array(vectors.ids, dtype=str), "vectors": vectors.vectors, **nest("measures", vectors.measures)}
    write_arrays(path, "vectors", {**arrays, "fingerprint": vectors.fingerprint or ""})


def check_output(path: str | Path) -> None:
    """Refuse, before any long work, a name that `write_vectors` would refuse."""
    if _suffix(Path(path)) == ".scp":
        archive_of(Path(path))


def _suffix(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix != ".npz" and suffix not in _READERS:
        raise InputError(f"{path}: the name of a file of vectors must end in .npz, {', '.join(_READERS)}.")
    return suffix


def _read_npz_vectors(path: Path) -> Vectors:
    arrays = read_npz(path)
    if "ids" not in arrays or "vectors" not in arrays:
        raise InputError(
            f"{path}: expected the arrays 'ids' and 'vectors', but found {quoted(', '.join(arrays))}. "
            "Save it with numpy.savez(path, ids=..., vectors=...)."
        )
    ids, vectors = arrays["ids"], arrays["vectors"]
    if ids.ndim != 1 or ids.dtype.kind not in "USiu" or vectors.dtype.kind not in "fiu":
        raise InputError(
            f"{path}: 'ids' must be a list of text or whole numbers and 'vectors' real numbers, "
            f"but they are {ids.dtype} of shape {ids.shape} and {vectors.dtype}. Save them again."
        )
    try:
        names = [name.decode() if isinstance(name, bytes) else str(name) for name in ids.tolist()]
    except UnicodeDecodeError:
        raise InputError(f"{path}: 'ids' is not UTF-8 text. Save it as numpy.array(..., dtype=str).") from None
    measures = unnest("measures", arrays)
    if any(part.ndim != 2 or len(part) != len(names) or part.dtype.kind != "f" for part in measures.values()):
        raise InputError(f"{path}: the arrays under 'measures/' need a row of numbers for each vector. Extract again.")
    return Vectors(names, vectors, str(arrays.get("fingerprint", "")) or None, measures)


def _checked(path: Path, named: Vectors) -> Vectors:
    ids, vectors = named.ids, named.vectors
    if not vectors.size:
        raise InputError(f"{path} holds no vectors. Each needs an identifier and then its values, one to a cell.")
    if vectors.ndim != 2 or len(vectors) != len(ids):
        raise InputError(
            f"{path}: there are {len(ids):,} identifiers, but the vectors have the shape {vectors.shape}. "
            "Give one row for each identifier."
        )
    if "" in ids:
        raise InputError(f"{path}: vector number {ids.index('') + 1} has no identifier. Name it or remove it.")
    if len(set(ids)) < len(ids):
        name, times = Counter(ids).most_common(1)[0]
        raise InputError(f"{path}: the identifier {quoted(name)} is repeated ({times} vectors). Keep one of them.")
    if (row := first_unusable_row(vectors)) is not None:
        raise InputError(
            f"{path}: the vector {quoted(ids[row])} holds NaN, infinity or a value beyond {MAX_MAGNITUDE:g}. "
            "Extract it again, or remove it."
        )
    return named
