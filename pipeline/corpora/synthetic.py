"""A corpus of synthesised voices, for the demo and for tests."""

import io
from itertools import product
from pathlib import Path

import numpy as np
import soundfile

from ... import features
from ..formats.atomic import replacing


def write_synthetic_corpus(
    folder: str | Path,
    *,
    speakers: int,
    sessions: int,
    utterances: int,
    seconds: float,
    sample_rate: int = 8000,
    seed: int = 0,
) -> Path:
    """Write `speaker/session/file.wav`, with `utterances` files in each session. Files that exist are kept.

    So use one folder for each choice of the other arguments.
    """
    folder = Path(folder)
    for speaker, session, utterance in product(range(speakers), range(sessions), range(utterances)):
        path = folder / f"speaker{speaker:03}" / f"session{session:02}" / f"{utterance:02}.wav"
        if not path.exists():
            samples = features.synthesize_utterance(
                speaker, session, utterance, seconds=seconds, sample_rate=sample_rate, seed=seed
            )
            write_wav(path, samples, sample_rate)
    return folder


def write_wav(path: Path, samples: np.ndarray, sample_rate: int) -> None:
    with replacing(path) as partial:
        partial.write_bytes(wav_bytes(samples, sample_rate))


def wav_bytes(samples: np.ndarray, sample_rate: int) -> bytes:
    """16-bit, because a float WAV holds the time of writing and so never has the same digest twice."""
    encoded = io.BytesIO()
    soundfile.write(encoded, samples.clip(-1, 1), sample_rate, "PCM_16", format="WAV")
    return encoded.getvalue()
