"""EER, detection costs and Cllr. `scores` and `labels` are (trials,); a trial is accepted when score >= threshold."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .checks import as_flags, as_trials, check_p_known
from .histogram import Histogram, pool_classes
from .points import OPERATING_POINTS, OperatingPoint, Points, as_points


def eer(scores: ArrayLike, labels: ArrayLike) -> float:
    """The equal error rate of the ROC's convex hull, as a fraction from 0 to 0.5.

    >>> eer([1, 3, 0, 2], [True, True, False, False])
    0.25
    """
    return exact_histogram(*as_trials(scores, labels)).eer().item()


def min_dcf(scores: ArrayLike, labels: ArrayLike, point: Points = 0.01) -> float:
    """The normalised detection cost at the best threshold. `point` may also be a target prior or a name."""
    return exact_histogram(*as_trials(scores, labels)).min_dcf(as_points(point)).item()


def act_dcf(scores: ArrayLike, labels: ArrayLike, point: Points = 0.01) -> float:
    """The normalised detection cost at the Bayes threshold. Badly calibrated scores can exceed 1."""
    points = as_points(point)
    return exact_histogram(*as_trials(scores, labels), points).act_dcf(points).item()


def cllr(scores: ArrayLike, labels: ArrayLike) -> float:
    """The log-likelihood-ratio cost in bits: 0 is perfect, and 1 is what always answering 0 gives."""
    scores, labels = as_trials(scores, labels)
    bits = log_loss_bits(scores, labels)
    return float(bits[labels].mean() + bits[~labels].mean()) / 2


def min_cllr(scores: ArrayLike, labels: ArrayLike) -> float:
    """Cllr after the best monotone calibration on these same trials."""
    return exact_histogram(*as_trials(scores, labels)).min_cllr().item()


def primary_cost(scores: ArrayLike, labels: ArrayLike, known: ArrayLike, p_known: float = 0.5) -> tuple[float, float]:
    """SRE12's minimum and actual primary cost (Villalba et al., 2013, section 4.1).

    `known` is (trials,) and marks the non-targets whose speaker is enrolled; its value for targets is ignored.
    """
    scores, labels = as_trials(scores, labels)
    points = OPERATING_POINTS["sre12"]
    histogram = exact_histogram(scores, labels, points, known_nontargets(labels, known, p_known), p_known)
    return histogram.min_dcf(points).item(), histogram.act_dcf(points).item()


def log_loss_bits(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each trial's term of Cllr: log2(1 + exp(-score)) for a target, log2(1 + exp(score)) for a non-target."""
    # In place, because this is several times faster than logaddexp and lists run to tens of millions.
    loss = np.abs(scores)
    np.log1p(np.exp(np.negative(loss, out=loss), out=loss), out=loss)
    wrong = np.flatnonzero((scores < 0) == labels)
    loss[wrong] += np.abs(scores[wrong])
    loss /= np.log(2)
    return loss


def known_nontargets(labels: np.ndarray, known: ArrayLike, p_known: float) -> np.ndarray:
    """The mask of known non-targets, once it is sure that each kind of non-target that has weight is present."""
    check_p_known(p_known)
    known = as_flags(known, len(labels), "known") & ~labels
    for kind, weight, members in (("known", p_known, known), ("unknown", 1 - p_known, ~(known | labels))):
        if weight and not members.any():
            raise InputError(
                f"p_known is {p_known:g}, but there are no {kind} non-targets among the {len(labels):,} trials. "
                f"Add some, or set p_known to {int(kind == 'unknown')}."
            )
    return known


def exact_histogram(
    scores: np.ndarray,
    labels: np.ndarray,
    points: Sequence[OperatingPoint] = (),
    known: np.ndarray | None = None,
    p_known: float = 0.5,
) -> Histogram:
    """One row of counts, with an edge at every target score and at the threshold of each point."""
    classes = [scores[mask] for mask in ([~labels, labels] if known is None else [~(labels | known), labels, known])]
    for members in classes:
        members.sort()
    edges = np.union1d(classes[1], [point.threshold for point in points])
    counts = [np.diff(members.searchsorted(edges), prepend=0, append=len(members)) for members in classes]
    return pool_classes(edges, np.array(counts)[:, None], p_known)
