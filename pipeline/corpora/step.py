"""What a change to the audio is, and how a list of them is written into a cell of the `transform` column."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from ...errors import InputError
from ..formats.quoting import quoted
from .code_digest import code_digest

# The steps that this process has defined, by name, and a user's by the digest of its code too. A cell's text is only
# ever looked up here, so a manifest cannot make anything be imported.
KINDS: dict[str, type[Step]] = {}
_CELL = TypeAdapter(list[dict[str, Any]], config={"defer_build": True})


class Step(BaseModel):
    """One change to the audio, for `derive`. Subclass it, with fields for the settings and an `apply` method.

    `derive` sets `seed` for each utterance, or for each session if a field `per` is "session". The cache follows the
    fields, the contents of the files that they name, and the subclass's code.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True)
    seed: int = Field(default=0, ge=0)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        KINDS[vars(cls)["step"] if is_built_in(cls) else f"own:{cls.__name__}"] = cls

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        """The changed samples (n,), at the same rate. Every random choice must come from `seed`."""
        raise NotImplementedError

    def duration(self, seconds: float) -> float:
        """The length of the output for an input of `seconds`."""
        return seconds


def is_built_in(kind: type[Step]) -> bool:
    return kind.__module__ == f"{__package__}.transforms"


def dump_step(step: Step) -> dict[str, Any]:
    """What JSON can hold of a step. `files` lists the files whose contents decide its output."""
    kind = type(step)
    if is_built_in(kind):
        return step.model_dump()
    try:
        fields = step.model_dump(mode="json", exclude={"seed"})
        kind.model_validate_json(json.dumps(fields))
    except ValueError as error:
        raise InputError(f"{kind.__name__} needs fields of numbers, text, paths or lists of them: {error}") from None
    code = code_digest(kind)
    KINDS[code] = kind
    values = [item for value in fields.values() for item in (value if isinstance(value, list) else [value])]
    files = [str(Path(value).absolute()) for value in values if isinstance(value, str) and os.path.isfile(value)]  # noqa: PTH113
    return {"step": f"own:{kind.__name__}", "seed": step.seed, "code": code, "fields": fields, "files": files}


def dump_steps(steps: Iterable[Step]) -> str:
    return json.dumps([dump_step(step) for step in steps])


def load_steps(transform: str | None) -> list[Step]:
    """The steps in a cell of the `transform` column."""
    return [_load_step(entry) for entry in _CELL.validate_json(transform)] if transform else []


def own_kinds(transform: str | None) -> dict[str, type[Step]]:
    """The part of KINDS that another process needs to load a cell."""
    entries = json.loads(transform) if transform and '"own:' in transform else []
    return {entry["code"]: KINDS[entry["code"]] for entry in entries if entry.get("code") in KINDS}


def _load_step(entry: Mapping[str, Any]) -> Step:
    kind = KINDS.get(str(entry.get("code"))) or KINDS.get(str(entry.get("step")))
    if kind is None:
        raise InputError(
            f"there is no step {quoted(entry.get('step'))}. A step of your own must be defined by the recipe that runs"
        )
    if is_built_in(kind):
        return kind.model_validate(entry)
    fields = entry.get("fields")
    return kind.model_validate_json(json.dumps(fields | {"seed": entry.get("seed")} if isinstance(fields, dict) else 0))
