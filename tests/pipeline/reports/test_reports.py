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
from ivkit.pipeline.reports import Cost, Margin, Numbers, Report, Table, Verdict, format_metrics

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
    Table(
        "table2",
        "50 % of a_b",
        ["", "EER", "EER"],
        [[ODD, Numbers([-1.5], "{}"), Numbers([2, 0.3], "{:.1f} ({})")], ["=1+1", "", "-"]],
    ).write(tmp_path)
    with (tmp_path / "table2.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["", "EER", "EER"], [ODD, "-1.5", "2.0 (0.3)"], ["'=1+1", "", "'-"]]
    html = MarkdownIt().enable("table").render((tmp_path / "table2.md").read_text(encoding="utf-8"))
    assert f"<td>{escape(ODD)}</td>" in html and "<p>50 % of a_b</p>" in html
    latex = (tmp_path / "table2.tex").read_text(encoding="utf-8")
    assert r"\caption{50 \% of a\_b.}" in latex and r"\& \$x\textasciicircum{}\$" in latex and "{lrr}" in latex


OURS = Table(
    "table2",
    "Table 2: the rules. EER in %",
    ["Rule", "Trials", "Noisy"],
    [["a", 1200, Numbers([1.234, 0.5], "{:.2f} ({:.1f})", [(1, 1.5), None])], ["30 s", 7, None]],
    "Ours.",
)
THEIRS = Table("table2", "", ["Rule", "Trials", "Cond. 4"], [["a", 9, 0.72], ["300 s", 8, 0.8]], "Theirs.")


def test_the_record_has_the_numbers_unrounded_and_no_number_from_a_label():
    record = OURS.record()
    assert record["rows"] == [["a", "1,200", "1.23 (0.5)"], ["30 s", "7", "n/a"]]
    assert record["numbers"] == [[[], [1200], [1.234, 0.5]], [[], [7], []]]
    assert record["intervals"][0][2] == [[1, 1.5], None]


def test_exports_carry_intervals_and_published_values(tmp_path):
    OURS.write(tmp_path, THEIRS)
    with (tmp_path / "table2_with_published.csv").open(encoding="utf-8", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["Noisy, 95 % interval"], first["Noisy, published"]) == ("1.00-1.50 (n/a)", "0.72")
    assert (first["Rule, published"], second["Rule, published"]) == ("", "300 s")
    assert "*published: 300 s*" in (tmp_path / "table2_with_published.md").read_text(encoding="utf-8")
    latex = OURS.latex()
    assert r"\caption{The rules. EER in \%. Ours.}" in latex and r"\label{tab:table2}" in latex
    assert re.findall(r"\\(\w+rule|hline)", latex) == ["toprule", "midrule", "bottomrule"]


def test_published_values_follow_the_names_when_rows_or_columns_are_missing():
    ours = Table("", "", ["Rule", "Female"], [["b", 5.0]])
    theirs = Table("", "", ["Rule", "Male", "Female"], [["a", 1.0, 2.0], ["b", 3.0, 4.0]])
    assert [line.cells for line in ours.lines(theirs)] == [["b", "5.00"], ["published", "4.00"]]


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


def test_a_margin_is_half_of_the_published_gain():
    assert Margin.half_of([0.5, 0.3], [0.3, 0.1], "averaging") == (
        pytest.approx(0.25),
        "half of the 50 % that the paper gains from averaging",
    )


def test_closeness_holds_only_when_the_whole_interval_is_within_the_margin():
    good, similar, bad = ([simulate(separation)] for separation in (3, 2.97, 2))
    margin = Margin(0.2, "a reason")
    assert Verdict.close("", similar, good, margin).outcome == "holds"
    assert "or 20 %: a reason" in Verdict.close("", similar, good, margin).evidence
    assert Verdict.close("", good, bad, margin).outcome == "holds"
    # Controls: a real gain, a real loss, and a sample too small to tell, are none of them "little or nothing".
    assert Verdict.close("", bad, good, margin).outcome == "reversed"
    assert Verdict.close("", good, bad, margin, either_way=True).outcome == "reversed"
    few = simulate(2, speakers=4)
    other = few.with_scores(np.random.default_rng(1).normal(size=len(few)) + 2 * few.labels)
    assert Verdict.close("", [few], [other], margin, either_way=True).outcome == "too close to call"


def test_closeness_is_not_testable_when_its_control_passes_too():
    good, similar, bad = ([simulate(separation)] for separation in (3, 2.97, 2))
    margin = Margin(0.2, "")
    assert Verdict.close("", similar, good, margin, control=(bad, good)).outcome == "holds"
    assert Verdict.close("", similar, good, margin, control=(good, good)).outcome == "not testable on this corpus"


def test_a_cost_is_judged_only_where_it_rests_on_enough_false_alarms():
    good, bad = simulate(3), simulate(2)
    threshold = min(
        good.scores[good.labels],
        key=lambda t: np.mean(good.scores[good.labels] < t) + 9 * np.mean(good.scores[~good.labels] >= t),
    )
    assert Cost(0.1).false_alarms(good) == np.sum(good.scores[~good.labels] >= threshold)
    verdict = Verdict.lower("", [good], [bad], Cost(0.1))
    assert verdict.outcome == "holds"
    assert f"Minimum DCF {good.min_dcf(0.1):.3f} against {bad.min_dcf(0.1):.3f}" in verdict.evidence
    assert Verdict.lower("", [good], [bad], Cost(0.001)).outcome == "not testable on this corpus"


def test_a_claim_with_parts_is_as_weak_as_its_weakest():
    holds, close, turned = (Verdict("", outcome, "") for outcome in ("holds", "too close to call", "reversed"))
    outcomes = [Verdict.every("", parts).outcome for parts in ([holds, holds], [holds, close], [close, turned, holds])]
    assert outcomes == ["holds", "too close to call", "reversed"]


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
