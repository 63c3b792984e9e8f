"""One comparison of a known speaker with a questioned recording, and what a reader must know about it."""

from collections.abc import Sequence
from dataclasses import dataclass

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
LEFT_OUT = "The test recording is also among the enrolment recordings. It counts once, as the test."
REPEATED = "An enrolment recording that is given more than once counts once: {} of the {} were left out."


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
    recordings: Sequence[Given]
    embedded: Embedded
    repeats: Sequence[Given] = ()
