"""An experiment's settings, and reading them from TOML and `KEY=VALUE` text."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from ..errors import InputError
from ..features import FrontEnd
from ..ivector.extractor import MAX_DIM
from ..plda import Rule
from ..plda.options import Auto, Options, check_options
from ..ubm.model import MAX_COMPONENTS


class Section(BaseModel):
    """A group of settings. A recipe adds its own by subclassing `Settings` with a field of this type."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataSettings(Section):
    train_subsets: list[str] = []
    missing: Literal["error", "skip"] = "error"
    allow_commands: bool = False
    speech_only: bool = True


class UbmSettings(Section):
    components: int = Field(default=1024, ge=1, le=MAX_COMPONENTS)
    covariance: Literal["diagonal", "full"] = "diagonal"
    iterations: PositiveInt = 6
    frames_per_component: int | None = Field(default=500, ge=25)
    variance_floor: float = Field(default=0.01, gt=0, le=1)


class IvectorSettings(Section):
    dim: int = Field(default=600, ge=1, le=MAX_DIM)
    iterations: PositiveInt = 5
    exact_iterations: int = Field(default=1, ge=0)


class NetworkSettings(Section):
    model: str | None = None
    beside: bool = False


class PldaSettings(Section, Options):  # pyright: ignore[reportGeneralTypeIssues]
    """The back end's `Options`, with the papers' values where it would choose its own, and how to score with it."""

    scorer: Literal["plda", "cosine", "gmm-ubm"] = "plda"  # pyright: ignore[reportIncompatibleVariableOverride]
    whiten: bool | float | Auto = True
    shrinkage: float | Auto = 0.0
    within_shrinkage: float | Auto = 0.0
    rule: Rule = "ivector-average"
    relevance: PositiveFloat = 16.0

    @property
    def uses_vectors(self) -> bool:
        """GMM-UBM scoring needs no extractor and no back end."""
        return self.scorer != "gmm-ubm"

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_options(self, "plda.")
        return self


class EvaluationSettings(Section):
    p_target: float = Field(default=0.01, gt=0, lt=1)


class Settings(Section):
    """Everything that decides a result. `docs/settings.md` describes each."""

    seed: int = Field(default=0, ge=0, lt=2**32)
    data: DataSettings = DataSettings()
    features: FrontEnd = FrontEnd()
    ubm: UbmSettings = UbmSettings()
    ivector: IvectorSettings = IvectorSettings()
    network: NetworkSettings = NetworkSettings()
    plda: PldaSettings = PldaSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    def flat(self, *sections: str) -> dict[str, Any]:
        """Values by dotted name, of the given sections or of all."""
        return flatten(self.model_dump(mode="json", include=set(sections) or None))

    def change(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values, given by dotted name."""
        values, names = self.model_dump(), self.flat()
        for name, value in changes.items():
            if name not in names:
                nearest = [real for real in names if real.endswith(f".{name}")]
                nearest = nearest or difflib.get_close_matches(name, names, 1, 0)
                raise InputError(f"There is no setting {name!r}. Did you mean {nearest[0]!r}?")
            *sections, last = name.split(".")
            target = values
            for section in sections:
                target = target[section]
            target[last] = value
        try:
            return self.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
                raise cause from None
            raise InputError(f"{'.'.join(map(str, fault['loc']))} is {fault['input']!r}: {fault['msg']}.") from None

    def parse(self, assignments: Iterable[str]) -> dict[str, Any]:
        """Changes from `KEY=VALUE` text. Lists are separated by commas, and `none` clears an optional value."""
        changes, current = {}, self.flat()
        for assignment in assignments:
            name, equals, text = (part.strip() for part in assignment.partition("="))
            if not equals:
                raise InputError(f"--set takes KEY=VALUE, such as ubm.components=256, and got {assignment!r}.")
            if isinstance(current.get(name), list):
                changes[name] = [part.strip(" \"'") for part in text.strip("[]").split(",") if part.strip()]
            elif isinstance(current.get(name), str):
                changes[name] = text.strip("\"'")
            else:
                changes[name] = None if text.lower() in ("none", "null") else text
        return changes


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, with dotted names."""
    flat = {}
    for name, value in values.items():
        flat.update(flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value})
    return flat


def read_config(path: Path) -> dict[str, Any]:
    """Changes from a TOML file."""
    try:
        return flatten(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a TOML file in UTF-8: {error}") from None
