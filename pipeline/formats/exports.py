"""A folder of files for another toolkit, with a record by which ivkit knows the files that it wrote."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xxhash

from ...errors import InputError
from .atomic import check_writable, replacing


def write_export(folder: Path, toolkit: str, files: Mapping[str, bytes], **facts: Any) -> list[str]:
    """Write all `files` and the record, or none if one of them would replace a file of the user's. Return the names."""
    digests, earlier = {name: xxhash.xxh3_64_hexdigest(data) for name, data in files.items()}, _record(folder, toolkit)
    for name in files:
        check_writable(folder / name)
        if _digest(folder / name) not in (None, digests[name], earlier.get(name)):
            raise InputError(
                f"the export would replace {folder / name}, which is not from an earlier export of ivkit's. "
                "Choose another folder, or remove the file."
            )
    files = {**files, f"ivkit-{toolkit}.json": json.dumps(digests | facts, indent=2).encode()}
    for name, data in files.items():
        with replacing(folder / name) as partial:
            partial.write_bytes(data)
    return list(files)


def export_facts(folder: Path, toolkit: str, name: str) -> dict[str, Any]:
    """The `facts` of `write_export`, if the file `name` is still the one that it wrote."""
    record = _record(folder, toolkit)
    return record if record.get(name) == _digest(folder / name) else {}


def _record(folder: Path, toolkit: str) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / f"ivkit-{toolkit}.json").read_bytes()))
    except OSError, RecursionError, TypeError, ValueError:
        return {}


def _digest(path: Path) -> str | None:
    return xxhash.xxh3_64_hexdigest(path.read_bytes()) if path.is_file() else None
