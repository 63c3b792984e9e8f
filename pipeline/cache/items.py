"""Per-utterance arrays in shards, found by content, so that overlapping subsets share their work."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..formats.atomic import replacing
from .digests import digest, digest_buffers, read_record, write_record


class DamagedError(Exception):
    """A cached file no longer holds what was written. It has been dropped, so running again mends it."""


class Item(NamedTuple):
    """Where one float32 array lies, with its digest and a few facts that need no reading."""

    shard: str
    offset: int
    shape: Sequence[int]
    digest: str
    facts: Mapping[str, Any]

    def read(self) -> np.ndarray:
        """The array."""
        array = np.empty(self.shape, np.float32)
        self.read_into(array)
        return array

    def read_into(self, *arrays: np.ndarray) -> None:
        """Fill contiguous float32 arrays with the item's consecutive parts."""
        try:
            with Path(self.shard).open("rb") as file:
                file.seek(self.offset)
                whole = all(file.readinto(array.data) == array.nbytes for array in arrays)
        except FileNotFoundError:
            whole = False
        if not whole or digest_buffers(*arrays) != self.digest:
            Path(self.shard).with_suffix(".json").unlink(missing_ok=True)
            raise DamagedError(self.shard)


NewItem = tuple[str, Sequence[np.ndarray], Mapping[str, Any]]
"""A key, the parts of its array, and its facts."""


def write_shard(folder: Path, keys: Sequence[str], items: Iterable[NewItem]) -> dict[str, Item]:
    """Store the items made for `keys`, one at a time. The index comes last, so a shard without one does not count."""
    path, index = folder / f"{digest(keys)}.bin", {}
    with replacing(path) as partial, partial.open("wb") as file:
        for key, parts, facts in items:
            parts = [np.ascontiguousarray(part, np.float32) for part in parts]
            shape = parts[0].shape if len(parts) == 1 else (sum(part.size for part in parts),)
            index[key] = [file.tell(), shape, digest_buffers(*parts), facts]
            file.writelines(part.data for part in parts)
    return _write_index(path, index)


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _items(path: Path, index: Mapping[str, list[Any]]) -> dict[str, Item]:
    return {key: Item(str(path), *fields) for key, fields in index.items()}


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
