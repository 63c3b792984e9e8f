"""Checks on the arrays that users and stored files supply."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

# Far above any embedding, and low enough that no sum of squares overflows.
MAX_MAGNITUDE = 1e30
MAX_DIM = 8192


def as_vectors(vectors: ArrayLike, name: str, dim: int | None = None) -> np.ndarray:
    """`vectors` as a finite float64 (count, dim) array. `name` says in messages what they are."""
    try:
        array = np.asarray(vectors, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {name} are not a (count, dim) array of numbers: {error}") from None
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(f"the {name} have the shape {array.shape}. Give a (count, dim) array, one row for each.")
    if dim is not None and array.shape[1] != dim:
        raise InputError(
            f"the {name} have {array.shape[1]} dimensions, but the model was trained on {dim}. "
            "Use those of the same extractor, or train the model again."
        )
    return check_usable(array, name)


def check_usable(array: np.ndarray, name: str) -> np.ndarray:
    """The (count, dim) `array`, unless a row holds NaN or an absurd value."""
    if (row := first_unusable_row(array)) is not None:
        raise InputError(
            f"row {row} of the {name} holds NaN, infinity or a value beyond {MAX_MAGNITUDE:g}. Remove or mend it."
        )
    return array


def first_unusable_row(array: np.ndarray) -> int | None:
    """The first row of a 2-D array with NaN or a value beyond `MAX_MAGNITUDE`."""
    if array.size == 0 or (float(array.min()) >= -MAX_MAGNITUDE and float(array.max()) <= MAX_MAGNITUDE):
        return None
    return int(np.argmin(peaks(array) <= MAX_MAGNITUDE))


def peaks(array: np.ndarray) -> np.ndarray:
    """The largest magnitude in each row of a 2-D array, or NaN if the row holds one. The array is not copied."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.maximum(array.max(axis=1).astype(np.float64), -array.min(axis=1).astype(np.float64))


def as_codes(labels: ArrayLike, name: str, count: int) -> np.ndarray:
    """(count,) codes from 0 up, for labels of any type. `name` says in messages what they label."""
    array = np.asarray(labels)
    if array.shape != (count,):
        raise InputError(f"the {name} labels have the shape {array.shape}. Give one for each of {count} vectors.")
    if array.dtype.kind in "fO":
        absent = np.array([label is None or label != label for label in array.tolist()], bool)
        if absent.any():
            raise InputError(f"vector {absent.argmax()} has no {name} label. Give it one, or leave it out.")
    return np.unique(array.astype(str) if array.dtype == object else array, return_inverse=True)[1]


def as_indices(indices: ArrayLike, name: str, size: int) -> np.ndarray:
    """`indices` as a 1-D integer array of values below `size`."""
    array = np.asarray(indices)
    if array.ndim != 1 or (array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= size)):
        raise InputError(f"{name} must be a 1-D array of whole numbers from 0 to {size - 1}.")
    return array.astype(np.intp, copy=False)


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Choose one of {', '.join(choices)}.")


def check_fraction(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise InputError(f"{name} is {value}, but must lie between 0 and 1.")


def stored_array(state: Mapping[str, np.ndarray], key: str, *shape: int | None) -> np.ndarray:
    """The finite float64 array `key` of a stored model. In `shape`, None stands for any size above zero."""
    array = np.asarray(state.get(key, "absent"))
    fits = array.ndim == len(shape) and all(
        size == wanted or (wanted is None and size > 0) for size, wanted in zip(array.shape, shape, strict=True)
    )
    if not fits or array.dtype.kind not in "biuf" or first_unusable_row(array.reshape(1, -1)) is not None:
        raise damaged(key)
    return array.astype(np.float64, copy=False)


def stored_covariances(state: Mapping[str, np.ndarray], key: str, *shape: int) -> np.ndarray:
    """The positive definite matrices `key` of a stored model. `shape` is (dim,) for one, or (count, dim)."""
    matrices = stored_array(state, key, *shape, shape[-1])
    matrices = (matrices + matrices.mT) / 2
    if not is_positive_definite(matrices):
        raise damaged(key)
    return matrices


def is_positive_definite(matrices: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


def damaged(key: str) -> InputError:
    return InputError(
        f"the stored model is damaged: {key!r} is missing, or has a wrong shape or impossible values. Train it again."
    )
