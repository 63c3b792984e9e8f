import numpy as np
import pytest

from ivkit.evaluation import ScoredTrials, plots


def trials(gap):
    labels = np.arange(600) < 60
    return ScoredTrials(np.random.default_rng(0).normal(gap * labels), labels, np.arange(600), np.arange(600))


@pytest.mark.parametrize(("count", "name"), [(1, "a"), (9, "_short"), (3, "exp/" + "long $name$/" * 8)])
def test_det_legend_is_whole_and_hides_no_curve(count, name):
    figure = plots.plot_det({f"{name}{index}": trials(index / 2) for index in range(count)}, "Title")
    figure.draw_without_rendering()
    axes = figure.axes[0]
    legend = axes.get_legend().get_window_extent()
    assert len(axes.get_legend().get_texts()) == count and not legend.overlaps(axes.get_window_extent())
    assert legend.y0 >= 0 and legend.x1 <= figure.bbox.x1
    for axis in (axes.xaxis, axes.yaxis):
        assert {"0.1", "1"} <= {label.get_text() for label in axis.get_ticklabels()}


@pytest.mark.parametrize("plot", [plots.plot_det, plots.plot_tippett, plots.plot_bayes_error])
def test_plots_take_scored_trials(plot):
    scored = trials(2)
    expected = plot(plots.ErrorCurves(scored.scores, scored.labels)).axes[0].lines[0].get_xydata()
    np.testing.assert_array_equal(plot(scored).axes[0].lines[0].get_xydata(), expected)
