"""DET, score-distribution, Tippett and Bayes-error plots. Each returns a Matplotlib figure, and needs no display."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .checks import as_trials
from .metrics import exact_histogram
from .points import OperatingPoint, Points, as_points

# Okabe and Ito's colours, which stay distinct under colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_GUIDE = "#777777"
_DET_TICKS = np.array([0.0001, 0.001, 0.01, 0.1, 1, 2, 5, 10, 20, 40, 60, 80])
_CURVE_POINTS = 300


class ErrorCurves:
    """What the plots need of one set of trials: its error rates at some hundreds of `thresholds`, and a few more."""

    def __init__(self, scores: ArrayLike, labels: ArrayLike) -> None:
        scores, labels = as_trials(scores, labels)
        classes = np.sort(scores[labels]), np.sort(scores[~labels])
        self.counts = [len(members) for members in classes]
        self.eer = exact_histogram(scores, labels).eer().item()

        def rates(thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            miss, rejected = (members.searchsorted(thresholds) / len(members) for members in classes)
            return miss, 1 - rejected

        self.thresholds = np.unique(np.concatenate([_landmarks(members) for members in classes]))
        self.miss, self.false_alarm = rates(np.append(self.thresholds, np.inf))
        self.log_odds = np.linspace(-8, 4, 241)
        self.bayes_rates = rates(-self.log_odds)
        # A few wild scores must not squeeze the rest into one bar.
        tails = [members[[len(members) // 1000, -1 - len(members) // 1000]] for members in classes]
        low, high = np.min(tails), np.max(tails)
        margin = max(0.01 * (high - low), 1e-9 * abs(high)) or 1
        self.bars = np.linspace(low - margin, high + margin, int(np.clip(2 * min(self.counts) ** 0.5, 15, 70)))
        self.densities = [np.abs(np.diff(rate)) / np.diff(self.bars) for rate in rates(self.bars)]


def plot_det(curves: Mapping[str, ErrorCurves]) -> Figure:
    """Miss rate against false-alarm rate on normal-deviate axes, for each named set, with a dot at its EER."""
    figure, axes = _figure("False alarms (%)", "Misses (%)")
    for index, (name, curve) in enumerate(curves.items()):
        colour, style = _COLOURS[index % len(_COLOURS)], ("-", "--", ":")[index // len(_COLOURS) % 3]
        label = f"{name if len(name) <= 30 else name[:29] + '…'}: EER {100 * curve.eer:.2f} %"
        axes.plot(_probit(curve.false_alarm), _probit(curve.miss), style, color=colour, label=label)
        axes.plot(_probit([curve.eer]), _probit([curve.eer]), "o", color=colour, markersize=4)
    top = 0.85 if max(curve.eer for curve in curves.values()) > 0.05 else 0.5
    for axis, set_limits, side in ((axes.yaxis, axes.set_ylim, 0), (axes.xaxis, axes.set_xlim, 1)):
        rarest = min(min(1 / curve.counts[side], curve.eer / 2 or 1) for curve in curves.values())
        bottom = float(np.clip(rarest, min(1e-4, min(curve.eer for curve in curves.values()) / 10 or 1), 0.01))
        ticks = _DET_TICKS[(100 * bottom <= _DET_TICKS) & (100 * top >= _DET_TICKS)]
        axis.set_ticks(_probit(ticks / 100), [f"{tick:g}" for tick in ticks])
        set_limits(*_probit([0.8 * bottom, top]))
    axes.plot([-9, 9], [-9, 9], color=_GUIDE, linewidth=0.6)
    _legend(axes, "lower left" if min(curve.eer for curve in curves.values()) > 0.07 else "upper right")
    return figure


def plot_distributions(curves: ErrorCurves, point: Points = 0.01) -> Figure:
    """Densities of target and non-target scores, with the Bayes threshold where it lies among them."""
    figure, axes = _figure("Score", "Density")
    for name, count, density, colour in zip(
        ("Targets", "Non-targets"), curves.counts, curves.densities, _COLOURS, strict=False
    ):
        axes.stairs(density, curves.bars, fill=True, color=colour, alpha=0.55, label=f"{name} ({count:,})")
    points = [each for each in as_points(point) if curves.bars[0] <= each.threshold <= curves.bars[-1]]
    _mark(axes, points, 1, "Threshold for")
    axes.set_ylim(0, 1.3 * np.max(curves.densities))
    _legend(axes, "upper left")
    return figure


def plot_tippett(curves: ErrorCurves) -> Figure:
    """The share of each class whose likelihood ratio is at least a given value, in forensic science's base 10."""
    figure, axes = _figure("Base-10 log-likelihood ratio", "Trials at or above it (%)")
    ratios = np.append(curves.thresholds, curves.thresholds[-1]) / np.log(10)
    for name, share, colour in zip(
        ("Targets", "Non-targets"), (1 - curves.miss, curves.false_alarm), _COLOURS, strict=False
    ):
        axes.plot(ratios, 100 * share, color=colour, drawstyle="steps-pre", label=name)
    axes.axvline(0, color=_GUIDE, linewidth=0.8)
    low, high = min(curves.bars[0], 0) / np.log(10), max(curves.bars[-1], 0) / np.log(10)
    axes.set_xlim(low - 0.03 * (high - low), high + 0.03 * (high - low))
    _legend(axes, "lower left")
    return figure


def plot_bayes_error(curves: ErrorCurves, point: Points = 0.01) -> Figure:
    """Actual and minimum normalised DCF over a range of priors. The gap between them is the loss to calibration."""
    figure, axes = _figure("Log odds of the target prior", "Normalised DCF")
    beta = np.exp(-curves.log_odds)
    miss, false_alarm = curves.bayes_rates
    actual = (miss + beta * false_alarm) / np.minimum(1, beta)
    best = (curves.miss[:, None] + beta * curves.false_alarm[:, None]).min(axis=0) / np.minimum(1, beta)
    axes.plot(curves.log_odds, actual, color=_COLOURS[1], label="Actual")
    axes.plot(curves.log_odds, np.minimum(best, actual), "--", color=_COLOURS[0], label="Minimum")
    axes.axhline(1, color=_GUIDE, linewidth=0.8, label="From the prior alone")
    _mark(axes, as_points(point), -1, "At")
    axes.set(xlim=curves.log_odds[[0, -1]], ylim=(0, 1.45))
    _legend(axes, "upper right")
    return figure


def _landmarks(scores: np.ndarray) -> np.ndarray:
    """Sorted scores thinned to steps that are even in the logit of their rank, which keeps both tails whole."""
    reach = np.log(2 * len(scores))
    return scores[(len(scores) / (1 + np.exp(np.linspace(reach, -reach, _CURVE_POINTS)))).astype(int)]


def _probit(rates: ArrayLike) -> np.ndarray:
    return np.array([NormalDist().inv_cdf(rate) for rate in np.clip(rates, 1e-12, 1 - 1e-12)])


def _figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    # Fixed margins, because an automatic layout draws everything twice.
    figure = Figure(figsize=(5.2, 4.2))
    axes = figure.add_axes((0.135, 0.125, 0.84, 0.85), xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid(color="#e4e4e4")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _mark(axes: Axes, points: Sequence[OperatingPoint], sign: int, prefix: str) -> None:
    for point, style in zip(points, (":", "-."), strict=False):
        axes.axvline(sign * point.threshold, color="#333333", linewidth=1, linestyle=style, label=f"{prefix} {point}")


def _legend(axes: Axes, place: Literal["lower left", "upper left", "upper right"]) -> None:
    # Names come from users: none is dropped for starting with an underscore, or read as mathematics.
    handles = [artist for artist in (*axes.patches, *axes.lines) if not str(artist.get_label()).startswith("_child")]
    labels = [str(artist.get_label()) for artist in handles]
    legend = axes.legend(handles, [""] * len(handles), loc=place, fontsize=8.5, framealpha=0.9, edgecolor="none")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
