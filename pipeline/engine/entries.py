"""Cache entries: one folder per stage and set of inputs, side by side under `cache/<stage>/<key>/`."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..formats.archive import read_arrays, write_arrays
from ..formats.atomic import PARTIAL_PREFIX
from ..formats.digests import digest_arrays, digest_file
from ..formats.records import read_record, write_record
from .items import Item, read_items

RECORD = "entry.json"
_KEY = re.compile(r"[0-9a-f]{32}")
_OWN_FILE = re.compile(rf"{RECORD}|[0-9a-f]{{32}}\.(bin|json|npz)|{re.escape(PARTIAL_PREFIX)}.*")


class Entry:
    """The outputs of one stage for one set of inputs: named arrays, shards of items, or files under `files/`."""

    def __init__(self, folder: Path, inputs: Mapping[str, Any] | None = None, *, read_only: bool = False) -> None:
        self.folder, self.read_only = folder, read_only
        self.stage, self.files = folder.parent.name, folder / "files"
        self.record = read_record(folder / RECORD) or {"inputs": dict(inputs or {}), "seconds": 0.0}
        self.used_shards: set[str] = set()

    @cached_property
    def items(self) -> dict[str, Item]:
        """The items in this entry's shards, by key."""
        return read_items(self.folder, read_only=self.read_only)

    def take(self, keys: Iterable[str]) -> list[Item]:
        """The items under `keys`, which `clean` will then keep."""
        items = [self.items[key] for key in keys]
        self.used_shards.update(item.shard for item in items)
        return items

    def note(self, **facts: Any) -> None:
        """Update the record."""
        self.record.update(facts)
        write_record(self.folder / RECORD, self.record)

    def load(self) -> dict[str, np.ndarray] | None:
        """The arrays last saved, or None if there are none or they are damaged."""
        try:
            arrays = read_arrays(self.folder / f"{self.record['arrays']}.npz", "cache")
        except KeyError, FileNotFoundError, InputError:
            return None
        return arrays if digest_arrays(arrays) == self.record["arrays"] else None

    def save(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Replace the arrays. The earlier ones stay until the record points at these."""
        earlier, name = self.record.get("arrays"), digest_arrays(arrays)
        write_arrays(self.folder / f"{name}.npz", "cache", arrays)
        self.note(arrays=name)
        if earlier not in (None, name):
            (self.folder / f"{earlier}.npz").unlink(missing_ok=True)

    def make_files(self, write: Callable[[Path], object]) -> None:
        """Empty `files`, and let `write` fill it. Nothing in it counts until the record lists it all."""
        if self.files.exists():
            shutil.rmtree(self.files)
        self.files.mkdir()
        write(self.files)
        self.note(made=self._file_digests())

    def has_sound_files(self) -> bool:
        """Whether `files` holds what the record lists, byte for byte, and nothing else."""
        return "made" in self.record and self.record["made"] == self._file_digests()

    def _file_digests(self) -> dict[str, str]:
        files = (path for path in self.files.rglob("*") if path.is_file())
        return {path.relative_to(self.files).as_posix(): digest_file(path) for path in files}

    def own_files(self) -> list[Path]:
        """What the cache wrote here, the record last."""
        if "made" in self.record:
            made = [self.files / name for name in self.record["made"]]
        else:  # Whatever an interrupted `make_files` left.
            made = list(self.files.rglob("*"))
        named = sorted((path for path in self.folder.glob("*") if _OWN_FILE.fullmatch(path.name)), key=_is_record)
        return [path for path in made + named if path.is_file()]

    def remove(self) -> None:
        """Delete what the cache wrote, and the folders that this leaves empty."""
        for path in self.own_files():
            path.unlink()
        for folder in [*sorted(self.folder.rglob("*"), reverse=True), self.folder]:
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()
        self.record = {"inputs": self.record["inputs"], "seconds": 0.0}

    def reason(self) -> str:
        """Why this entry is missing: how its inputs differ from those of the nearest one that exists."""
        wanted, changes = self.record["inputs"], []
        for other in all_entries(self.folder.parents[1], self.stage):
            had = other.record["inputs"]
            if had.get("step") == wanted.get("step") and had.keys() & wanted.keys() - {"version", "step"}:
                changes.append(
                    [_change(name, had.get(name), new) for name, new in wanted.items() if had.get(name) != new]
                )
        return "; ".join(min(changes, key=len, default=[])) or "not in the cache"


def _is_record(path: Path) -> bool:
    return path.name == RECORD


def _change(name: str, old: Any, new: Any) -> str:
    return f"{name} changed" if _KEY.fullmatch(str(new)) else f"{name}: {old} -> {new}"


def all_entries(cache: Path, stage: str = "*") -> Iterator[Entry]:
    """The entries on disk."""
    for record in sorted(cache.glob(f"{stage}/*/{RECORD}")):
        if _KEY.fullmatch(record.parent.name):
            yield Entry(record.parent)
