"""Noticing that a model is loaded with other code than the recipe's own functions and classes that made it.

A digest of the code cannot decide alone: it also changes with a harmless edit, and with Python's version. So the model
also keeps a probe of synthetic speech, with what its parts made of it. Code that makes the same of it is the same.
"""

import warnings
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from ... import features
from ...errors import InputError
from ..formats.digests import digest
from .copies import ROUNDING
from .embedded import Embedded
from .embedder import Unavailable
from .extractor import Extractor
from .scorers import Enrolled, Scorer
from .supplied import Supplied

PROBE_S = 8  # Longer than the usual windows and crops, so that a change to one shows.
OTHER_CODE = (
    "it was made with other code than the functions or classes that you passed. Pass the very ones that the recipe "
    "used, or train the model again."
)
UNCHECKED = (
    "The code that was passed for this model has changed, or Python has, and the model is too old to tell which. "
    "Its answers hold only if the code does the very same. Train it again to be sure."
)


def record(extractor: Extractor, scorer: Scorer) -> dict[str, np.ndarray]:
    """What `check` needs; nothing for a model that has only ivkit's own parts."""
    if not _has_own_code(extractor, scorer):
        return {}
    state, rate = {"code": np.array(_code(extractor, scorer))}, extractor.intake.sample_rate
    with suppress(InputError):  # The model may take only frame features.
        voices = [
            features.synthesize_utterance(speaker, 0, 0, seconds=PROBE_S, sample_rate=rate) for speaker in range(2)
        ]
        probe = np.array(voices, np.float16)
        state |= {"probe": probe, **_answers(extractor, scorer, probe)}
    return state


def check(state: Mapping[str, np.ndarray], extractor: Extractor, scorer: Scorer) -> list[str]:
    """Refuse parts that are not those that `record` saw. Returns a caution if there is no telling."""
    if not state or not _has_own_code(extractor, scorer):
        return []
    # Format version 2 has the digest of the extractor's code alone.
    if str(state["code"]) in (_code(extractor, scorer), extractor.digest) or not _is_checkable(state, extractor):
        return []
    if "probe" not in state:
        warnings.warn(UNCHECKED, stacklevel=5)
        return [UNCHECKED]
    try:
        answers = _answers(extractor, scorer, state["probe"])
    except InputError:
        raise Unavailable(OTHER_CODE) from None
    for name, found in answers.items():
        if found.shape != state[name].shape or _differ(found, state[name]):
            raise Unavailable(OTHER_CODE)
    return []


def _has_own_code(extractor: Extractor, scorer: Scorer) -> bool:
    return scorer.has_own_code or any(embedder.has_own_code for embedder in extractor.embedders)


def _is_checkable(state: Mapping[str, np.ndarray], extractor: Extractor) -> bool:
    return "probe" in state or any(embedder.has_own_code for embedder in extractor.embedders)


def _code(extractor: Extractor, scorer: Scorer) -> str:
    from ..corpora import code_digest  # Late, as the corpus readers are slow to load.

    return digest([extractor.digest, code_digest(type(scorer))])


def _answers(extractor: Extractor, scorer: Scorer, probe: np.ndarray) -> dict[str, np.ndarray]:
    """The vectors of the probe's (2, samples) recordings, and the second's score against the first, and both."""
    rate, pairs = extractor.intake.sample_rate, (np.arange(2), np.zeros(2, np.intp))
    recordings = [extractor.open(Supplied(samples.astype(np.float32), rate)) for samples in probe]
    for embedder in extractor.embedders:
        embedder.prepare(recordings[0])
    embedded: Embedded = extractor.embed(recordings)
    enrolled = Enrolled(embedded[[0, 0, 1]], np.array([1, 2]), embedded.vectors if scorer.pools else None)
    return {"vectors": embedded.vectors, "score": scorer.score(enrolled, embedded[[1]], pairs)}


def _differ(found: np.ndarray, expected: np.ndarray) -> bool:
    return not np.linalg.norm(found - expected) <= ROUNDING * np.linalg.norm(expected)
