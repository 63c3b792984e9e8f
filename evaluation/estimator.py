"""What scikit-learn asks of an estimator, without the second that it takes to import it."""

from dataclasses import dataclass, fields
from typing import Any, Self

from ..errors import InputError


@dataclass(eq=False)
class Estimator:
    """A dataclass whose fields are its parameters, so that `clone`, `Pipeline` and grid searches accept it."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"{self!r} has no parameter {min(unknown)!r}.")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=True), transformer_tags=TransformerTags())
