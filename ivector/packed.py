"""The extractor's dense steps: float32 products, and symmetric matrices in LAPACK's rectangular full packed form.

That form halves a matrix and still factorises at full speed, so a batch of precisions goes from one product straight
into Cholesky with no unpacking. SciPy's routines are called through ctypes because its Python wrappers hold the
interpreter lock and copy strided outputs.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

THREADED_DIM = 128
"""Below this size a factorisation is over before another thread can take the interpreter lock."""

_FORM = (b"N", b"L")


@cache
def _routine(library: str, name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _call(library: str, name: str, *arguments: np.ndarray | bytes | int | float) -> None:
    """Call a Fortran routine, which takes everything by address."""
    pointers = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            pointers.append(argument.ctypes.data)
        elif isinstance(argument, bytes):
            pointers.append(argument)
        else:
            pointers.append(
                ctypes.byref(ctypes.c_int(argument) if isinstance(argument, int) else ctypes.c_float(argument))
            )
    _routine(library, name, len(pointers))(*pointers)


def _lapack(name: str, *arguments: np.ndarray | bytes | int) -> None:
    status = np.zeros(1, np.int32)
    _call("lapack", name, *_FORM, *arguments, status)
    if status[0]:
        raise np.linalg.LinAlgError(f"{name} failed at pivot {status[0]}: the statistics are negative or not finite")


def _row_stride(matrix: np.ndarray) -> int:
    if matrix.dtype != np.float32 or (matrix.shape[1] > 1 and matrix.strides[1] != 4):
        raise TypeError("expected float32 with contiguous rows")
    return max(matrix.strides[0] // 4, matrix.shape[1])


def add_transposed_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """`out += left.T @ right` with no temporary. All three may be blocks of columns of larger matrices."""
    rows, columns = out.shape
    operands = (right, _row_stride(right), left, _row_stride(left))
    _call("blas", "sgemm", b"N", b"T", columns, rows, len(left), 1.0, *operands, 1.0, out, _row_stride(out))


@cache
def diagonal_positions(dim: int) -> np.ndarray:
    """Where the diagonal lies in a packed matrix."""
    packed = np.zeros(dim * (dim + 1) // 2, np.float32)
    _lapack("strttf", dim, np.eye(dim, dtype=np.float32), dim, packed)
    return np.flatnonzero(packed)


def unpack(packed: np.ndarray, dim: int) -> np.ndarray:
    """The whole symmetric matrix, in float64."""
    upper = np.zeros((dim, dim), np.float32)  # Fortran's lower triangle.
    _lapack("stfttr", dim, packed, upper, dim)
    return upper.astype(np.float64) + np.triu(upper, 1).T


def add_gram(rows: np.ndarray, packed: np.ndarray) -> None:
    """`packed += rows.T @ rows`."""
    count, dim = rows.shape
    _call("lapack", "ssfrk", *_FORM, b"N", dim, count, 1.0, rows, _row_stride(rows), 1.0, packed)


def solve(packed: np.ndarray, rows: np.ndarray) -> None:
    """Replace `packed` by its Cholesky factor, and each of `rows` (count, dim) by the solution for it."""
    count, dim = rows.shape
    _lapack("spftrf", dim, packed)
    _lapack("spftrs", dim, count, packed, rows, _row_stride(rows))


def invert_factor(packed: np.ndarray, dim: int) -> None:
    """Replace a Cholesky factor by the inverse of the matrix that it came from."""
    _lapack("spftri", dim, packed)
