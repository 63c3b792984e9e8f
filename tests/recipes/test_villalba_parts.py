import numpy as np
import polars as pl
import pytest

from ivkit.errors import InputError
from ivkit.evaluation import GroupedCalibration, IterativeCalibration, QualityCalibration, ScoredTrials
from ivkit.pipeline.corpora import make_table, with_role
from ivkit.recipes.villalba.calibration import Conditions, fit_maps, sample_trials
from ivkit.recipes.villalba.findings import Findings
from ivkit.recipes.villalba.key import LISTED, read_key
from ivkit.recipes.villalba.published import FAIRLY_CALIBRATED, SMALL_GAIN, WELL_CALIBRATED, costs
from ivkit.recipes.villalba.roles import divide, enrollment_counts


@pytest.mark.parametrize("scheme", ["Channel", "Channel noise dur.", "Quality (not in the paper)"])
def test_a_function_for_each_test_equals_calibrating_every_trial(scheme):
    random = np.random.default_rng(0)
    tests = Conditions(random.integers([2, 3, 3], size=(900, 3)), random.normal(size=(900, 2)))
    targets = np.equal.outer(np.arange(6), random.integers(6, size=900))
    separation = 1 + tests.classes.sum(axis=1) + tests.measures[:, 0] / 2
    scores = np.array([random.normal(targets * separation) for _ in range(1 + (scheme == "Channel"))])
    flat, seen = scores.reshape(len(scores), -1).T, tests.take(np.tile(np.arange(900), 6))
    model, groups = {
        "Channel": (GroupedCalibration, [seen.classes[:, 0]]),
        "Channel noise dur.": (IterativeCalibration, [seen.classes[:, :2], seen.classes[:, 2]]),
    }.get(scheme, (QualityCalibration, [seen.measures]))
    expected = model(0.01).fit(flat, targets.ravel(), *groups).transform(flat, *groups)
    offsets, *weights = fit_maps(scheme, 0.01, flat, targets.ravel(), seen, {"all": tests})["all"]
    np.testing.assert_allclose((offsets + np.einsum("st,smt->mt", weights, scores)).ravel(), expected, atol=1e-8)


def test_sampled_trials_keep_every_allowed_target():
    allowed, targets = np.tri(20, dtype=bool), np.eye(20, dtype=bool)
    places = sample_trials(allowed, targets, 50, 0)
    assert (targets[places].sum(), len(places[0])) == (20, 70)
    assert allowed[places].all()


def cells(separation, *, speakers=40, repeats=10, draw=0, shift=0.0):
    """One cell of Gaussian scores, which are true LLRs unless shifted."""
    models, tests = np.divmod(np.arange(speakers**2 * repeats) // repeats, speakers)
    labels = models == tests
    scores = separation * (np.random.default_rng(draw).normal(size=len(labels)) + separation * (labels - 0.5)) + shift
    return [lambda: ScoredTrials(scores, labels, models, tests, tests % 2 == 0)]


def test_control_claims_fail():
    found, (good, poor) = Findings(""), (cells(3), cells(2))
    found.close("No gain is a small gain.", good, good, control=(poor, good))
    found.close("A real gain is small.", poor, good)
    found.close("A real loss is no difference.", good, poor, either_way=True)
    found.close("A wide interval shows likeness.", cells(3, draw=1), good, either_way=True)
    found.close("The data cannot tell a real gain from a small one.", good, good, control=(good, good))
    found.lower("The worse system is better.", poor, good)
    found.lower("There are no such trials.", [None], good)
    found.calibrated("True LLRs are calibrated.", good, WELL_CALIBRATED)
    found.calibrated("Shifted LLRs are fairly calibrated.", cells(3, shift=3), FAIRLY_CALIBRATED)
    absent, unsure = "not testable on this corpus", "too close to call"
    outcomes = ["holds", "reversed", "reversed", unsure, absent, "reversed", absent, "holds", "reversed"]
    assert [verdict.outcome for verdict in found.verdicts] == outcomes


def test_claims_rest_on_the_papers_cost_once_there_are_enough_false_alarms():
    found = Findings("")
    for size in ({"speakers": 20}, {"speakers": 100, "repeats": 40}):
        found.lower("", cells(4, **size), cells(3, **size))
    few, many = (verdict.evidence for verdict in found.verdicts)
    assert few.startswith("EER")
    assert "On the paper's cost it is not testable here" in few
    assert many.startswith("Actual DCF")


def test_the_margins_pass_what_the_paper_calls_small_and_not_what_it_calls_real():
    def gain(worse, better):
        return 1 - np.mean(better) / np.mean(worse)

    best = costs(1, "1LDCID", "SPLDA", "iv-avg")
    small = [gain(best, costs(1, "Fusion")), gain(costs(8, "Automatic"), costs(8, "Oracle"))]
    small.append(gain(costs(3, "Unk. (0)", "0.5"), costs(3, "Known (1)", "0.5")))
    real = [gain(costs(1, "std."), costs(1, "iv-avg")), gain(costs(2, "No cal."), costs(2, "Cond. indep."))]
    assert max(map(abs, small)) < SMALL_GAIN.share < min(real)
    for table, row in ((4, "New"), (7, "Int.")):
        assert gain(costs(table, row), costs(table, row, actual=False)) < WELL_CALIBRATED.share


def test_a_corpus_where_everyone_has_many_sessions_still_has_every_kind_of_speaker():
    numbers = pl.int_range(80 * 6, eager=True)
    name, speaker = numbers.cast(pl.String), (numbers // 6).cast(pl.String)
    frame = pl.DataFrame({"id": name, "path": name, "speaker": speaker, "session": name, "start": 0.0, "end": 9.0})
    table = divide(make_table(frame.with_columns(sex=pl.lit("f"))), 0)
    parts = (set(with_role(table, role)["speaker"]) for role in ("plda", "enroll", "calibration", "test"))
    training, enrolled, calibration, test = parts
    sizes = [training & enrolled, enrolled - training, training - enrolled, calibration - enrolled, test - enrolled]
    assert list(map(len, sizes)) == [56, 8, 8, 4, 4]
    assert not (enrolled - training) & calibration


def test_enrolment_counts_are_log_uniform_from_2_to_40():
    segments = pl.DataFrame({"speaker": [str(number // 40) for number in range(200 * 40)], "sex": "m"})
    counts = enrollment_counts(segments, 0)["enrolled"].to_numpy()
    assert np.quantile(counts, [0, 0.25, 0.5, 0.75, 1]).tolist() == [2, 4, 9, 19, 40]


MANIFEST = make_table(
    pl.DataFrame(
        [
            ("e1", "old/e1.sph", 0, "100", "f", ["enroll"]),
            ("e2", "old/e2.sph", 0, "200", "f", ["enroll"]),
            ("e3", "old/e3.sph", 0, "300", "m", ["enroll"]),
            ("ta", "data/t_sre12.sph", 0, "100", "f", ["test"]),
            ("tb", "data/t_sre12.sph", 1, "unknown", "f", ["test"]),
        ],
        ["id", "path", "side", "speaker", "sex", "roles"],
        orient="row",
    )
)
KEY = [
    "100,sp12-01/data/t_sre12.sph,A,target,x,N,Y,N,N,Y",
    "200,sp12-01/data/t_sre12.sph,A,nontarget,x,N,N,N,N,N",
    "200,t_sre12,b,known_nontarget,,Y,N,N,N,N",
    "900,t_sre12.sph,A,nontarget,x,N,Y,N,N,N",
    "100,other.sph,A,nontarget,x,N,N,N,N,N",
]


@pytest.mark.parametrize(("start", "end"), [("model,file,side,label,x,1,2,3,4,5\n", "\n"), ("\ufeff", "\r\n\r\n")])
def test_key_gives_each_trial_its_common_conditions_whatever_the_pieces(tmp_path, monkeypatch, start, end):
    monkeypatch.setattr("ivkit.recipes.villalba.key.PIECE_BYTES", 20)
    (tmp_path / "key.csv").write_bytes((start + end.join(KEY) + end).encode())
    key = read_key(tmp_path / "key.csv", MANIFEST)
    flags, known = key.select(pl.Series(["200", "100"]), pl.Series(["ta", "tb"]))
    assert flags.tolist() == [[LISTED, LISTED + 0b1], [LISTED + 0b10010, 0]]
    assert (known.tolist(), key.dropped) == ([False, True], 1)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*KEY, "100 t_sre12 target"], ":6: .* is not a line of SRE12's key"),
        ([*KEY, "100,t_sre12.sph,B,target,x,N,Y,N,N,N"], ":6: .* speakers contradict"),
        ([*KEY, "300,t_sre12.sph,B,nontarget,x,N,Y,N,N,N"], ":6: .* pairs the sexes"),
        (KEY[3:], "no trial of a common condition"),
    ],
)
def test_a_key_that_does_not_fit_is_refused(tmp_path, lines, message):
    (tmp_path / "key.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=message):
        read_key(tmp_path / "key.csv", MANIFEST)
