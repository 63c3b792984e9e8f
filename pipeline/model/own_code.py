"""Noticing that a model is loaded with other code than the recipe's own functions and classes that made it.

The model keeps a probe of synthetic speech, with what its parts made of it. Code that makes the same of it is the same.
A digest of the code serves only where there is no probe: it changes with a harmless edit and with Python's version,
and stays when a file of weights changes.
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
    "it was made with other code than the functions or classes that you passed, or they read other files now. Pass "
    "the very ones that the recipe used, or train the model again."
)
UNCHECKED = (
    "The code that was passed for this model has changed, or Python has. The model is too old to tell which, or the "
    "code has a random part. Its answers hold only if the code does the very same. Train it again to be sure."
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
        answers = _answers(extractor, scorer, probe)
        if _reproduces(answers, extractor, scorer, probe):  # Code that dithers would fail its own probe.
            state |= {"probe": probe, **answers}
    return state


def check(state: Mapping[str, np.ndarray], extractor: Extractor, scorer: Scorer) -> list[str]:
    """Refuse parts that are not those that `record` saw. Returns a caution if there is no telling."""
    if not state or not _has_own_code(extractor, scorer):
        return []
    if "probe" in state:
        if not _reproduces(state, extractor, scorer, state["probe"]):
            raise Unavailable(OTHER_CODE)
        return []
    # Format version 2 has the digest of the extractor's code alone, so it says nothing about a scorer.
    own_embedder = any(embedder.has_own_code for embedder in extractor.embedders)
    if not own_embedder or str(state["code"]) in (_code(extractor, scorer), extractor.digest):
        return []
    warnings.warn(UNCHECKED, stacklevel=5)
    return [UNCHECKED]


def _has_own_code(extractor: Extractor, scorer: Scorer) -> bool:
    return scorer.has_own_code or any(embedder.has_own_code for embedder in extractor.embedders)


def _reproduces(expected: Mapping[str, np.ndarray], extractor: Extractor, scorer: Scorer, probe: np.ndarray) -> bool:
    try:
        answers = _answers(extractor, scorer, probe)
    except InputError:
        return False
    return not any(_differ(found, expected[name]) for name, found in answers.items())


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
    if found.shape != expected.shape:
        return True
    return not np.linalg.norm(found - expected) <= ROUNDING * np.linalg.norm(expected)
