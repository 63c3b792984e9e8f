"""How strong a likelihood ratio a set of validation trials can support."""

import numpy as np
from numpy.typing import ArrayLike

from .checks import as_trials

# Bounds are found to a hundredth of a base-10 unit.
_STEP = 0.01 * np.log(10)


def elub_bounds(llrs: ArrayLike, labels: ArrayLike) -> tuple[float, float]:
    """The empirical lower and upper bounds (ELUB; Vergeer et al., 2016) of (trials,) LLRs, as natural logarithms.

    They enclose the thresholds around 0 at which deciding by the LLRs costs no more than ignoring them, after one
    misleading trial of each kind is added. They reach neither beyond the LLRs seen, nor beyond the logarithm of the
    number of targets (below) or of non-targets (above). Trials count as independent, as in the paper.
    """
    llrs, labels = as_trials(llrs, labels)
    targets, nontargets = np.sort(llrs[labels]), np.sort(llrs[~labels])

    def reach(sign: int, limit: float) -> float:
        thresholds = sign * _STEP * np.arange(max(0, int(np.ceil(limit / _STEP))) + 1)
        miss = (targets.searchsorted(thresholds, "right") + 1) / (len(targets) + 1)
        false_alarm = 1 - nontargets.searchsorted(thresholds, "right") / (len(nontargets) + 1)
        harmful = miss + np.exp(thresholds) * false_alarm > np.minimum(np.exp(thresholds), 1)
        return float(thresholds[max(harmful.argmax() - 1, 0) if harmful.any() else -1]) + 0.0

    return reach(-1, min(-llrs.min(), np.log1p(len(targets)))), reach(1, min(llrs.max(), np.log1p(len(nontargets))))
