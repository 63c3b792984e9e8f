"""Signs that the scores of vectors from a file are meaningless, or better than they should be."""

from collections.abc import Mapping, Sequence

import numpy as np
import xxhash

from ...errors import InputError
from ...plda import TrainedBackend
from ..formats.quoting import quoted
from .scorers import Pairs

# Distances, in units of the training vectors' own distance from their mean.
FAMILIAR, USUAL, POSSIBLE = (0.25, 2.0), (0.25, 3.0), (0.01, 12.0)
FEWEST_FOR_A_SHAPE = 50
FOREIGN = (
    "If they come from another extractor, or lack a step such as Kaldi's mean.vec and transform.mat, their scores mean "
    "nothing. If only the recordings are of another kind, use `ivkit backend adapt` first."
)
SHIFTED = "They vary as the training vectors do, as if the recordings were of a new kind. Try `ivkit backend adapt`."


def domain_notes(
    backend: TrainedBackend, sides: Mapping[str, np.ndarray], nontargets: np.ndarray | None = None
) -> list[str]:
    """Warn once of vectors that the back end does not expect, and refuse them if no change of domain explains it.

    `sides` holds (count, dim) samples, each under its name for messages. `nontargets` are the scores of strangers.
    """
    cause = FOREIGN
    for name, vectors in sides.items():
        if (distances := backend.distances(vectors)) is None:
            return []
        low, high = USUAL if backend.domain else FAMILIAR
        cause = SHIFTED if _only_shifted(backend, vectors) else FOREIGN
        if (odd := (distances < low) | (distances > high)).mean() >= 0.2:
            far = f"{name} lie {np.median(distances[odd]):.2g} times as far from the mean as the training vectors do."
            if cause == FOREIGN and not POSSIBLE[0] < np.median(distances) < POSSIBLE[1]:
                raise InputError(f"{far} {cause}")
            return [f"Warning: {odd.mean():.0%} of {far} {cause}"]
        if lengths := _unexpected_lengths(backend, vectors):
            return [f"Warning: {name} {lengths}. Apply the steps that it was trained after, such as Kaldi's mean.vec."]
    are_ratios = backend.plda and backend.cohort is None
    if are_ratios and nontargets is not None and len(nontargets) >= 20 and (share := np.mean(nontargets > 0)) >= 0.9:
        return [f"Warning: the vectors give {share:.0%} of the non-targets a score above 0. {cause}"]
    return []


def _only_shifted(backend: TrainedBackend, vectors: np.ndarray) -> bool:
    """Whether the vectors would look like the training vectors if they had the same mean."""
    if not backend.domain or len(vectors) < FEWEST_FOR_A_SHAPE:
        return False
    distances = backend.domain.distances(vectors - vectors.mean(axis=0) + backend.domain.mean)
    return FAMILIAR[0] < np.median(distances) < FAMILIAR[1]


def _unexpected_lengths(backend: TrainedBackend, vectors: np.ndarray) -> str | None:
    """A bare PLDA model shows whether it was trained on vectors of length 1 or sqrt(dim)."""
    if not backend.plda or backend.domain or backend.preprocessing.length_norm:
        return None
    plda, found = backend.plda, np.median(np.linalg.norm(backend.preprocessing(vectors), axis=1))
    trained = np.sqrt(np.sum(plda.means[0] ** 2) + np.trace(plda.covariances[0] + plda.between))
    if (
        any(abs(trained / length - 1) < 0.1 for length in (1, plda.means.shape[1] ** 0.5))
        and not 0.7 < found / trained < 1.4
    ):
        return f"have a length of about {found:.3g}, but the PLDA model was trained on vectors of length {trained:.3g}"
    return None


def digests(vectors: np.ndarray) -> np.ndarray:
    """A (count,) 64-bit digest of each vector, which is the same in single and double precision."""
    hashes = (xxhash.xxh3_64_intdigest(row.astype(np.float32, copy=False).tobytes()) for row in vectors)
    return np.fromiter(hashes, np.uint64, len(vectors))


def overlap_notes(
    ids: Sequence[str],
    vectors: np.ndarray,
    members: np.ndarray,
    sizes: np.ndarray,
    tests: np.ndarray,
    pairs: Pairs | None,
    training: np.ndarray,
) -> list[str]:
    """Report reused vectors. `members` (in runs of `sizes`) and `tests` are rows; `training` holds digests.

    Give `pairs` for plain scores, which a test in its model's own enrolment flatters. Likelihood ratios leave it out.
    """
    distinct, codes = np.unique(digests(vectors), return_inverse=True)
    notes = []
    if seen := np.isin(distinct[codes[np.union1d(members, tests)]], training).sum():
        notes.append(f"{seen:,} of the scored vectors also trained the back end, so results will be optimistic.")
    enrolled_as = np.full(len(distinct), -1)
    enrolled_as[codes[members]] = members
    twins = enrolled_as[codes[tests]]
    if (renamed := np.flatnonzero((twins >= 0) & (twins != tests))).size:
        test, twin = (quoted(ids[int(rows[renamed[0]])]) for rows in (tests, twins))
        notes.append(f"{len(renamed):,} test vectors are enrolled under another name too, such as {test} as {twin}.")
    if pairs is None:
        return notes
    model_index, test_index = (index[(twins >= 0)[pairs[1]]] for index in pairs)
    owned = np.repeat(np.arange(len(sizes)), sizes) * len(distinct) + codes[members]
    if (own := np.isin(model_index * len(distinct) + codes[tests][test_index], owned)).any():
        notes.append(
            f"Warning: in {own.sum():,} trials the test is part of the model's own enrolment, such as "
            f"{quoted(ids[int(tests[test_index[own.argmax()]])])}, so results will be optimistic."
        )
    return notes
