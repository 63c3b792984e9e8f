"""Frame features from a function of the user's, in the place of a `FrontEnd`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..errors import InputError
from .front_end import Cepstra


@dataclass(frozen=True)
class FrameFunction:
    """`function` takes float32 samples at `sample_rate`, and gives one row of features for each frame of speech.

    The cache notices a change to its code, but not to files that it loads: give it a new `name` then. No file ever
    holds the function, so pass this object to `Verifier.load` with the model.
    """

    name: str
    function: Callable[[np.ndarray], np.ndarray]
    _: KW_ONLY
    sample_rate: int = 8000

    def analyze(self, samples: np.ndarray, speech: np.ndarray | None = None) -> Cepstra:
        """The function's frames, checked. It chooses the speech itself, so `speech` is not used."""
        frames = np.asarray(self.function(samples), np.float32)
        if frames.ndim != 2 or not frames.size or not np.isfinite(frames).all():
            raise InputError(f"{self.name} gave an array of shape {frames.shape}. It must be finite and (frames, dim).")
        return Cepstra(frames, np.ones(len(frames), bool))

    def finish(self, cepstra: Cepstra) -> np.ndarray:
        """The features, (frames, dim)."""
        return np.ascontiguousarray(cepstra.statics)
