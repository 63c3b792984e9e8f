"""An embedder that was trained elsewhere: an ONNX network, or a Python function."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from ...errors import InputError
from ...features import resample
from ...features.samples import as_sound
from ...ubm.threads import available_cores, thread_map
from ..formats.digests import digest
from .embedded import Embedded
from .embedder import Embedder, Unavailable
from .network import Network
from .recording import Recording

MIN_SECONDS = 0.5  # Networks pool over time after reducing it eightfold or more.
MAX_SILENCE_S = 0.25
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class VectorFunction:
    """A speaker model of your own: `function` takes float32 samples at `sample_rate` Hz and gives one vector.

    The cache notices a change to its code, but not to weights that it loads: give it a new `name` then. No file ever
    holds the function, so pass it to `Verifier.load` with the model. With `thread_safe`, threads may call it at once.
    """

    name: str
    function: Callable[[np.ndarray], Any]
    _: KW_ONLY
    sample_rate: int = 16000
    thread_safe: bool = False

    def __call__(self, samples: np.ndarray, threads: int = 1) -> np.ndarray:
        with nullcontext() if self.thread_safe else _one_at_a_time:
            return np.squeeze(np.array(self.function(samples.copy()), np.float32))


class NetworkEmbedder(Embedder):
    """Vectors from a `network`: an .onnx file, `hf://OWNER/NAME/FILE`, `pretrained`, or a `VectorFunction`.

    Recordings are read at `sample_rate` Hz, by default the network's own. A lower rate admits narrow-band audio, and
    cuts all other audio to the same band, so that a back end meets in use what it met in training.
    """

    kind: ClassVar[str] = "network"

    def __init__(self, network: str | Path | Network | VectorFunction, sample_rate: int | None = None) -> None:
        self.network = Network.load(network) if isinstance(network, str | Path) else network
        self._sample_rate = min(sample_rate or self.network.sample_rate, self.network.sample_rate)

    @property
    def sample_rate(self) -> int:
        return self._sample_rate

    @property
    def has_own_code(self) -> bool:
        return isinstance(self.network, VectorFunction) or super().has_own_code

    @cached_property
    def fingerprint(self) -> str:
        if isinstance(self.network, Network):
            return super().fingerprint
        from ..corpora import code_digest  # Late, as the corpus readers are slow to load.

        return digest([super().fingerprint, code_digest(self.network.function)])

    def prepare(self, recording: Recording) -> None:
        as_sound(recording.samples(self.sample_rate))

    def embed(self, recordings: Sequence[Recording], jobs: int | None = None) -> Embedded:
        jobs = jobs or available_cores()
        # A thread for each recording wastes least, but a few recordings need all the threads on each.
        apart, together = (jobs, 1) if len(recordings) >= jobs else (1, jobs)

        def embed_one(recording: Recording) -> np.ndarray:
            samples = resample(self._sound(recording), self.sample_rate, self.network.sample_rate)
            vector = self.network(samples, together)
            if vector.ndim != 1 or not np.isfinite(vector).all() or not vector.any():
                raise InputError(
                    f"{recording.name}: {self.network.name} must give one vector that is finite and not zero, but gave "
                    f"{np.array2string(vector, threshold=6)} of shape {vector.shape}. Mend it, or leave this audio out."
                )
            return vector

        vectors = list(thread_map(embed_one, recordings, apart))
        if len(sizes := sorted({len(vector) for vector in vectors})) > 1:
            raise InputError(f"{self.network.name} gave vectors of {sizes[0]} and {sizes[-1]} numbers. Give one size.")
        return Embedded(np.stack(vectors))

    def _sound(self, recording: Recording) -> np.ndarray:
        """The samples without long digital silences, whose logarithm would swamp the mean of a network's features."""
        samples, rate = recording.samples(self.sample_rate), self.sample_rate
        silences = np.flatnonzero(np.diff(samples == 0, prepend=False, append=False)).reshape(-1, 2)
        if len(long := silences[np.diff(silences)[:, 0] > MAX_SILENCE_S * rate]):
            samples = np.concatenate(np.split(samples, long.ravel())[::2])
        least = round(MIN_SECONDS * rate)
        return samples if len(samples) >= least else np.resize(samples, least)  # That repeats them.

    def state(self) -> dict[str, np.ndarray]:
        network, state = self.network, {"sample_rate": np.array(self.sample_rate)}
        if isinstance(network, Network):
            return state | {"onnx": np.frombuffer(network.graph, np.uint8)}
        return state | {"function": np.array(json.dumps([network.name, network.sample_rate]))}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray], own: Mapping[str, Any]) -> Self:
        if "onnx" in state:
            return cls(Network(state["onnx"].tobytes()), int(state["sample_rate"]))
        name, rate = json.loads(str(state["function"]))
        if not isinstance(function := own.get(name), VectorFunction) or function.sample_rate != rate:
            raise Unavailable(
                f"it needs the Python function {name!r}, and no file holds code. From Python, use "
                f"Verifier.load(path, VectorFunction({name!r}, function, sample_rate={rate}))."
            )
        return cls(function, int(state["sample_rate"]))
