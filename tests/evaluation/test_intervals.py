import numpy as np
import pytest
from scipy.stats import norm

from ivkit.errors import InputError
from ivkit.evaluation import METRICS, ScoredTrials, link_speakers, measure, paired_difference, resampling
from ivkit.evaluation.table import MetricRow
from ivkit.pipeline.reports import format_metrics


def simulate(seed, speakers=30, tests=8, separation=3.0):
    """Every speaker against every test; some speakers are harder than others, as targets and as impostors."""
    rng = np.random.default_rng(seed)
    models, tested = (side.ravel() for side in np.meshgrid(range(speakers), np.repeat(range(speakers), tests)))
    labels = models == tested
    goat, lamb = rng.normal(0, 0.8, speakers), rng.normal(0, 0.4, speakers)
    effects = np.where(labels, separation / 2 + goat[models], lamb[models] + lamb[tested] - separation / 2)
    return ScoredTrials(effects + rng.normal(size=len(labels)), labels, models, tested, known=tested % 2 == 0)


def test_intervals_match_a_naive_bootstrap_that_repeats_trials():
    trials, draws = simulate(0, speakers=20), 200
    options = {"p_target": 0.2, "p_known": 0.3}
    naive = []
    for counts in np.random.default_rng(5).multinomial(20, np.full(20, 1 / 20), draws):
        repeats = counts[trials.model_speakers] * np.where(trials.labels, 1, counts[trials.test_speakers])
        drawn = trials.select(np.repeat(np.arange(len(trials)), repeats))
        naive.append(measure(drawn.scores, drawn.labels, known=drawn.known, **options))
    speakers = (trials.model_speakers, trials.test_speakers)
    fast = measure(trials.scores, trials.labels, speakers=speakers, known=trials.known, draws=draws, seed=5, **options)
    assert len(fast.intervals) == 5
    for key, ends in fast.intervals.items():
        expected = np.quantile([getattr(metrics, key) for metrics in naive], [0.025, 0.975])
        exact = key in ("cllr", "act_dcf")
        assert ends == pytest.approx(expected, abs=(1e-4 if exact else 0.06) * np.ptp(expected)), key


def test_the_eer_interval_covers_the_truth_about_as_often_as_it_says():
    truth = 100 * norm.cdf(-3 / (np.sqrt(1 + 0.8**2) + np.sqrt(1 + 2 * 0.4**2)))
    intervals = [simulate(seed).measure().intervals["eer_percent"] for seed in range(60)]
    assert 50 <= sum(low <= truth <= high for low, high in intervals) < 60


def test_intervals_do_not_depend_on_the_order_of_trials_or_on_unused_codes():
    trials = simulate(1)
    other = trials.select(np.random.default_rng(0).permutation(len(trials)))
    speakers = (3 * other.model_speakers + 7, 3 * other.test_speakers + 7)
    for key, ends in measure(other.scores, other.labels, speakers=speakers).intervals.items():
        assert ends == pytest.approx(trials.measure().intervals[key], rel=1e-5)


def test_drawing_many_speakers_in_groups_keeps_the_width(monkeypatch):
    trials = simulate(2, speakers=200, tests=2)
    width = np.ptp(trials.measure().intervals["cllr"])
    monkeypatch.setattr(resampling, "MAX_GROUPS", 50)
    assert np.ptp(trials.measure().intervals["cllr"]) == pytest.approx(width, rel=0.25)


def test_two_speakers_give_no_interval():
    trials = simulate(0, speakers=2)
    assert "intervals" not in trials.measure().as_dict()
    assert paired_difference([trials], [trials]) == (0, -np.inf, np.inf)


@pytest.mark.parametrize("metric", ["eer", "cllr"])
def test_pairing_finds_a_gain_that_separate_intervals_hide(metric):
    better, worse = simulate(3, tests=30, separation=3.2), simulate(3, tests=30)
    assert better.measure().intervals["eer_percent"][1] > 100 * worse.eer()
    estimate, low, high = paired_difference([better], [worse], metric)
    assert estimate == pytest.approx(getattr(better, metric)() - getattr(worse, metric)())
    assert low <= estimate <= high < 0
    assert paired_difference([better], [better], metric) == (0, 0, 0)


def test_cells_may_hold_different_speakers():
    trials = simulate(4)
    halves = [
        trials.select((trials.model_speakers % 2 == half) & (trials.test_speakers % 2 == half)) for half in (0, 1)
    ]
    estimate, low, high = paired_difference(halves, [trials])
    assert estimate == pytest.approx((halves[0].eer() + halves[1].eer()) / 2 - trials.eer())
    assert -0.1 < low < estimate < high < 0.1
    assert len(ScoredTrials.concatenate(halves)) == len(trials) // 2


def test_speakers_that_are_not_codes_are_named():
    with pytest.raises(InputError, match="integer code"):
        measure([1, 0], [True, False], speakers=(["a", "b"], ["a", "a"]))
    with pytest.raises(InputError, match="one value per trial"):
        ScoredTrials(np.zeros(3), np.zeros(3, bool), np.zeros(2, int), np.zeros(3, int))


@pytest.mark.parametrize("links", [0, 100, 250, 2000])
def test_linked_items_share_a_speaker_numbered_by_the_lowest_item(links):
    first, second = np.random.default_rng(links).integers(300, size=(2, links))
    lowest = np.arange(300)
    for pair in zip(first, second, strict=True):
        joined = lowest[list(pair)]
        lowest[lowest == joined.max()] = joined.min()
    np.testing.assert_array_equal(link_speakers(300, first, second), np.unique(lowest, return_inverse=True)[1])


def test_costs_are_compared_at_their_operating_point():
    better, worse = simulate(3, tests=30, separation=4), simulate(3, tests=30)
    for index, metric in enumerate(("min_dcf", "act_dcf")):
        estimate, low, high = paired_difference([better], [worse], metric, p_target=0.2)
        assert estimate == pytest.approx(getattr(better, metric)(0.2) - getattr(worse, metric)(0.2))
        assert low < estimate < high < 0
        primary = paired_difference([better], [worse], metric, p_target="sre12", p_known=0.1).estimate
        assert primary == pytest.approx(better.primary_cost(0.1)[index] - worse.primary_cost(0.1)[index])


def test_one_row_adds_a_metric_everywhere(monkeypatch):
    row = MetricRow("HTER", lambda tally: tally.over_trials(lambda scores, labels: (scores >= 0) != labels), 1, True)
    monkeypatch.setitem(METRICS, "hter", row)
    trials = simulate(0)
    metrics = trials.measure()
    assert metrics.hter_percent == pytest.approx(50 * trials.act_dcf(0.5)) and "hter_percent" in metrics.intervals
    assert "HTER %" in format_metrics({"all": metrics})
    assert paired_difference([trials], [trials], "hter") == (0, 0, 0)
