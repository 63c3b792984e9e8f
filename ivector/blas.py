"""A product added in place, which NumPy lacks, and which SciPy's wrapper does holding the interpreter lock."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address


@cache
def _sgemm() -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(address)


def _integer(value: int) -> object:
    return ctypes.byref(ctypes.c_int(value))


def _operand(matrix: np.ndarray) -> tuple[int, object]:
    """The address and the row stride."""
    if matrix.dtype != np.float32 or (matrix.shape[1] > 1 and matrix.strides[1] != 4):
        raise TypeError("expected float32 with contiguous rows")
    return matrix.ctypes.data, _integer(max(matrix.strides[0] // 4, matrix.shape[1]))


def add_transposed_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """`out += left.T @ right` with no temporary. All three may be blocks of columns of larger matrices."""
    sizes, one = map(_integer, (out.shape[1], out.shape[0], len(left))), ctypes.byref(ctypes.c_float(1))
    _sgemm()(b"N", b"T", *sizes, one, *_operand(right), *_operand(left), one, *_operand(out))
