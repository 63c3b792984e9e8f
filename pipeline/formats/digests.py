"""Digests of values, arrays and files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xxhash


def digest(value: Any) -> str:
    """Of anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def digest_buffers(*arrays: np.ndarray) -> str:
    """Of the arrays' bytes, one after another."""
    state = xxhash.xxh3_128()
    for array in arrays:
        state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return state.hexdigest()


def digest_arrays(arrays: Mapping[str, np.ndarray]) -> str:
    """Of named arrays, with their shapes."""
    return digest({name: [np.shape(array), digest_buffers(array)] for name, array in arrays.items()})


def digest_file(path: Path | str) -> str:
    """Of a file's contents."""
    state = xxhash.xxh3_128()
    with Path(path).open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()
