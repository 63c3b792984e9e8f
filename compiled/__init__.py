"""The decorator of every compiled loop in ivkit."""

import warnings
from collections.abc import Callable
from typing import Any, cast

from numba import njit

# Reordered sums and unchecked division let the loops vectorise; callers have refused NaN and infinity by then.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` at its first call, to run without the interpreter lock, and keep the machine code on disk."""
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba can write neither beside the package nor in the home folder.
        warnings.warn(
            "ivkit has no folder to keep its compiled code in, so every start is slow. "
            "Set NUMBA_CACHE_DIR to a folder that you can write to.",
            stacklevel=1,
        )
        return cast(Function, njit(**_OPTIONS)(function))
