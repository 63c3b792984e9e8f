"""The back end's options, declared once for `Backend`, a run's `plda` settings and `ivkit backend train`.

The command line imports this module at start-up, so it uses the standard library only.
"""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Literal

from ..errors import InputError

Auto = Literal["auto"]


@dataclass(kw_only=True, eq=False, repr=False)
class Options:
    """Each option with its type, its default and its line of help."""

    scorer: Annotated[Literal["plda", "cosine"], "How to compare vectors."] = "plda"
    center: Annotated[bool, "Subtract the training mean."] = True
    whiten: Annotated[bool | float | Auto, "Make the training covariance the identity."] = "auto"
    length_norm: Annotated[bool, "Scale each vector to unit length."] = True
    lda_dim: Annotated[int | None, "Reduce to this dimension by LDA."] = None
    reduce_dim: Annotated[int | None, "Reduce to this dimension by PLDA."] = None
    rank: Annotated[int | None, "The size of PLDA's speaker subspace; by default as high as possible."] = None
    iterations: Annotated[int, "Rounds of EM."] = 10
    shrinkage: Annotated[float | Auto, "From 0 to 1, of the between-speaker covariance."] = "auto"
    within_shrinkage: Annotated[float | Auto, "From 0 to 1, of the within-speaker covariance."] = "auto"
    renormalize: Annotated[bool, "Restore the length of an averaged enrolment vector."] = False
    normalization: Annotated[Literal["none", "s-norm", "adaptive"], "How to normalise the scores."] = "none"
    cohort_top: Annotated[int, "How many of the highest cohort scores adaptive S-norm uses."] = 200


AUTOMATIC = ("whiten", "shrinkage", "within_shrinkage")


def check_options(options: Options, prefix: str = "") -> None:
    """Refuse a number that is out of range, and options that contradict each other. `prefix` precedes names."""
    for name in AUTOMATIC:
        value = getattr(options, name)
        if not (value in ("auto", True, False) or (isinstance(value, Real) and 0 <= float(value) <= 1)):
            raise InputError(f"{prefix}{name} is {value!r}, but must lie between 0 and 1, or be 'auto'.")
    sizes = {name: 1 for name in ("lda_dim", "reduce_dim", "rank") if getattr(options, name) is not None}
    for name, least in {**sizes, "iterations": 0, "cohort_top": 2}.items():
        value = getattr(options, name)
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{prefix}{name} is {value!r}, but must be a whole number of at least {least}.")
    if options.lda_dim and options.reduce_dim:
        raise InputError(f"{prefix}lda_dim and {prefix}reduce_dim are two ways to reduce the dimension. Set only one.")
