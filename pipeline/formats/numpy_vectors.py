"""Vectors as NumPy saves them: an .npz, an .npy with a list of names beside it, or a folder of .npy files."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ...errors import InputError
from .archive import read_npy
from .lists import read_list
from .quoting import quoted


def npz_vectors(path: Path, arrays: Mapping[str, np.ndarray]) -> tuple[list[str], np.ndarray]:
    """From `ids` and `vectors`, from one text array and one matrix under any names, or from a vector for each name."""
    if (kind := str(arrays.get("ivkit_kind", "vectors"))) != "vectors":
        raise InputError(f"{path}: this is a {quoted(kind)} file, not vectors. Check the order of the arguments.")
    ordered = sorted(arrays.values(), key=lambda array: array.dtype.kind not in "US")
    if "ids" in arrays and "vectors" in arrays:
        ids, vectors = arrays["ids"], arrays["vectors"]
    elif len(ordered) == 2 and ordered[0].dtype.kind in "US":
        ids, vectors = ordered
    elif ordered and all(array.dtype.kind == "f" and array.squeeze().ndim == 1 for array in ordered):
        return stack(path, ((name, array.ravel()) for name, array in arrays.items()))
    else:
        raise InputError(
            f"{path}: expected the arrays 'ids' and 'vectors', or one vector under each identifier, but found "
            f"{quoted(', '.join(arrays))}. Save it with numpy.savez(path, ids=..., vectors=...)."
        )
    if ids.ndim != 1 or ids.dtype.kind not in "USiu":
        raise InputError(f"{path}: 'ids' is {ids.dtype} of shape {ids.shape}. Save a list of text or whole numbers.")
    try:
        return [name.decode() if isinstance(name, bytes) else str(name) for name in ids.tolist()], _rows(path, vectors)
    except UnicodeDecodeError, SystemError:  # NumPy raises the second for a number that is no character.
        raise InputError(f"{path}: 'ids' is not UTF-8 text. Save it as numpy.array(..., dtype=str).") from None


def npy_vectors(path: Path) -> tuple[list[str], np.ndarray]:
    """The rows are named by the first word of each line of NAME.ids or NAME.txt, or else by their numbers from 0."""
    vectors = _rows(path, read_npy(path))
    if not (names := next(filter(Path.is_file, map(path.with_suffix, (".ids", ".txt"))), None)):
        return list(map(str, range(len(vectors) if vectors.size else 0))), vectors
    ids = [fields[0] for _, fields in read_list(names).rows]
    if len(ids) != len(vectors):
        raise InputError(f"{names} has {len(ids):,} names for the {len(vectors):,} rows of {path}. Give one for each.")
    return ids, vectors


def read_npy_folder(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each file is a vector, named by its path in the folder without `.npy`."""
    for path in sorted(folder.rglob("[!.]*.[nN][pP][yY]")):
        yield path.relative_to(folder).with_suffix("").as_posix(), read_npy_vector(path)


def read_npy_vector(path: Path) -> np.ndarray:
    """The (dim,) vector in a file that holds only one."""
    rows = _rows(path, read_npy(path))
    if len(rows) != 1 and rows.shape[1:] != (1,):
        raise InputError(f"{path} has the shape {rows.shape}. Give one embedding for each file, not frame features.")
    return rows.ravel()


def stack(path: Path, entries: Iterator[tuple[str, np.ndarray]]) -> tuple[list[str], np.ndarray]:
    """Names and (count, dim) vectors. The rows go into one growing buffer, so that a large set is held only once."""
    ids, data, dim, dtype = [], bytearray(), 0, np.float32
    for name, row in entries:
        if not ids:
            dim, dtype = len(row), np.result_type(row, np.float32)
        elif len(row) != dim:
            raise InputError(
                f"{path}: {quoted(name)} has {len(row)} dimensions, but {quoted(ids[0])} has {dim}. "
                "Keep the vectors of one extractor only."
            )
        ids.append(name)
        data += row.astype(dtype, copy=False).tobytes()
    return ids, np.frombuffer(data, dtype).reshape(len(ids), dim)


def _rows(path: Path, array: np.ndarray) -> np.ndarray:
    """Networks give (count, 1, dim) or (1, count, dim) as often as (count, dim)."""
    if array.dtype.kind not in "fiu":
        raise InputError(f"{path}: the vectors are of the type {quoted(array.dtype)}. Save them as real numbers.")
    return np.atleast_2d(array.squeeze() if array.ndim > 2 else array)
