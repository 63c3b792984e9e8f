import base64
import csv
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from markupsafe import escape
from scipy.stats import norm

from ivkit.errors import InputError
from ivkit.evaluation import ScoredTrials, act_dcf, min_dcf, plots
from ivkit.pipeline.reports import Report, Table, Verdict, format_metrics

ODD = "_<script>é & $x^$ | [a](b) 日本"


def simulate(separation, speakers=20):
    models, tests = (side.ravel() for side in np.meshgrid(range(speakers), np.repeat(range(speakers), 20)))
    noise = np.random.default_rng(0).normal(size=len(models))
    return ScoredTrials(noise + separation * ((models == tests) - 0.5), models == tests, models, tests)


def test_the_page_is_self_contained_and_keeps_users_text_as_text(tmp_path):
    trials = simulate(3)
    table = Table("table1", ODD, [ODD, "EER"], [[ODD, "1.25"]], source=ODD)
    report = Report(ODD, [ODD])
    report.add_metrics({ODD: trials.measure()})
    report.add_score_plots(trials, [(ODD, simulate(2))])
    report.add_table(table, Table("table1", "", ["System", "EER"], [["theirs", "0.72"]]))
    report.add_verdicts([Verdict.untestable(ODD, ODD)])
    report.add_facts(ODD, {ODD: ODD})
    report.write(tmp_path / "report.html")

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "http:" not in page and "https:" not in page
    assert page.count(str(escape(ODD))) == 13
    assert page.index("1.25") < page.index("Published") < page.index("0.72")
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]+)"', page)]
    assert len(images) == 4
    assert f"{ODD[:29]}" in "".join(images[0].itertext())


def test_tables_keep_text_in_every_format(tmp_path):
    Table("table2", "50 % of a_b", ["", "EER", "EER"], [[ODD, "-1.5", "2.0 (0.3)"], ["=1+1", "", "-"]]).write(tmp_path)
    with (tmp_path / "table2.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["", "EER", "EER"], [ODD, "-1.5", "2.0 (0.3)"], ["'=1+1", "", "'-"]]
    html = MarkdownIt().enable("table").render((tmp_path / "table2.md").read_text(encoding="utf-8"))
    assert f"<td>{escape(ODD)}</td>" in html and "<p>50 % of a_b</p>" in html
    latex = (tmp_path / "table2.tex").read_text(encoding="utf-8")
    assert r"\caption{50 \% of a\_b}" in latex and r"\& \$x\textasciicircum{}\$" in latex and "{lrr}" in latex


def test_a_ragged_table_is_named():
    with pytest.raises(InputError, match="row 1 has 1 cells under 2"):
        Table("table1", "", ["a", "b"], [["x"]])


def test_metrics_print_with_their_intervals_and_operating_point():
    metrics = simulate(3).measure("sre12")
    _, figures, intervals, source = format_metrics({"all": metrics}).splitlines()
    assert figures.split()[:2] == ["all", f"{metrics.eer_percent:.2f}"]
    assert "{:.2f}-{:.2f}".format(*metrics.intervals["eer_percent"]) in intervals
    assert "P_target 0.01 and P_target 0.001" in source


@pytest.mark.parametrize("metric", ["eer", "cllr"])
def test_verdicts_follow_the_paired_interval(metric):
    good, bad, few = simulate(3), simulate(2), simulate(3, speakers=2)
    outcomes = [
        Verdict.lower("", [a], [b], metric).outcome for a, b in [(good, bad), (bad, good), (good, good), (few, few)]
    ]
    assert outcomes == ["holds", "reversed", "too close to call", "not testable on this corpus"]
    assert f"{100 * good.eer():.2f} % against {100 * bad.eer():.2f} %" in Verdict.lower("", [good], [bad]).evidence


def test_plots_show_the_metrics():
    trials = simulate(3)
    curves = plots.ErrorCurves(trials.scores, trials.labels)
    x, y = plots.plot_det({"all": curves}).axes[0].lines[0].get_data()
    assert norm.cdf(x[np.argmin(np.abs(x - y))]) == pytest.approx(trials.eer(), abs=0.005)
    actual, best = plots.plot_bayes_error(curves).axes[0].lines[:2]
    for index in (60, 150, 200):
        prior = 1 / (1 + np.exp(-actual.get_xdata()[index]))
        assert actual.get_ydata()[index] == pytest.approx(act_dcf(trials.scores, trials.labels, prior))
        assert best.get_ydata()[index] == pytest.approx(min_dcf(trials.scores, trials.labels, prior), abs=0.01)
    x, y = plots.plot_tippett(curves).axes[0].lines[0].get_data()
    assert y[100] == pytest.approx(100 * np.mean(trials.scores[trials.labels] / np.log(10) >= x[100]))
    assert [density @ np.diff(curves.bars) for density in curves.densities] == pytest.approx([1, 1], abs=0.003)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scores", [[0, 0], [1, 0], [0, 1], [1e20, 1e20]])
def test_degenerate_scores_can_be_plotted(scores, tmp_path):
    report = Report("")
    report.add_score_plots(ScoredTrials(np.array(scores), np.array([True, False]), np.zeros(2, int), np.arange(2)))
    report.write(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 4
