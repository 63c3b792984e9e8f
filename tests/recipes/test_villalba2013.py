import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ivkit.errors import InputError
from ivkit.evaluation import GroupedCalibration, IterativeCalibration, ScoredTrials, compound_llr
from ivkit.pipeline import Experiment, Folder, systems_by_sex
from ivkit.pipeline.corpora import read_corpus, sources, with_role, write_manifest, write_synthetic_corpus
from ivkit.recipes import villalba2013 as script
from ivkit.recipes.villalba.calibration import ScoreMap, Trials
from ivkit.recipes.villalba.findings import Findings
from ivkit.recipes.villalba.protocol import load_data
from ivkit.recipes.villalba.published import TABLES
from ivkit.recipes.villalba.scoring import Variant
from ivkit.recipes.villalba.study import Study
from ivkit.recipes.villalba2013 import villalba2013

TINY = {"ubm.components": 8, "ubm.iterations": 2, "ivector.dim": 10, "ivector.iterations": 2, "villalba.longest_s": 6}
OPTIONS = [word for name, value in TINY.items() for word in ("--set", f"{name}={value}")]
SESSIONS = [3, 3, 3, 3, 3, 2, 2, 1, 1, 1, 1]  # Of each sex's speakers.


def experiment_on(data, folder, noise=None, **changes):
    return Experiment(villalba2013.defaults.change(changes), Folder(folder), data, noise)


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    """A manifest of synthetic voices with sessions and sexes, but no channel types."""
    folder = tmp_path_factory.mktemp("villalba")
    write_synthetic_corpus(folder / "voices", speakers=2 * len(SESSIONS), sessions=3, utterances=3, seconds=2)
    number = pl.col("speaker").rank("dense").cast(int) - 1
    table = read_corpus(folder / "voices").utterances
    table = table.filter(
        pl.col("session").rank("dense").over("speaker") <= pl.lit(pl.Series(SESSIONS)).gather(number // 2)
    )
    write_manifest(folder / "voices.csv", table.with_columns(sex=(number % 2).replace_strict({0: "f", 1: "m"})))
    return folder / "voices.csv"


@pytest.fixture(scope="module")
def tiny(voices):
    return villalba2013.run(data=voices, exp_dir=voices.parent / "exp", settings=TINY), results_of(
        voices.parent / "exp"
    )


@pytest.fixture(scope="module")
def simulated(voices, tiny):
    return load_data(experiment_on(voices, voices.parent / "exp"), TINY["villalba.longest_s"])


@pytest.fixture
def labelled(simulated):
    """The simulation as a holder of labelled data would list it: no noise in development, and no new targets."""
    table = simulated.utterances.drop("noise", "snr_db", "det", "channel").filter(
        pl.col("condition").str.contains("^[^n]")
    )
    new = pl.col("roles").list.contains("enroll").any() & ~pl.col("roles").list.contains("plda").any()
    return table.filter(~new.over("speaker")).with_columns(
        roles=pl.col("roles").list.eval(pl.element().replace("plda", "train")),
        condition=pl.col("condition").str.replace(r"-(\d+)", " ${1} dB").str.to_uppercase().replace("CLEAN", None),
    )


def test_tiny_run_gives_every_table_in_the_published_shape_and_its_companion(tiny):
    experiment, results = tiny
    for number, published in TABLES.items():
        for name in (f"table{number}", f"table{number}_eer"):
            table = results["tables"][name]
            assert (experiment.folder.path / "tables" / f"{name}.csv").is_file()
            assert table["columns"] == published.columns
            assert [[cell == "n/a" for cell in row] for row in table["rows"]] == [
                [cell == "n/a" for cell in row] for row in published.rows
            ]
            labels = [index for index, figures in enumerate(published.numeric) if not figures]
            assert [[row[i] for i in labels] for row in table["rows"]] == [
                [row[i] for i in labels] for row in published.rows
            ]
    assert all(verdict["outcome"] != "not testable on this corpus" for verdict in results["verdicts"])
    assert "simulated" in (experiment.folder.path / "report.html").read_text()


def test_tiny_run_tells_voices_apart_and_detects_noise(tiny):
    tables = tiny[1]["tables"]
    assert tables["table5_eer"]["numbers"][0][2][0] < 30  # The longest clean calls; chance is 50.
    assert min(cell[0] for cell in tables["detection"]["numbers"][0][1:]) > 50  # Chance is 33.


def test_a_copy_of_the_script_runs_on_a_labelled_manifest(ivkit, labelled, voices, tmp_path):
    write_manifest(tmp_path / "sre.csv", labelled)
    copy, folder = shutil.copy(script.__file__, tmp_path / "mine.py"), voices.parent / "exp"
    run = ivkit(
        "run", copy, "--data", tmp_path / "sre.csv", "--exp-dir", folder, *OPTIONS, "--set", "villalba.pool_sexes=true"
    )
    assert run.status == 0, run.err
    results = results_of(folder)
    assert results["tables"]["table1"]["source"] == "sre.csv."
    assert results["tables"]["table4"]["rows"][1] == ["New", *["n/a"] * 5]
    untestable = [v["claim"] for v in results["verdicts"] if v["outcome"] == "not testable on this corpus"]
    assert len(untestable) == 2
    assert all("new" in claim for claim in untestable)


def test_manifest_route_adds_development_noise_and_keeps_it_from_the_ubm(labelled, simulated, voices, tmp_path):
    write_manifest(tmp_path / "sre.csv", labelled)
    data = load_data(experiment_on(tmp_path / "sre.csv", voices.parent / "exp"), None)
    assert (data.durations_s, data.speech_edges_s) == ([300, 100, 30], [25, 100])
    for role in ("ubm", "extractor", "plda", "calibration"):
        ours, expected = (with_role(each.utterances, role)["id", "channel"] for each in (data, simulated))
        assert ours.equals(expected)
    assert set(with_role(data.utterances, "ubm", "extractor")["channel"]) == {0}
    assert set(with_role(data.utterances, "plda")["channel"]) == set(range(6))


def _role(name):
    return pl.col("roles").list.contains(name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"channel_type": pl.when(~_role("test")).then("channel_type")}, "have no channel_type"),
        ({"condition": pl.lit("babble-10")}, "condition that is not understood"),
        ({"condition": pl.when(_role("enroll")).then(pl.lit("hvac-6")).otherwise("condition")}, "enrol with added"),
        ({"session": pl.col("speaker")}, "their session also serves for"),
        ({"recording": pl.col("speaker")}, "their recording also serves for"),
        ({"roles": pl.col("roles").list.set_difference(["calibration"])}, "old targets with calibration speech"),
        ({"channel_type": pl.lit("microphone")}, "no clean telephone speech"),
    ],
)
def test_unsound_manifest_is_refused_with_its_cause(labelled, voices, tmp_path, change, message):
    write_manifest(tmp_path / "sre.csv", labelled.with_columns(**change))
    with pytest.raises(InputError, match=message):
        load_data(experiment_on(tmp_path / "sre.csv", voices.parent / "exp"), None)


def test_corpus_without_three_sessions_for_a_speaker_is_refused(voices, tmp_path):
    table = read_corpus(voices).utterances
    write_manifest(tmp_path / "two.csv", table.filter(pl.col("session").rank("dense").over("speaker") < 3))
    with pytest.raises(InputError, match="0 of the 22 speakers have three or more sessions"):
        load_data(experiment_on(tmp_path / "two.csv", tmp_path / "exp"), 6)


def test_unreadable_file_is_named_or_skipped(voices, tmp_path):
    table = read_corpus(voices).utterances
    (tmp_path / "broken.wav").write_text("no audio")
    path = pl.when(id=table["id"][0]).then(pl.lit(str(tmp_path / "broken.wav"))).otherwise("path")
    write_manifest(tmp_path / "broken.csv", table.with_columns(path=path))
    with pytest.raises(InputError, match=r"broken\.wav"):
        load_data(experiment_on(tmp_path / "broken.csv", voices.parent / "exp"), 6)
    experiment = experiment_on(tmp_path / "broken.csv", voices.parent / "exp", **{"data.missing": "skip"})
    files = {file for source in sources(load_data(experiment, 6).utterances) for file in source.files()}
    assert str(tmp_path / "broken.wav") not in files
    assert any(note.startswith("Skipped 1 of") for note in experiment.notes)


def study_of(data, voices):
    experiment = experiment_on(voices, voices.parent / "exp", **TINY)
    return Study(
        experiment, data, systems_by_sex(experiment, data.utterances, pool=False, quality=True).values(), 0.0055
    )


def test_calibration_and_fusion_learn_nothing_from_the_trials_that_judge_them(simulated, voices):
    fewer = replace(simulated, utterances=simulated.utterances.filter(~_role("test") | (pl.col("det") == "det2")))
    studies = [study_of(data, voices) for data in (simulated, fewer)]
    for variants in ([Variant()], [Variant("PHN", "MCSPLDA prog.", "s-avg"), Variant()]):
        for targets in ("old", "new"):
            whole, part = (study.results(*variants).where(det="det2", targets=targets) for study in studies)
            np.testing.assert_allclose(whole.scores, part.scores, atol=1e-3)


@pytest.mark.parametrize(("name", "wanted"), [("AllLDCID", "call|mic"), ("1LDCID", "call|mic1"), ("PHN", "call")])
def test_scores_equal_the_back_end_on_the_named_enrolment_list(simulated, voices, name, wanted):
    scoring = study_of(simulated, voices).scorings[0]
    system, models, tests = scoring.system, scoring.models["speaker"], with_role(scoring.system.utterances, "test")
    enrolled = with_role(system.utterances, "enroll").filter(pl.col("id").str.contains(f"-({wanted})"))
    vectors = [system.vectors(enrolled.filter(speaker=speaker)) for speaker in models]
    matrix = compound_llr(system.backend().score_matrix(vectors, system.vectors(tests), rule="multi-session"), 0.5)
    targets = matrix[np.equal.outer(models.to_numpy(), tests["speaker"].to_numpy())]
    llrs = scoring.llrs([Variant(name, "SPLDA", "std.")], "No cal.", 0.5)
    np.testing.assert_allclose(llrs[scoring.trials["target"].to_numpy()], targets, atol=1e-6)


@pytest.mark.parametrize(("scheme", "systems"), [("Channel", 2), ("Channel noise dur.", 1)])
def test_score_map_equals_calibrating_every_trial(scheme, systems):
    random = np.random.default_rng(0)
    conditions = random.integers([2, 3, 3], size=(900, 3))
    targets = np.equal.outer(np.arange(6), random.integers(6, size=900))
    scores = [random.normal(targets * (1.0 + conditions.sum(axis=1))) for _ in range(systems)]
    flat, each = np.column_stack([matrix.ravel() for matrix in scores]), np.tile(conditions, (6, 1))
    model, groups = (
        (GroupedCalibration, [each[:, 0]]) if systems > 1 else (IterativeCalibration, [each[:, :2], each[:, 2]])
    )
    expected = model(0.01).fit(flat, targets.ravel(), *groups).transform(flat, *groups)
    learnt = ScoreMap(scheme, 0.01, scores, Trials.sample(np.ones_like(targets), targets, 10**6, 0), conditions)
    np.testing.assert_allclose(learnt(scores, conditions).ravel(), expected, atol=1e-8)


def test_sampled_trials_keep_every_allowed_target():
    allowed, targets = np.tri(20, dtype=bool), np.eye(20, dtype=bool)
    trials = Trials.sample(allowed, targets, 50, 0)
    assert (trials.labels.sum(), len(trials.labels)) == (20, 70)
    assert allowed[trials.models, trials.tests].all()


def test_a_claim_of_no_difference_needs_a_narrow_interval():
    models, tests = np.divmod(np.arange(40 * 40 * 10) // 10, 40)
    noise = np.random.default_rng(0).normal(size=(2, len(models)))

    def cell(separation, draw=0):
        return [ScoredTrials(noise[draw] + separation * (models == tests), models == tests, models, tests)]

    found = Findings("")
    found.near("same", cell(2), cell(2))
    found.near("worse", cell(1), cell(2))
    found.near("better", cell(2), cell(1))
    found.near("better, either way", cell(2), cell(1), either_way=True)
    found.near("unsure", cell(2, draw=1), cell(2), either_way=True)
    found.near("absent", [None], cell(2))
    outcomes = ["holds", "reversed", "holds", "reversed", "too close to call", "not testable on this corpus"]
    assert [verdict.outcome for verdict in found.verdicts] == outcomes


@pytest.fixture(scope="module")
def librispeech(data, tmp_path_factory):
    """The simulated table, with each speaker's number of chapters in the corpus."""
    experiment = experiment_on(data / "LibriSpeech", tmp_path_factory.mktemp("exp"), data / "noise")
    chapters = experiment.corpus().utterances.group_by("speaker").agg(chapters=pl.col("session").n_unique())
    return load_data(experiment, None).utterances.join(chapters, on="speaker")


def test_librispeech_roles_follow_the_number_of_chapters(librispeech):
    counts = {
        role: pl.col("session").filter(_role(role)).n_unique() for role in ("plda", "enroll", "calibration", "test")
    }
    speakers = librispeech.group_by("speaker", "chapters").agg(**counts).drop("speaker")
    old = {(n, n - 2, n - 2, 1, 1) for n in (3, 4, 5)}
    assert set(speakers.rows()) == {(1, 1, 0, 0, 0), (1, 0, 0, 1, 0), (1, 0, 0, 0, 1), (2, 0, 1, 0, 1), *old}
    assert speakers.height == 141


def test_librispeech_has_no_trial_within_a_chapter_and_calibrates_on_other_chapters(librispeech):
    parts = [
        with_role(librispeech, *roles) for roles in (("ubm", "extractor", "plda", "enroll"), ["calibration"], ["test"])
    ]
    chapters = [{Path(clip.path).parent for source in sources(part) for clip in source.origin} for part in parts]
    assert len(set.union(*chapters)) == sum(map(len, chapters)) == 303


def test_librispeech_new_targets_have_one_clean_call_and_no_part_in_development(librispeech):
    new = librispeech.filter(chapters=2)
    assert with_role(new, "ubm", "extractor", "plda", "calibration").is_empty()
    enrolled = with_role(new, "enroll")
    assert enrolled.height == enrolled["speaker"].n_unique() == 33
    assert set(enrolled["channel"]) == set(with_role(librispeech, "ubm", "extractor")["channel"]) == {0}
    assert set(with_role(librispeech, "enroll")["condition"]) == {"clean"}


def test_librispeech_training_calibration_and_test_share_no_noise_recording(librispeech):
    noises = [
        {file for source in sources(with_role(librispeech, role)) for file in source.files()[len(source.origin) :]}
        for role in ("plda", "calibration", "test")
    ]
    assert all(noises)
    assert len(set.union(*noises)) == sum(map(len, noises))
    assert set(with_role(librispeech, "test")["det"]) == {"det1", "det2", "det3", "det4", "det5"}
