"""Digests of values, arrays and files."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from ..formats.atomic import replacing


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


def read_record(path: Path) -> dict[str, Any]:
    """A JSON object that the cache wrote; empty if it is missing or damaged, so that the work is done again."""
    try:
        record = json.loads(path.read_bytes())
        return record["content"] if record["digest"] == digest(record["content"]) else {}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}


def write_record(path: Path, content: Mapping[str, Any]) -> None:
    """Write what `read_record` reads."""
    with replacing(path) as partial:
        partial.write_text(json.dumps({"format": 1, "digest": digest(content), "content": content}))


class FileDigests:
    """Digests of users' files, remembered by size and by the times of the last write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.known = read_record(path)
        self.changed = False

    def of(self, paths: Iterable[Path | str]) -> tuple[dict[Any, str], dict[Any, str]]:
        """The digest of each readable file, and what is wrong with each other one."""
        digests, faults = {}, {}
        for path in paths:
            try:
                status = Path(path).stat()
                # The change time also gives away a file that was replaced with its modification time put back.
                stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
                if self.known.get(str(path), [None])[0] != stamp:
                    self.known[str(path)], self.changed = [stamp, digest_file(path)], True
                digests[path] = self.known[str(path)][1]
            except OSError as error:
                faults[path] = f"{path}: {error.strerror}"
        return digests, faults

    def save(self) -> None:
        """Keep the digests for the next run."""
        if self.changed:
            write_record(self.path, self.known)
            self.changed = False
