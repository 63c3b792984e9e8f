"""One comparison of a known speaker with a questioned recording, and what a reader must know about it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ... import features
from .embedder import Embedded
from .recording import Given

NO_SUPPORT = (
    "Nothing supports a likelihood ratio here: the speech is unlike anything that the model was calibrated on. Adapt "
    "it to speakers who were recorded in the same way: ivkit adapt MODEL REFERENCE -o MODEL2"
)
WEAKENED = (
    "The ratio is weakened, because the speech is very short, or at the edge of what the model was calibrated on. "
    "`ivkit adapt` on speakers who were recorded in the same way would give a firmer one."
)
NOT_A_RATIO = (
    "This is a similarity, and not a likelihood ratio: it does not say how strong the evidence is. "
    "`ivkit adapt MODEL REFERENCE -o MODEL2` makes it one, from some 20 speakers recorded like yours."
)
SAME_RECORDING = "The test recording is also an enrolment recording, so this says nothing about the speaker."


@dataclass(frozen=True, eq=False)
class Finding:
    """What `Verifier.compare` found.

    `score` is a natural-log likelihood ratio if `calibrated`, and else a similarity. `support` is 1 for recordings
    like the calibration's, and 0 where nothing supports a ratio; the score is then 0. `recordings` are the distinct
    known ones and last the questioned one, and `embedded` has a row for each.
    """

    score: float
    calibrated: bool
    support: float
    cautions: list[str]
    recordings: Sequence[Given]
    embedded: Embedded


def first_copies(recordings: Sequence[Given], sample_rate: int) -> list[int]:
    """For each recording, the place of the first one with the same sound, under whatever name or format."""
    frames = [each.own_frames for each in recordings]
    contours = [
        features.contour(each.samples(sample_rate), sample_rate) if own is None else own
        for each, own in zip(recordings, frames, strict=True)
    ]

    def same(first: np.ndarray, second: np.ndarray) -> bool:
        return np.array_equal(first, second) or (
            first.ndim == second.ndim == 1 and features.same_recording(first, second)
        )

    return [next(at for at, other in enumerate(contours) if same(other, own)) for own in contours]
