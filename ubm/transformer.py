"""scikit-learn's transformer interface, without the half second that importing scikit-learn takes."""

import inspect
from typing import Any, Self

from ..errors import InputError


class UtteranceTransformer:
    """A model of utterances whose settings are its constructor's arguments, for `clone`, pipelines and searches."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name. With `deep`, also those of a model among them, as `ubm__components`."""
        params = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        for name, value in list(params.items()):
            if deep and isinstance(value, UtteranceTransformer):
                params |= {f"{name}__{inner}": setting for inner, setting in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change settings by name."""
        known = self.get_params(deep=False)
        if unknown := sorted(params.keys() - known.keys()):
            raise InputError(f"{type(self).__name__} has no setting {unknown[0]!r}. It has {', '.join(known)}.")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [item for item in self.get_params(deep=False).items() if item[1] != defaults[item[0]].default]
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=[]),
            input_tags=InputTags(two_d_array=False, three_d_array=True),
        )
