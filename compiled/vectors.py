"""Two steps in vector instructions, for compiled loops whose arrays are too small or too scattered for BLAS.

They are written in LLVM's portable vector types, so they run on any processor. They check no bounds: callers pad
their arrays with `padded`. Numba's cache does not watch this file, so delete the `*.nbi` files after changing it.
"""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, register_jitable

ROWS = 8
"""Rows of a tile: enough independent sums to keep two multipliers busy, and few enough to stay in registers."""

COLUMNS = 16 if "+avx512f" in codegen.get_host_cpu_features() and "NUMBA_CPU_NAME" not in os.environ else 8
"""Columns of a tile: the floats in one vector register."""

WORD = 64
"""Values that `at_least` compares at a time."""


@register_jitable
def padded(size: int, unit: int) -> int:
    """`size` rounded up to a multiple of `unit`."""
    return -(-size // unit) * unit


@register_jitable
def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A float32 matrix that starts on a cache line, so that no tile of it straddles two."""
    memory = np.zeros(rows * columns + 16, np.float32)
    start = 16 - np.int64(memory.ctypes.data) // 4 % 16
    return memory[start : start + rows * columns].reshape(rows, columns)


def _is_matrix(kind: Any, layouts: str = "C") -> bool:
    return isinstance(kind, types.Array) and kind.dtype == types.float32 and kind.ndim == 2 and kind.layout in layouts


class _Emitter:
    """Emits loads and stores of `lanes` floats."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> None:
        self.context, self.builder, self.vector = context, builder, ir.VectorType(ir.FloatType(), lanes)
        self.arguments: list[Any] = [
            (kind, context.make_array(kind)(context, builder, value)) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def address(self, matrix: Any, row: Any, column: Any) -> Any:
        kind, array = matrix
        return cgutils.get_item_pointer(self.context, self.builder, kind, array, [row, column])

    def load(self, *place: Any) -> Any:
        return self.builder.load(self.builder.bitcast(self.address(*place), self.vector.as_pointer()), align=4)

    def store(self, value: Any, *place: Any) -> None:
        self.builder.store(value, self.builder.bitcast(self.address(*place), self.vector.as_pointer()), align=4)

    def repeat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.vector(None), scalar, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), self.vector.count)(None))


@intrinsic
def _multiply_tile(
    typing: Any, out: Any, left: Any, right: Any, row: Any, column: Any, start: Any, stop: Any, scale: Any, keep: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Emitter(context, builder, signature, values, COLUMNS)
        out, left, right, row, column, start, stop, scale, keep = code.arguments
        rows, fast = [builder.add(row, row.type(offset)) for offset in range(ROWS)], ["fast"]
        totals = [cgutils.alloca_once_value(builder, code.vector(None)) for _ in rows]
        with cgutils.for_range_slice(builder, start, stop, start.type(1)) as (inner, _):
            vector = code.load(right, inner, column)
            for at, total in zip(rows, totals, strict=True):
                term = builder.fmul(code.repeat(builder.load(code.address(left, at, inner))), vector, flags=fast)
                builder.store(builder.fadd(builder.load(total), term, flags=fast), total)
        for at, total in zip(rows, totals, strict=True):
            old = builder.fmul(code.load(out, at, column), code.repeat(keep), flags=fast)
            new = builder.fmul(builder.load(total), code.repeat(scale), flags=fast)
            code.store(builder.fadd(old, new, flags=fast), out, at, column)

    if _is_matrix(out) and _is_matrix(left, "CF") and _is_matrix(right):
        return types.void(out, left, right, *[types.intp] * 4, types.float32, types.float32), emit


@intrinsic
def _at_least(typing: Any, matrix: Any, row: Any, column: Any, threshold: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _Emitter(context, builder, signature, values, WORD)
        matrix, row, column, threshold = code.arguments
        flags = builder.fcmp_ordered(">=", code.load(matrix, row, column), code.repeat(threshold))
        return builder.bitcast(flags, ir.IntType(WORD))

    if _is_matrix(matrix):
        return types.int64(matrix, types.intp, types.intp, types.float32), emit


@intrinsic
def _count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


multiply_tile: Any = _multiply_tile
"""`multiply_tile(out, left, right, row, column, start, stop, scale, keep)`, on float32 matrices.

With `r` the ROWS rows from `row`, and `c` the COLUMNS columns from `column`, it sets
`out[r, c] = scale * left[r, start:stop] @ right[start:stop, c] + keep * out[r, c]`. `out` may be one of the others.
"""

at_least: Any = _at_least
"""`at_least(matrix, row, column, threshold)` is a word whose bit i says `matrix[row, column + i] >= threshold`."""

count_bits: Any = _count_bits
"""`count_bits(word)` is the number of bits that are set."""
