"""`tuned` joined to a network with real weights: Resemblyzer's encoder, as a Python function.

usage: python benchmarks/joined.py --data CORE --exp-dir WORK [any other option of `ivkit run`]

CORE is what core_protocol.py writes. A WORK in which `tuned` has run shares its cache. The encoder needs PyTorch and
    pip install --no-deps resemblyzer webrtcvad-wheels
Its training data included LibriSpeech's train-other, which has none of the evaluation speakers.
"""

from functools import cache
from typing import Any

import numpy as np

from ivkit.pipeline import Experiment, VectorFunction, recipe
from ivkit.recipes.tuned import DEFAULTS, TunedSettings, tuned


@cache
def encoder() -> Any:
    import torch
    from resemblyzer import VoiceEncoder  # pyright: ignore[reportMissingImports]

    torch.set_num_threads(1)  # Each of the run's threads embeds a recording of its own.
    return VoiceEncoder("cpu", verbose=False)


def ge2e(samples: np.ndarray) -> np.ndarray:
    """The vector that Resemblyzer's own documentation would give."""
    from resemblyzer import preprocess_wav  # pyright: ignore[reportMissingImports]

    return encoder().embed_utterance(preprocess_wav(samples))


@recipe(DEFAULTS.change({"network.beside": True}))
def joined(experiment: Experiment[TunedSettings]) -> None:
    experiment.network = VectorFunction("Resemblyzer 0.1.4", ge2e, sample_rate=16000, thread_safe=True)
    tuned.function(experiment)


if __name__ == "__main__":
    joined.main()
