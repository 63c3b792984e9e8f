"""Prior-weighted logistic regression by Newton's method.

Merely importing SciPy's solvers makes a small `ivkit calibrate train` 1.7 times as slow, and scikit-learn's 3 times.
"""

from collections.abc import Callable

import numpy as np

from .points import OperatingPoint

_MAX_STEPS = 100
_TOLERANCE = 1e-14
# Where the design has a kink at the best solution, ever shorter steps gain ever less.
_KINK_TOLERANCE = 1e-6

# From a solution (terms,) to the matrix (terms, trials) that it multiplies. A linear model ignores the solution.
Design = Callable[[np.ndarray], np.ndarray]


def regress(
    design: Design,
    start: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    prior: float,
    ridge: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, bool]:
    """The solution whose LLRs, solution @ design(solution), have the least cross-entropy, and whether they separate.

    Targets share the weight `prior` and non-targets the rest, each in proportion to `weights` (trials,).
    The sum of `ridge` * (solution - `start`) ** 2 / 2 is added to the loss. If the trials can be separated, no finite
    solution is best, so one more target is spread over the non-targets' scores, and one more non-target over the
    targets'.
    """
    log_odds = -OperatingPoint(prior).threshold
    targets, nontargets = (weights * mask / (weights @ mask) for mask in (labels, ~labels))
    solution, separable = _descend(design, start, prior * targets, (1 - prior) * nontargets, log_odds, ridge, labels)
    if separable:
        count, others = np.count_nonzero(labels), np.count_nonzero(~labels)
        positive = prior * (count * targets + nontargets) / (count + 1)
        negative = (1 - prior) * (others * nontargets + targets) / (others + 1)
        solution, _ = _descend(design, start, positive, negative, log_odds, ridge, None)
    return solution, separable


def _descend(
    design: Design,
    start: np.ndarray,
    positive: np.ndarray,
    negative: np.ndarray,
    log_odds: float,
    ridge: np.ndarray | float,
    labels: np.ndarray | None,
) -> tuple[np.ndarray, bool]:
    """Minimise positive . log(1 + exp(-z)) + negative . log(1 + exp(z)), where z is the LLR plus `log_odds`.

    It stops early, and says so, once z separates the `labels`.
    """
    total = positive + negative

    def evaluate(solution: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        terms = design(solution)
        z = solution @ terms + log_odds
        small = np.exp(-np.abs(z))
        loss = total @ np.log1p(small) + negative @ np.maximum(z, 0) - positive @ np.minimum(z, 0)
        return float(loss + ridge * (solution - start) @ (solution - start) / 2), terms, z, small

    solution, (loss, terms, z, small) = start, evaluate(start)
    for _ in range(_MAX_STEPS):
        if labels is not None and _separates(z, labels):
            return solution, True
        share = total / (1 + small)
        gradient = terms @ (share * np.where(z > 0, 1, small) - positive) + ridge * (solution - start)
        hessian = (terms * (share * small / (1 + small))) @ terms.T + ridge * np.eye(len(solution))
        # Least squares gives a constant or duplicated term a finite weight.
        scale = np.sqrt(np.diag(hessian))
        scale[scale == 0] = 1
        step = np.linalg.lstsq(hessian / np.outer(scale, scale), gradient / scale, rcond=1e-12)[0] / scale
        if gradient @ step < _TOLERANCE * loss:
            break
        for halvings in range(60):  # noqa: B007
            if (attempt := evaluate(solution - step))[0] < loss:
                break
            step /= 2
        else:
            break
        gain, solution, (loss, terms, z, small) = loss - attempt[0], solution - step, attempt
        if halvings and gain < _KINK_TOLERANCE * loss:
            break
    return solution, False


def _separates(z: np.ndarray, labels: np.ndarray) -> bool:
    """Whether no target lies below a non-target, although the values differ."""
    lowest = z[labels].min()
    return bool(z.min() < z.max() and not ((z > lowest) & ~labels).any())
