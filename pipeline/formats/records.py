"""Small JSON records that notice their own damage."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .atomic import replacing
from .digests import digest

LEDGER = ".ivkit.json"
"""The record in a run's folder. Under "written" it lists the results."""
CACHE = "cache"
"""The folder of the run's stages, beside the ledger."""


def read_record(path: Path) -> dict[str, Any]:
    """A JSON object that the cache wrote; empty if it is missing or damaged, so that the work is done again."""
    try:
        record = json.loads(path.read_bytes())
        return record["content"] if record["digest"] == digest(record["content"]) else {}
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return {}


def write_record(path: Path, content: Mapping[str, Any]) -> None:
    """Write what `read_record` reads."""
    with replacing(path) as partial:
        partial.write_text(json.dumps({"format": 1, "digest": digest(content), "content": content}))
