"""What the cache holds, and dropping what the latest runs did not use."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..formats.atomic import PARTIAL_PREFIX
from ..formats.records import read_record, write_record
from .entries import RECORD, Entry, all_entries

USED = "used.json"


class Usage(NamedTuple):
    """One entry, as `ivkit status` shows it."""

    stage: str
    key: str
    size_bytes: int
    seconds: float
    in_use: bool
    settings: dict[str, object]


def _name(entry: Entry) -> str:
    return f"{entry.stage}/{entry.folder.name}"


def record_use(cache: Path, entries: Iterable[Entry], *, complete: bool) -> None:
    """A complete run sets what is in use. A partial one only adds to it."""
    record = {"entries": {}, "time": time.time()} if complete else read_record(cache / USED)
    if record:
        for entry in entries:
            shards = {Path(shard).stem for shard in entry.used_shards}
            record["entries"][_name(entry)] = sorted(shards.union(record["entries"].get(_name(entry), [])))
        write_record(cache / USED, record)


def _unused_files(entry: Entry, used: dict) -> list[Path]:
    """Files newer than the last complete run belong to one that was cut short, and stay."""
    files, shards = entry.own_files(), used.get("entries", {}).get(_name(entry))
    partial = [path for path in files if path.name.startswith(PARTIAL_PREFIX)]
    if not used:
        return partial
    old = [path for path in files if path not in partial and path.stat().st_mtime < used["time"]]
    if shards is None:
        return files if entry.folder / RECORD in old else partial
    return partial + [path for path in old if path.with_suffix(".bin") in files and path.stem not in shards]


def usage(cache: Path) -> list[Usage]:
    """Every entry, with its size and the time that it took."""
    used = read_record(cache / USED)
    return [
        Usage(
            entry.stage,
            entry.folder.name,
            sum(path.stat().st_size for path in entry.own_files()),
            entry.record["seconds"],
            entry.folder / RECORD not in _unused_files(entry, used),
            entry.record["inputs"],
        )
        for entry in all_entries(cache)
    ]


def drop_unused(cache: Path) -> int:
    """Delete unused entries and shards, and give the bytes freed."""
    used, freed = read_record(cache / USED), 0
    for entry in all_entries(cache):
        files = _unused_files(entry, used)
        freed += sum(path.stat().st_size for path in files)
        if entry.folder / RECORD in files:
            entry.remove()
        for path in files:
            path.unlink(missing_ok=True)
    return freed
