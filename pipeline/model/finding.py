"""What comparisons find, and what a reader must know about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .embedded import Embedded
from .supplied import Supplied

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
NO_MEASURES = (
    "The vectors come without their quality measures, so these are plain scores and not likelihood ratios. "
    "An .npz from `ivkit extract` holds the measures."
)
NO_RATIOS = (
    "{:,} trials have no likelihood ratio, and so an LLR of 0: their speech is unlike any that the model was "
    "calibrated on."
)
COPIED = (
    "In {:,} trials one recording is on both sides, such as the test {}. Only the model's other recordings are "
    "compared with it. {:,} of these trials are left with no likelihood ratio, and so an LLR of 0."
)
SAME_RECORDING = "The test recording is also the enrolment recording, so it says nothing about the speaker."
LEFT_OUT = "The test recording is also among the enrolment recordings. It counts once, as the test."
REPEATED = "An enrolment recording that is given more than once counts once: {} of the {} were left out."


class Assessment(NamedTuple):
    """Of each trial: its score, the `support` of a `Finding`, and whether its test is `copied` in its model."""

    scores: np.ndarray
    support: np.ndarray
    copied: np.ndarray

    @classmethod
    def plain(cls, scores: np.ndarray) -> Self:
        """For scores that are not likelihood ratios."""
        return cls(scores, np.zeros(len(scores), np.float16), np.zeros(len(scores), bool))


def support_cautions(support: float) -> list[str]:
    """What to say about a ratio with this support."""
    if support >= 0.95:
        return []
    return [WEAKENED if support else NO_SUPPORT]


@dataclass(frozen=True, eq=False)
class Finding:
    """What `Verifier.compare` found.

    `score` is a natural-log likelihood ratio if `calibrated`, and else a similarity. `support` is 1 for recordings
    like the calibration's, and 0 where nothing supports a ratio; the score is then 0. `recordings` are the distinct
    known ones and last the questioned one, and `embedded` has a row for each. `repeats` were given too, but are
    copies of those.
    """

    score: float
    calibrated: bool
    support: float
    cautions: list[str]
    recordings: Sequence[Supplied]
    embedded: Embedded
    repeats: Sequence[Supplied] = ()
