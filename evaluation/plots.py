"""DET, score-distribution, Tippett and Bayes-error plots. Each returns a Matplotlib figure, and needs no display."""

import textwrap
from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..errors import InputError
from .checks import as_trials
from .metrics import exact_histogram
from .points import OperatingPoint, Points, as_points
from .trials import ScoredTrials

# Okabe and Ito's colours, which stay distinct under colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_GUIDE = "#777777"
_DET_TICKS = (1, 0.1, 10, 0.01, 0.001, 0.0001, 40, 20, 5, 2, 0.5, 0.2, 60, 80, 0.05, 0.02)
_LEGEND_LINE_INCHES = 0.19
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


Trials = ScoredTrials | ErrorCurves


def plot_det(curves: Trials | Mapping[str, Trials], title: str = "") -> Figure:
    """Miss rate against false-alarm rate on normal-deviate axes, for one set or each named set. Dots mark the EERs."""
    sets = curves if isinstance(curves, Mapping) else {"All trials": curves}
    named = {name: _curves(each) for name, each in sets.items()}
    if not named:
        raise InputError("a DET plot needs at least one set of trials.")
    figure, axes = _figure("False alarms (%)", "Misses (%)")
    for index, (name, curve) in enumerate(named.items()):
        colour, style = _COLOURS[index % len(_COLOURS)], ("-", "--", ":", "-.")[index // len(_COLOURS) % 4]
        label = f"{name if len(name) <= 160 else name[:80] + '…' + name[-79:]}: EER {100 * curve.eer:.2f} %"
        axes.plot(_probit(curve.false_alarm), _probit(curve.miss), style, color=colour, label=label)
        axes.plot(_probit([curve.eer]), _probit([curve.eer]), "o", color=colour, markersize=4)
    eers = [curve.eer for curve in named.values()]
    top = 0.85 if max(eers) > 0.15 else 0.65 if max(eers) > 0.05 else 0.5
    for axis, set_limits, side in ((axes.yaxis, axes.set_ylim, 0), (axes.xaxis, axes.set_xlim, 1)):
        rarest = min(min(1 / curve.counts[side], curve.eer / 2 or 1) for curve in named.values())
        bottom = float(np.clip(rarest, min(1e-4, min(eers) / 10 or 1), 0.001))
        ticks = _det_ticks(0.8 * bottom, top)
        axis.set_ticks(_probit(ticks / 100), [f"{tick:g}" for tick in ticks])
        set_limits(*_probit([0.8 * bottom, top]))
    axes.tick_params(labelsize=9)
    axes.plot([-9, 9], [-9, 9], color=_GUIDE, linewidth=0.6)
    _finish(figure, axes, title)
    return figure


def plot_distributions(curves: Trials, point: Points = 0.01) -> Figure:
    """Densities of target and non-target scores, with the Bayes threshold where it lies among them."""
    curves = _curves(curves)
    figure, axes = _figure("Score", "Density")
    for name, count, density, colour in zip(
        ("Targets", "Non-targets"), curves.counts, curves.densities, _COLOURS, strict=False
    ):
        axes.stairs(density, curves.bars, fill=True, color=colour, alpha=0.55, label=f"{name} ({count:,})")
    points = [each for each in as_points(point) if curves.bars[0] <= each.threshold <= curves.bars[-1]]
    _mark(axes, points, 1, "Threshold for")
    axes.set_ylim(0, 1.05 * np.max(curves.densities))
    _finish(figure, axes)
    return figure


def plot_tippett(curves: Trials) -> Figure:
    """The share of each class whose likelihood ratio is at least a given value, in forensic science's base 10."""
    curves = _curves(curves)
    figure, axes = _figure("Base-10 log-likelihood ratio", "Trials at or above it (%)")
    ratios = np.append(curves.thresholds, curves.thresholds[-1]) / np.log(10)
    for name, share, colour in zip(
        ("Targets", "Non-targets"), (1 - curves.miss, curves.false_alarm), _COLOURS, strict=False
    ):
        axes.plot(ratios, 100 * share, color=colour, drawstyle="steps-pre", label=name)
    axes.axvline(0, color=_GUIDE, linewidth=0.8)
    low, high = min(curves.bars[0], 0) / np.log(10), max(curves.bars[-1], 0) / np.log(10)
    axes.set_xlim(low - 0.03 * (high - low), high + 0.03 * (high - low))
    _finish(figure, axes)
    return figure


def plot_bayes_error(curves: Trials, point: Points = 0.01) -> Figure:
    """Actual and minimum normalised DCF over a range of priors. The gap between them is the loss to calibration."""
    curves = _curves(curves)
    figure, axes = _figure("Log odds of the target prior", "Normalised DCF")
    beta = np.exp(-curves.log_odds)
    miss, false_alarm = curves.bayes_rates
    actual = (miss + beta * false_alarm) / np.minimum(1, beta)
    best = (curves.miss[:, None] + beta * curves.false_alarm[:, None]).min(axis=0) / np.minimum(1, beta)
    axes.plot(curves.log_odds, actual, color=_COLOURS[1], label="Actual")
    axes.plot(curves.log_odds, np.minimum(best, actual), "--", color=_COLOURS[0], label="Minimum")
    axes.axhline(1, color=_GUIDE, linewidth=0.8, label="From the prior alone")
    _mark(axes, as_points(point), -1, "At")
    axes.set(xlim=curves.log_odds[[0, -1]], ylim=(0, 1.3))
    _finish(figure, axes)
    return figure


def _landmarks(scores: np.ndarray) -> np.ndarray:
    """Sorted scores thinned to steps that are even in the logit of their rank, which keeps both tails whole."""
    reach = np.log(2 * len(scores))
    return scores[(len(scores) / (1 + np.exp(np.linspace(reach, -reach, _CURVE_POINTS)))).astype(int)]


def _probit(rates: ArrayLike) -> np.ndarray:
    return np.array([NormalDist().inv_cdf(rate) for rate in np.clip(rates, 1e-12, 1 - 1e-12)])


def _curves(trials: Trials) -> ErrorCurves:
    return trials if isinstance(trials, ErrorCurves) else ErrorCurves(trials.scores, trials.labels)


def _det_ticks(bottom: float, top: float) -> np.ndarray:
    """Ticks in per cent between two rates: the most important first, and then those whose labels have room."""
    room = np.ptp(_probit([bottom, top])) / 19
    ticks: list[float] = []
    for tick in _DET_TICKS:
        gaps = np.abs(_probit(np.array(ticks) / 100) - _probit([tick / 100]))
        if bottom <= tick / 100 <= top and (gaps > room * (1.5 if tick < 0.1 else 1)).all():
            ticks.append(tick)
    return np.sort(ticks)


def _figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure()
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid(color="#e4e4e4")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _mark(axes: Axes, points: Sequence[OperatingPoint], sign: int, prefix: str) -> None:
    for point, style in zip(points, (":", "-."), strict=False):
        axes.axvline(sign * point.threshold, color="#333333", linewidth=1, linestyle=style, label=f"{prefix} {point}")


def _finish(figure: Figure, axes: Axes, title: str = "") -> None:
    """Add the title, and the legend below the axes, where it hides nothing. The figure grows to hold them."""
    # Names come from users: none is dropped for starting with an underscore, or read as mathematics.
    handles = [artist for artist in (*axes.patches, *axes.lines) if not str(artist.get_label()).startswith("_child")]
    labels = [textwrap.fill(str(artist.get_label()), 56) for artist in handles]
    columns = 2 if max(map(len, labels)) <= 26 else 1
    lines = -(-sum(label.count("\n") + 1 for label in labels) // columns)
    # Fixed margins in inches, because an automatic layout draws everything twice.
    below, plot, above = 0.65 + lines * _LEGEND_LINE_INCHES, 3.6, 0.35 if title else 0.1
    height = below + plot + above
    figure.set_size_inches(5.2, height)
    axes.set_position((0.135, below / height, 0.84, plot / height))
    axes.set_title(title, fontsize=10, parse_math=False)
    legend = axes.legend(
        handles,
        [""] * len(handles),
        ncols=columns,
        fontsize=8.5,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(-0.03, -0.5 / plot),
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
