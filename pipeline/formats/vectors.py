"""Files of named vectors: NumPy's, Kaldi's .ark and .scp, and tables."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...plda.validation import MAX_MAGNITUDE, first_unusable_row, peaks
from .archive import ALWAYS_ALLOWED_BYTES, nest, read_npz, unnest, write_arrays
from .kaldi_vectors import archive_of, read_ark, read_scp, write_ark, write_scp
from .memory import require_memory
from .numpy_vectors import npy_vectors, npz_vectors, read_npy_folder, stack
from .quoting import quoted
from .vector_sheets import read_vector_sheet, write_vector_sheet

_READERS = {".ark": read_ark, ".scp": read_scp} | dict.fromkeys((".csv", ".tsv", ".txt"), read_vector_sheet)
_WRITERS = {".ark": write_ark, ".scp": write_scp, ".csv": write_vector_sheet, ".tsv": write_vector_sheet}
# Extractors give zeros, or one value throughout, for a recording that they fail on.
BLANK_SHARE, CONSTANT_DIM = 1e-4, 8
_BROKEN = f"holds NaN, infinity or a value beyond {MAX_MAGNITUDE:g}"


@dataclass(frozen=True, eq=False)
class Vectors:
    """Row i of the (count, dim) `vectors` is named `ids[i]`. Only an .npz keeps the extractor's `fingerprint`,
    the quality `measures` that a model's calibration uses, each (count, width), and the `signatures` that tell copies.
    """

    ids: list[str]
    vectors: np.ndarray
    fingerprint: str | None = None
    measures: Mapping[str, np.ndarray] = field(default_factory=dict)
    signatures: Sequence[np.ndarray] = ()


def read_vectors(path: str | Path, *, finite: bool = True) -> Vectors:
    """Read vectors of one size with distinct identifiers. The suffix gives the format; a folder holds .npy files.

    NaN and infinity are refused, unless `finite` is off.
    """
    path = Path(path)
    if path.is_dir():
        return _checked(path, Vectors(*stack(path, read_npy_folder(path))), finite)
    suffix = _suffix(path, [".npz", ".npy", *_READERS])
    if suffix == ".npz":
        return _checked(path, _read_npz_vectors(path), finite)
    if suffix == ".npy":
        return _checked(path, Vectors(*npy_vectors(path)), finite)
    if suffix == ".txt":
        with path.open("rb") as file:
            suffix = ".ark" if b"[" in file.readline(5000) else suffix
    if suffix == ".ark" and path.is_file() and (size := path.stat().st_size) > ALWAYS_ALLOWED_BYTES:
        require_memory(size, f"reading {path}", "Split it, or use a machine with more memory.")
    return _checked(path, Vectors(*stack(path, _READERS[suffix](path))), finite)


def unusable_rows(vectors: np.ndarray) -> dict[int, str]:
    """What is wrong with each row of (count, dim) vectors that describes no voice, in rising order."""
    highest, dim = peaks(vectors), vectors.shape[1]
    broken = ~(highest <= MAX_MAGNITUDE)
    blank = (highest <= BLANK_SHARE * np.median(highest[~broken])) if dim > 1 and not broken.all() else broken
    constant = (vectors.max(axis=1) == vectors.min(axis=1)) & (dim >= CONSTANT_DIM)
    return {
        row: _BROKEN if broken[row] else "is all zeros, or nearly" if blank[row] else "holds one value throughout"
        for row in np.flatnonzero(broken | blank | constant).tolist()
    }


def write_vectors(path: str | Path, vectors: Vectors) -> None:
    """Write in the format that the suffix gives. An .scp gets an .ark of the same name beside it."""
    path = Path(path)
    _checked(path, vectors)
    if (suffix := _suffix(path, [".npz", *_WRITERS])) != ".npz":
        _WRITERS[suffix](path, vectors.ids, vectors.vectors)
        return
    arrays = {"ids": np.array(vectors.ids, dtype=str), "vectors": vectors.vectors, **nest("measures", vectors.measures)}
    if vectors.signatures:
        lengths = np.array([len(each) for each in vectors.signatures])
        arrays |= {"signatures": np.concatenate(vectors.signatures), "signature_lengths": lengths}
    write_arrays(path, "vectors", {**arrays, "fingerprint": vectors.fingerprint or ""})


def check_output(path: str | Path) -> None:
    """Refuse, before any long work, a name that `write_vectors` would refuse."""
    if _suffix(Path(path), [".npz", *_WRITERS]) == ".scp":
        archive_of(Path(path))


def _suffix(path: Path, known: Collection[str]) -> str:
    if path.suffix.lower() not in known:
        raise InputError(f"{path}: the name of a file of vectors must end in {', '.join(known)}.")
    return path.suffix.lower()


def _read_npz_vectors(path: Path) -> Vectors:
    arrays = read_npz(path)
    names, vectors = npz_vectors(path, arrays)
    measures = unnest("measures", arrays)
    if any(part.ndim != 2 or len(part) != len(names) or part.dtype.kind != "f" for part in measures.values()):
        raise InputError(f"{path}: the arrays under 'measures/' need a row of numbers for each vector. Extract again.")
    return Vectors(
        names, vectors, str(arrays.get("fingerprint", "")) or None, measures, _signatures(path, arrays, len(names))
    )


def _signatures(path: Path, arrays: Mapping[str, np.ndarray], count: int) -> Sequence[np.ndarray]:
    if "signature_lengths" not in arrays:
        return ()
    words, lengths = arrays.get("signatures", np.empty(0)), arrays["signature_lengths"]
    sound = lengths.shape == (count,) and lengths.dtype.kind == "i" and words.dtype == np.uint16
    if not sound or (lengths < 0).any() or words.shape != (lengths.sum(),):
        raise InputError(f"{path}: 'signatures' and 'signature_lengths' do not fit the vectors. Extract again.")
    return np.split(words, np.cumsum(lengths)[:-1])


def _checked(path: Path, named: Vectors, finite: bool = True) -> Vectors:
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
    if finite and (row := first_unusable_row(vectors)) is not None:
        raise InputError(f"{path}: the vector {quoted(ids[row])} {_BROKEN}. Extract it again, or remove it.")
    return named
