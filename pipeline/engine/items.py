"""Per-utterance arrays in shards, found by content, so that overlapping subsets share their work."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..formats.atomic import replacing
from ..formats.digests import digest, digest_buffers
from ..formats.records import read_record, write_record


class DamagedError(Exception):
    """A cached file no longer holds what was written. It has been dropped, so running again mends it."""


class Item(NamedTuple):
    """Where one array lies, with its digest and a few facts that need no reading.

    A vector is stored as float32. A matrix takes half that room: 16-bit integers, and a scale for each row.
    """

    shard: str
    offset: int
    shape: Sequence[int]
    digest: str
    facts: Mapping[str, Any]

    def read(self) -> np.ndarray:
        """The float32 array."""
        parts = [np.empty(self.shape[0], np.float32), np.empty(self.shape if len(self.shape) == 2 else 0, np.int16)]
        try:
            with open(self.shard, "rb") as file:  # noqa: PTH123  A Path would cost as much as the reading.
                file.seek(self.offset)
                whole = all(file.readinto(part.data) == part.nbytes for part in parts)
        except FileNotFoundError:
            whole = False
        if not whole or digest_buffers(*parts) != self.digest:
            Path(self.shard).with_suffix(".json").unlink(missing_ok=True)
            raise DamagedError(self.shard)
        return parts[1] * parts[0][:, None] if len(self.shape) == 2 else parts[0]


NewItem = tuple[str, np.ndarray, Mapping[str, Any]]
"""A key, a vector or a matrix, and its facts."""


def _pack(array: np.ndarray) -> list[np.ndarray]:
    array = np.ascontiguousarray(array, np.float32)
    if array.ndim == 1:
        return [array]
    scales = np.maximum(np.abs(array).max(axis=1), np.float32(1e-30)) / np.float32(32767)
    return [scales, np.rint(array / scales[:, None]).astype(np.int16)]


def write_shard(folder: Path, keys: Sequence[str], items: Iterable[NewItem]) -> dict[str, Item]:
    """Store the items made for `keys`, one at a time. The index comes last, so a shard without one does not count."""
    path, index = folder / f"{digest(keys)}.bin", {}
    with replacing(path) as partial, partial.open("wb", buffering=1 << 20) as file:
        for key, array, facts in items:
            parts = _pack(array)
            index[key] = [file.tell(), array.shape, digest_buffers(*parts), facts]
            file.writelines(part.data for part in parts)
    return _write_index(path, index)


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _items(path: Path, index: Mapping[str, list[Any]]) -> dict[str, Item]:
    shard = str(path)
    return {key: Item(shard, *fields) for key, fields in index.items()}


def _write_index(path: Path, index: Mapping[str, list[Any]]) -> dict[str, Item]:
    write_record(path.with_suffix(".json"), {"stamp": _stamp(path), "items": index})
    return _items(path, index)


def read_items(folder: Path, *, read_only: bool = False) -> dict[str, Item]:
    """Every sound item under `folder`, by key. A shard touched since it was written is checked in full."""
    found = {}
    for path in sorted(folder.glob("[0-9a-f]*.bin")):
        record = read_record(path.with_suffix(".json"))
        items = _items(path, record.get("items", {}))
        if items and record["stamp"] != _stamp(path):
            try:
                for item in items.values():
                    item.read()
            except DamagedError:
                continue
            if not read_only:
                _write_index(path, record["items"])
        found.update(items)
    return found
