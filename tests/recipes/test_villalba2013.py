import json
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ivkit.errors import InputError
from ivkit.evaluation import GroupedCalibration, compound_llr
from ivkit.pipeline import Experiment, Folder, systems_by_sex
from ivkit.pipeline.corpora import read_corpus, sources, with_role, write_manifest, write_synthetic_corpus
from ivkit.recipes import villalba2013 as script
from ivkit.recipes.villalba.classifiers import ONE_CALL, Variant
from ivkit.recipes.villalba.protocol import load_data
from ivkit.recipes.villalba.published import TABLES
from ivkit.recipes.villalba.study import Study
from ivkit.recipes.villalba.trials import Selection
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
        reference=None,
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
            ours = [row for row in table["rows"] if "not in the paper" not in row[0]]
            assert [[cell == "n/a" for cell in row] for row in ours] == [
                [cell is None for cell in row] for row in published.rows
            ]
            labels = published.numeric.count(False)
            assert number == 5 or [row[:labels] for row in ours] == [row[:labels] for row in published.rows]
            assert all(table["intervals"][0][labels])
    assert results["tables"]["table2"]["rows"][-1][0] == "Quality (not in the paper)"
    assert {verdict["claim"][:7] for verdict in results["verdicts"]} == {f"Table {number}" for number in TABLES}
    assert results["tables"]["trials"]["numbers"][4][2:5] == [[10, 10], [40, 10], [10, 2]]
    assert results["tables"]["data"]["numbers"][1][1:3] == [[14], [0]]
    assert all("On the paper's cost it is not testable" in verdict["evidence"] for verdict in results["verdicts"])
    assert "simulated" in (experiment.folder.path / "report.html").read_text()


def test_tiny_run_tells_voices_apart_and_detects_noise(tiny):
    tables = tiny[1]["tables"]
    assert tables["table5_eer"]["numbers"][0][2][0] < 30  # The longest clean calls; chance is 50.
    assert min(cell[0] for cell in tables["detection"]["numbers"][0][1:]) > 50  # Chance is 33.


def test_a_copy_of_the_script_runs_on_a_manifest_and_a_key(ivkit, labelled, voices, tmp_path):
    tests = with_role(labelled, "test").with_columns(file=pl.col("id").str.replace_all("/", "-") + ".wav")
    for row in tests.iter_rows(named=True):  # A key names each test by a file of its own.
        (tmp_path / row["file"]).symlink_to(row["path"])
    tests = tests.with_columns(
        path=f"{tmp_path}/" + pl.col("file"), condition=pl.col("condition").str.replace(".* DB", "noise")
    )
    write_manifest(tmp_path / "sre.csv", pl.concat([labelled.filter(~_role("test")), tests.drop("file")]))
    models = with_role(labelled, "enroll").unique("speaker").select("sex", model="speaker")
    lines, expected = ["model,segment,side,label,other,c1,c2,c3,c4,c5", "absent,absent.sph,A,target,,Y,N,N,N,N"], 0
    for row in tests.join(models, on="sex").sort("id", "model").gather_every(2).iter_rows(named=True):
        call, label = row["channel_type"] == "telephone", "non" * (row["model"] != row["speaker"]) + "target"
        added, place = row["condition"] == "noise", row["condition"] == "ENVIRONMENT"
        flags = [not call and not added, call and not added, not call and added, call and added, place]
        lines.append(
            f"{row['model']},sp12-01/{row['file'][:-4]}.sph,A,{label},," + ",".join("NY"[flag] for flag in flags)
        )
        expected += flags[1] and label == "target"
    (tmp_path / "key.csv").write_text("\n".join(lines))

    copy, folder = shutil.copy(script.__file__, tmp_path / "mine.py"), voices.parent / "exp"
    more = ["--set", "villalba.pool_sexes=true", "--set", f"villalba.key={tmp_path / 'key.csv'}"]
    run = ivkit("run", copy, "--data", tmp_path / "sre.csv", "--exp-dir", folder, *OPTIONS, *more)
    assert run.status == 0, run.err
    tables, notes = (results_of(folder)[part] for part in ("tables", "notes"))
    assert tables["table1"]["source"] == "sre.csv, on the trials of key.csv."
    assert tables["trials"]["numbers"][1][2][0] == expected
    assert any(note.startswith("1 trials of the key") for note in notes)
    assert tables["table4"]["rows"][1] == ["New", *["n/a"] * 5]
    assert [cell == "n/a" for cell in tables["table8"]["rows"][0][2:]] == [False, False, True, True, False]
    assert tables["table7"]["rows"][0][3:] == ["n/a", "n/a"]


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
        ({"condition": pl.lit("noise")}, "noise of an unknown level"),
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
    with pytest.raises(InputError, match="0 of the 22 speakers can be old targets"):
        load_data(experiment_on(tmp_path / "two.csv", tmp_path / "exp"), 6)


def test_settings_without_a_ubm_or_a_key_without_its_data_are_refused_at_once(voices, tmp_path):
    with pytest.raises(InputError, match="needs i-vectors"):
        load_data(experiment_on(voices, tmp_path, **{"plda.scorer": "gmm-ubm"}), 6)
    with pytest.raises(InputError, match="the corpus has no channel types"):
        load_data(experiment_on(voices, tmp_path), 6, "key.csv")


def test_voxceleb_gives_old_and_new_targets_and_unknown_nontargets(voices, tmp_path):
    audio = next((voices.parent / "voices").rglob("*.wav"))
    for speaker, video in product(range(20), range(4)):
        (folder := tmp_path / f"vox/wav/id1{speaker:04}/video{video}").mkdir(parents=True)
        shutil.copy(audio, folder / "00001.wav")
    (tmp_path / "vox/veri_test.txt").write_text(
        "1 id10000/video0/00001.wav id10000/video1/00001.wav\n0 id10000/video0/00001.wav id10001/video1/00001.wav\n"
    )
    table = load_data(experiment_on(tmp_path / "vox", tmp_path / "exp"), 6).utterances
    training, enrolled, tested = (set(with_role(table, role)["speaker"]) for role in ("plda", "enroll", "test"))
    assert list(map(len, (enrolled & training, enrolled - training, tested - enrolled))) == [14, 2, 1]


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
    systems = systems_by_sex(experiment, data.utterances, pool=False, quality=True)
    return Study(experiment, data, systems.values(), 0.0055)


@pytest.fixture(scope="module")
def study(simulated, voices):
    return study_of(simulated, voices)


FUSED = (Variant("PHN", "MCSPLDA prog.", "s-avg"), Variant())


def test_calibration_and_fusion_learn_nothing_from_the_trials_that_judge_them(study, simulated, voices):
    fewer = replace(simulated, utterances=simulated.utterances.filter(~_role("test") | (pl.col("det") == "det2")))
    studies = [study, study_of(fewer, voices)]
    for variants in ([Variant()], FUSED):
        for old in (True, False):
            whole, part = (each.results(*variants).where("det2", old=old)() for each in studies)
            np.testing.assert_allclose(whole.scores, part.scores, atol=1e-3)


def test_scores_and_calibrations_of_a_finished_run_are_cached(study):
    scoring = study.scorings[0]
    scoring.system.experiment.computed.clear()
    scoring.llrs((Variant("PHN", "SPLDA", "s-avg"),), "Channel noise dur.", 0.5)
    assert not scoring.system.experiment.computed


@pytest.mark.parametrize(("name", "wanted"), [("AllLDCID", "call|mic"), ("1LDCID", "call|mic1"), ("PHN", "call")])
def test_scores_equal_the_back_end_on_the_named_enrolment_list(study, name, wanted, monkeypatch):
    monkeypatch.setattr("ivkit.recipes.villalba.scoring.TESTS_AT_ONCE", 50)
    scoring = study.scorings[0]
    system, models, tests = scoring.system, scoring.models["speaker"], with_role(scoring.system.utterances, "test")
    enrolled = with_role(system.utterances, "enroll").filter(pl.col("id").str.contains(f"-({wanted})"))
    vectors = [system.vectors(enrolled.filter(speaker=speaker)) for speaker in models]
    matrix = compound_llr(system.backend().score_matrix(vectors, system.vectors(tests), rule="multi-session"), 0.5)
    llrs = scoring.llrs((Variant(name, "SPLDA", "std."),), "No cal.", 0.5)
    np.testing.assert_allclose(llrs, matrix, atol=1e-4, rtol=1e-6)
    cell = scoring.trials.select(Selection("det5"), llrs)
    same = np.equal.outer(models.to_numpy(), tests["speaker"].to_numpy())
    wanted = same & np.outer(scoring.models["old"], tests["condition"] == "environment")
    np.testing.assert_array_equal(cell.scores[cell.labels], llrs[wanted])


def test_new_targets_are_calibrated_on_speakers_that_plda_has_not_seen(study):
    scoring = study.scorings[0]
    system, models, rows = scoring.system, scoring.models, scoring.rows["calibration"]
    training, calls = with_role(system.utterances, "plda"), scoring.classifiers.lists[ONE_CALL]
    assert not set(calls["id"]) & set(with_role(system.utterances, "ubm", "extractor", "plda")["id"])
    scores, labels = [], []
    for speakers, _ in scoring.classifiers.folds:
        backend = system.backend(training.filter(~pl.col("speaker").is_in(speakers.implode())))
        for speaker in speakers:
            scores.extend(backend.score_matrix(system.vectors(calls.filter(speaker=speaker)), system.vectors(rows))[0])
            labels.extend(rows["speaker"] == speaker)
    assert len(scores) == models["old"].sum() * rows.height
    learnt = GroupedCalibration(0.0055).fit(scores, labels, np.zeros(len(scores)))
    new = ~models["old"].to_numpy()
    raw, llrs = (scoring.llrs((Variant(),), scheme, 0)[new].ravel() for scheme in ("No cal.", "Cond. indep."))
    np.testing.assert_allclose(llrs, learnt.transform(raw, np.zeros(len(raw))), atol=1e-3)


def test_fusion_equals_a_fusion_of_the_calibrated_systems(study):
    scoring = study.scorings[0]
    old, types = scoring.models.filter("old"), {role: tests.channels // 3 for role, tests in scoring.tests.items()}
    labels = np.equal.outer(old["speaker"].to_numpy(), scoring.rows["calibration"]["speaker"].to_numpy()).ravel()
    seen = [scoring._development_scores(variant) for variant in FUSED]
    zeros = np.zeros(len(labels))
    seen = [GroupedCalibration(0.0055).fit(each, labels, zeros).transform(each, zeros) for each in seen]
    fusion = GroupedCalibration(0.0055).fit(np.column_stack(seen), labels, np.tile(types["calibration"], old.height))
    members = scoring.models["old"].to_numpy()
    *parts, fused = (scoring.llrs(some, "Cond. indep.", 0)[members].ravel() for some in (FUSED[:1], FUSED[1:], FUSED))
    expected = fusion.transform(np.column_stack(parts), np.tile(types["test"], old.height))
    np.testing.assert_allclose(fused, expected, atol=1e-3)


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


def test_librispeech_enrolment_is_unequal_and_every_recording_has_a_second_talker(librispeech):
    enrolled = with_role(librispeech.filter(pl.col("chapters") > 2), "enroll")
    counts = enrolled.group_by("speaker").agg(pl.col("recording").n_unique())["recording"]
    assert (counts.min(), counts.median(), counts.max() > 25) == (2, 9, True)
    scenes = enrolled.filter(channel_type="microphone").with_columns(
        scene=pl.col("transform").str.json_path_match("$[0].seed")
    )
    assert set(scenes.group_by("recording").agg(pl.len(), pl.n_unique("scene"))["len", "scene"].rows()) == {(3, 1)}
    assert set(librispeech["channel_type", "reference"].rows()) == {("telephone", "call"), ("microphone", "interview")}


def _is_noise(file):
    return Path(file).parent.name in ("babble", "hvac", "environment")


def test_librispeech_training_calibration_and_test_share_no_noise_recording(librispeech):
    noises = [
        {file for source in sources(with_role(librispeech, role)) for file in source.files() if _is_noise(file)}
        for role in ("plda", "calibration", "test")
    ]
    assert all(noises)
    assert len(set.union(*noises)) == sum(map(len, noises))
    assert set(with_role(librispeech, "test")["det"]) == {"det1", "det2", "det3", "det4", "det5"}
