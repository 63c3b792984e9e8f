import csv
import json
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.signal import welch
from scipy.stats import norm
from version1 import write

from ivkit.errors import InputError
from ivkit.evaluation import ScoredTrials, eer
from ivkit.pipeline import Experiment, Folder, System, VectorFunction, recipe
from ivkit.pipeline.corpora import durations, make_table, role_list, with_role, write_synthetic_corpus
from ivkit.pipeline.reports import Verdict
from ivkit.recipes import rajan2014 as script
from ivkit.recipes.published_training import train_as_published
from ivkit.recipes.rajan import ENROLLMENT_MARGIN, MATCHING_MARGIN, RULE_MARGIN
from ivkit.recipes.rajan.figure import SCENARIOS, draw_enrollments
from ivkit.recipes.rajan.noisy_versions import MULTICONDITION, ONE_OF_EACH
from ivkit.recipes.rajan.protocol import design_protocol
from ivkit.recipes.rajan.published import PUBLISHED
from ivkit.recipes.rajan.study import Group
from ivkit.recipes.rajan2014 import rajan2014

TINY = {
    "ubm.components": 8,
    "ubm.iterations": 2,
    "ivector.dim": 8,
    "ivector.iterations": 2,
    "rajan.draws": 3,
    "rajan.segment_seconds": 2,
}
SETS = [f"--set={name}={value}" for name, value in TINY.items()]
HEAVY = {"features", "ubm", "stats", "extractor", "ivectors"}


def write_manifest(path, rows):
    pl.DataFrame(rows, infer_schema_length=None).write_csv(path)
    return path


def rows_of(folder, name):
    return list(csv.reader((folder / "tables" / f"{name}.csv").read_text("utf-8-sig").splitlines()))


def experiment_on(folder, data, noise=None, **changes):
    return Experiment(rajan2014.defaults.change(changes), Folder(folder), data, noise)


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    """Manifest rows for eight speakers of each sex, half of them for training."""
    folder = write_synthetic_corpus(
        tmp_path_factory.mktemp("voices"), speakers=16, sessions=3, utterances=3, seconds=1.5
    )
    return [
        {
            "id": f"{speaker}-{session}-{number}",
            "path": str(folder / f"speaker{speaker:03}" / f"session{session:02}" / f"{number:02}.wav"),
            "speaker": f"s{speaker}",
            "session": f"{speaker}-{session}",
            "sex": "mf"[speaker % 2],
            "role": "train" if speaker < 8 else "test",
        }
        for speaker in range(16)
        for session in range(3)
        for number in range(3)
    ]


@pytest.fixture(scope="module")
def tiny(voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rajan")
    return rajan2014.run(data=write_manifest(folder / "voices.csv", voices), exp_dir=folder / "exp", settings=TINY)


@pytest.fixture
def cached(tiny, tmp_path):
    """The tiny run's folder, for a test to run in."""
    return shutil.copytree(tiny.folder.path, tmp_path / "exp")


@pytest.fixture
def holder(voices):
    """What a holder of the paper's data has: enrolment and test roles, noisy copies and real telephone tests."""
    rows = []
    for row in voices:
        _, session, number = map(int, row["id"].split("-"))
        role = row["role"] if row["role"] == "train" or session == 2 else "enroll"
        if number == 0:
            rows.append(row | {"role": role})
        else:
            source = row["id"][:-1] + "0"
            rows.append(row | {"role": role, "source": source, "condition": ("15 dB", "6dB")[number - 1]})
        if role == "test" and number:
            rows.append(row | {"id": f"call-{row['id']}", "condition": "SRE12"})
    return rows


def test_tiny_run_writes_every_table_in_the_published_shape(tiny):
    folder = tiny.folder.path
    for name, published in PUBLISHED.items():
        header, *rows = rows_of(folder, name)
        assert header[: len(published.columns)] == published.columns
        label = 0 if name == "table3" else 1
        assert [row[label] for row in rows[: len(published.rows)]] == [row[label] for row in published.rows]
        assert len(rows_of(folder, f"{name}_with_published")[0]) > len(header)
        assert all((folder / "tables" / f"{name}.{suffix}").stat().st_size for suffix in ("md", "tex"))
    assert (folder / "tables/table1_with_published.md").read_text("utf-8").count("*published*") == 11
    assert (folder / "figures" / "figure3.png").read_bytes().startswith(b"\x89PNG")
    page = (folder / "report.html").read_text("utf-8")
    assert page.count("<h3>Published</h3>") == 5
    assert "11.86 (0.68)" in page
    assert "Babble is simulated" in page
    assert "telephone tests are simulated" in page
    assert "no panel for 12 utterances" in page


def test_results_have_the_numbers_and_a_verdict_on_each_conclusion(tiny):
    results = json.loads((tiny.folder.path / "results.json").read_text())
    numbers = [verdict["claim"].split(".")[0] for verdict in results["verdicts"]]
    assert [number for number in numbers if number.isdigit()] == ["1", "2", "3", "4", "5"]
    for verdict in results["verdicts"]:
        on_cost = "DCF" in verdict["claim"]
        assert ("false alarms" if on_cost else "95 % interval") in verdict["evidence"]
        assert not on_cost or verdict["outcome"] == "not testable on this corpus"
    table2, table4, table5 = (results["tables"][name] for name in ("table2", "table4", "table5"))
    assert "{:.2f} ({:.2f})".format(*table2["numbers"][3][2]) == rows_of(tiny.folder.path, "table2")[4][2]
    # As in the paper, the full system appears in three tables, and whitening alone cannot change a PLDA score.
    low, high = table2["intervals"][3][2][0]
    assert low < table2["numbers"][3][2][0] < high
    assert table2["numbers"][3][2][0] == table4["numbers"][1][3][0] == table5["numbers"][3][2][0] < 45
    assert table5["rows"][0][2:] == table5["rows"][2][2:]


def test_a_cell_equals_scoring_its_trials_one_by_one(tiny, cached):
    experiment = Experiment(tiny.settings, Folder(cached), tiny.data)
    design = design_protocol(experiment, TINY["rajan.segment_seconds"])
    system = System(experiment, design.utterances.filter(sex="f"))
    table = system.utterances
    backend = system.backend(with_role(table, "plda").filter(condition="15dB"))
    scores, labels = [], []
    for model, test, target in design.protocol.trials.filter(pl.col("test").is_in(table["id"].to_list())).rows():
        enrolled = system.vectors([f"{name}-15dB-train" for name in design.protocol.enroll[model]])
        scores.append(backend.score_matrix([enrolled], system.vectors([f"{test}-6dB-test"])).item())
        labels.append(target)
    assert rows_of(tiny.folder.path, "table3")[2][3].startswith(f"{100 * eer(scores, labels):.2f} ")

    group = Group("Female", system, design)
    assert len({group.training([condition]).height for condition in (*MULTICONDITION, ONE_OF_EACH)}) == 1
    assert group.training([ONE_OF_EACH])["condition"].value_counts()["count"].to_list() == [12, 12, 12]


def test_other_tables_and_scoring_settings_recompute_nothing_heavy(tiny, tmp_path):
    first = rajan2014.run(data=tiny.data, exp_dir=tmp_path, settings=TINY | {"rajan.tables": [1], "rajan.draws": 0})
    assert set(first.computed) >= HEAVY
    assert {path.stem for path in (tmp_path / "tables").iterdir()} == {"table1", "table1_with_published"}
    changes = {"rajan.tables": [3, 4], "plda.rule": "max-score", "plda.shrinkage": 0.5, "rajan.enroll_counts": [2]}
    second = rajan2014.run(data=tiny.data, exp_dir=tmp_path, settings=TINY | changes)
    assert not HEAVY & set(second.computed)
    assert {path.stem.split("_")[0] for path in (tmp_path / "tables").iterdir()} == {"table3", "table4", "figure3"}


def test_an_unusable_file_is_named_or_skipped_with_its_copies(voices, cached, tmp_path, ivkit):
    (tmp_path / "empty.wav").touch()
    manifest = write_manifest(tmp_path / "voices.csv", [*voices[:-1], voices[-1] | {"path": "empty.wav"}])
    options = ["run", "rajan2014", "--data", manifest, "--exp-dir", cached, *SETS, "--set=rajan.tables=1"]
    refused = ivkit(*options)
    assert refused.status == 2
    assert "15-2-2" in refused.err
    assert ivkit(*options, "--missing=skip", "--set=rajan.draws=0").status == 0
    assert ["Enroll/eval", "Test speakers", "4", "4"] in rows_of(cached, "table1")


def test_a_dry_run_finds_everything_cached(tiny, cached, ivkit):
    plan = ivkit("run", "rajan2014", "--data", tiny.data, "--exp-dir", cached, *SETS, "--dry-run").out
    assert "would run" not in plan
    assert all(f"{stage}: cached" in plan for stage in HEAVY)


def test_a_changed_copy_of_the_script_runs_anywhere(tiny, cached, tmp_path, ivkit):
    copy = tmp_path / "mine.py"
    copy.write_text(Path(script.__file__).read_text("utf-8").replace('"Max. score"', '"Best of them"'), "utf-8")
    options = [f"--data={tiny.data}", f"--exp-dir={cached}", *SETS, "--set=rajan.tables=4", "--set=rajan.draws=0"]
    by_python = subprocess.run([sys.executable, copy, *options], cwd=tmp_path, capture_output=True, text=True)
    assert "Best of them" in by_python.stdout, by_python.stderr
    assert ivkit("run", copy, *options).out == by_python.stdout


def test_a_network_takes_the_place_of_the_ivectors_in_every_table_but_for_pooled_sessions(tiny, tmp_path):
    def spectrum(samples):
        return np.log(welch(samples, nperseg=16)[1] + 1e-12)

    @recipe(rajan2014.defaults)
    def neural(experiment):
        experiment.network = VectorFunction("spectrum", spectrum, sample_rate=8000)
        rajan2014.function(experiment)

    run = neural.run(data=tiny.data, exp_dir=tmp_path, settings=TINY)
    results = json.loads((tmp_path / "results.json").read_text())
    assert not {"ubm", "stats", "extractor"} & set(run.computed)
    assert list(results["tables"]) == [*PUBLISHED, "figure3"]
    assert [row[1] for row in results["tables"]["table4"]["rows"]] == list(script.METHODS.values())[:4] * 2
    assert results["tables"]["table2"]["source"].endswith("The network spectrum.")
    assert any("Pooled sessions are left out" in note for note in run.notes)
    assert not any("extractor has" in note for note in run.notes)
    untested = [each["claim"][:2] for each in results["verdicts"] if each["outcome"].startswith("not testable")]
    assert untested == ["1d", "2c", "3a", "3d", "4e"]


def test_a_holders_own_lists_copies_and_telephone_trials_are_used_as_they_are(holder, tmp_path):
    trials = tmp_path / "trials.txt"
    trials.write_text("".join(f"s{model} call-{test}-2-1\n" for model in range(8, 12) for test in range(8, 16)))
    settings = TINY | {"rajan.telephone_trials": str(trials)}
    run = rajan2014.run(data=write_manifest(tmp_path / "i4u.csv", holder), exp_dir=tmp_path / "exp", settings=settings)
    female = [row[3] for row in rows_of(run.folder.path, "table1")[1:]]
    assert female == [
        "4",
        "24",
        "4",
        "12",
        "12",
        "36",
        "2",
        "2",
        "6",
        "4",
        "36",
        "4",
        "4",
        "4",
        "4",
        "4",
        "6.0 (6-6)",
        "2.0 (2-2)",
    ]
    assert run.settings.ivector.exact_iterations == TINY["ivector.iterations"]
    assert "audio" not in run.computed
    assert not any("simulated" in note for note in run.notes)
    verdicts = json.loads((run.folder.path / "results.json").read_text())["verdicts"]
    assert verdicts[-1]["outcome"] == "not testable on this corpus"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": "0-9-9"}, "'0-0-1' are at 15dB or 6dB, but have no original"),
        ({"source": "1-0-0"}, "'0-0-1' are at 15dB or 6dB, but have no original"),
        ({"condition": "10dB"}, "'0-0-1' have a source, but no condition"),
        ({"condition": "6dB"}, "'0-0-1', '0-0-2' repeat"),
    ],
)
def test_a_copy_that_cannot_be_placed_is_named(holder, tmp_path, change, message):
    holder[1] |= change
    with pytest.raises(InputError, match=message):
        design_protocol(experiment_on(tmp_path, write_manifest(tmp_path / "i4u.csv", holder)), 30)


def test_unknown_sexes_are_named_unless_pooled(voices, tmp_path, ivkit):
    tree = Path(voices[0]["path"]).parents[2]
    options = ["run", "rajan2014", "--data", tree, "--exp-dir", tmp_path, *SETS, "--set=rajan.tables=2"]
    refused = ivkit(*options)
    assert refused.status == 2
    assert "--set rajan.pool_sexes=true" in refused.err
    assert not (tmp_path / "cache" / "features").exists()
    assert ivkit(*options, "--set=rajan.pool_sexes=true", "--set=rajan.draws=0").status == 0
    assert rows_of(tmp_path, "table2")[0][:3] == ["MC enroll", "MC PLDA", "All"]


def test_pooling_trains_one_system_and_still_reports_each_sex(tiny, cached):
    settings = TINY | {"rajan.pool_sexes": True, "rajan.tables": [1], "rajan.draws": 0}
    run = rajan2014.run(data=tiny.data, exp_dir=cached, settings=settings)
    assert len(run.computed["ubm"]) == 1
    assert ["PLDA training", "Speakers", "8", "8"] in rows_of(cached, "table1")


@pytest.mark.parametrize("count", [3, 12])
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.letter)
def test_scenarios_differ_in_dependence_and_number_alone(scenario, count):
    sizes = [2 * count - 1 + model for model in range(31)]
    enrollments = draw_enrollments(sizes, count, scenario, seed=5)
    numbers = [len(rows) for rows in enrollments]
    assert np.mean(numbers) == count
    assert (len(set(numbers)) > 1) == scenario.varying
    for rows, size in zip(enrollments, sizes, strict=True):
        assert 0 < len(set(rows)) == len(rows)
        assert rows.max() < 3 * size
        assert len(set(rows // 3)) == (-(-len(rows) // 3) if scenario.dependent else len(rows))
        assert np.ptp(np.bincount(rows % 3, minlength=3)) <= 1


def trials_at(eer_percent):
    """Trials of 200 speakers whose scores are the same noise, shifted so that they have about this EER."""
    random = np.random.default_rng(0)
    tests = np.tile(np.arange(200), 400)
    labels = np.arange(len(tests)) < len(tests) // 2
    models = np.where(labels, tests, (tests + random.integers(1, 200, len(tests))) % 200)
    return ScoredTrials(
        random.normal(size=len(tests)) + labels * 2 * norm.isf(eer_percent / 100), labels, models, tests
    )


@pytest.mark.parametrize(
    ("margin", "small", "real"),
    [
        (ENROLLMENT_MARGIN, (1.355, 1.32), (2.225, 1.94)),
        (MATCHING_MARGIN, (1.705, 1.565), (2.46, 1.565)),
        (RULE_MARGIN, (1.32, 1.30), (1.585, 1.32)),
    ],
)
def test_each_margin_passes_what_the_paper_calls_small_and_fails_what_it_calls_real(margin, small, real):
    small, real = ([[trials_at(5 * eer_percent)] for eer_percent in pair] for pair in (small, real))
    assert Verdict.close("", *small, margin, control=real).outcome == "holds"
    assert Verdict.close("", *real, margin).outcome == "reversed"


def test_a_rule_that_beats_only_the_mean_of_the_others_is_not_called_the_best():
    column = {rule: [trials_at(eer)] for rule, eer in zip(script.METHODS, (8, 10, 9, 20, 15), strict=True)}
    verdicts = script.on_rules(SimpleNamespace(dcf="eer"), column, column)
    assert next(verdict for verdict in verdicts if verdict.claim.startswith("4b")).outcome == "reversed"


@pytest.mark.parametrize(
    ("hours", "papers_data", "given", "expected"),
    [
        (10, False, {}, (500, 1)),
        (10, True, {}, (500, 5)),
        (500, False, {}, (11_700, 5)),
        (5000, True, {}, (15_600, 5)),
        (500, True, {"ubm.frames_per_component": 100, "ivector.exact_iterations": 2}, (100, 2)),
    ],
)
def test_training_is_exact_and_grows_on_the_papers_data_or_a_large_corpus(
    tmp_path, hours, papers_data, given, expected
):
    rows = {"id": list(map(str, range(hours))), "path": "a.wav", "speaker": "s", "start": 0.0, "end": 3600.0}
    experiment = experiment_on(tmp_path, None, **given)
    experiment.given = frozenset(given)
    table = make_table(pl.DataFrame(rows).with_columns(role_list("ubm")))
    train_as_published(experiment, table, papers_data=papers_data, pooled=False)
    assert (experiment.settings.ubm.frames_per_component, experiment.settings.ivector.exact_iterations) == expected


def open_corpus(folder, kind, recording):
    """Forty speakers of three sessions, of whom the corpus's own protocol evaluates four."""
    sexes = {speaker: "mf"[speaker % 2] for speaker in range(40)}
    subsets = ["test-clean"] * 2 + ["test-other"] * 2 + ["dev-clean", "train-clean-5"] + ["train-clean-360"] * 34
    for speaker, session, number in product(sexes, range(3 + 4 * (kind == "voxceleb")), range(2)):
        libri = f"{subsets[speaker]}/{speaker}/{session}/{speaker}-{session}-{number}.wav"
        path = folder / (libri if kind == "librispeech" else f"wav/id{speaker}/video{session}/{number}.wav")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(recording)
    if kind == "librispeech":
        (folder / "SPEAKERS.TXT").write_text("".join(f"{speaker} | {sex}\n" for speaker, sex in sexes.items()))
    else:
        meta = "".join(f"id{speaker}\t{sex}\n" for speaker, sex in sexes.items())
        (folder / "vox1_meta.csv").write_text(f"VoxCeleb1 ID\tGender\n{meta}")
        pairs = (f"{int(not n)} id0/video0/0.wav id{n}/video1/0.wav\n" for n in range(4))
        (folder / "veri_test2.txt").write_text("".join(pairs))
    return folder


@pytest.mark.parametrize("kind", ["librispeech", "voxceleb"])
def test_a_large_open_corpus_is_split_in_half_with_several_enrolment_sessions(kind, voices, tmp_path):
    data = open_corpus(tmp_path / "corpus", kind, voices[0]["path"])
    changes = {"data.train_subsets": ["train-clean-360"]} if kind == "librispeech" else {}
    design = design_protocol(experiment_on(tmp_path / "exp", data, **changes), 0)
    training = set(with_role(design.utterances, "ubm", "extractor", "plda")["speaker"])
    evaluation = set(with_role(design.utterances, "enroll", "test")["speaker"])
    assert (len(training), len(evaluation), len(training & evaluation)) == (20, 20, 0)
    assert min(map(len, design.protocol.enroll.values())) >= 2
    assert set(design.protocol.trials.filter("target")["test"]) == set(design.protocol.trials["test"])


@pytest.fixture(scope="module")
def librispeech(data, tmp_path_factory):
    return design_protocol(experiment_on(tmp_path_factory.mktemp("exp"), data / "LibriSpeech", data / "noise"), 30)


def test_librispeech_trains_on_other_speakers_than_it_evaluates(librispeech):
    training = set(with_role(librispeech.utterances, "ubm", "extractor", "plda")["speaker"])
    evaluation = set(with_role(librispeech.utterances, "enroll", "test")["speaker"])
    assert (len(training), len(evaluation), len(training & evaluation)) == (68, 73, 0)


def test_librispeech_has_no_target_trial_within_a_chapter(librispeech):
    def chapter(name):
        return tuple(name.split("-")[:2])

    protocol = librispeech.protocol
    targets = protocol.trials.filter("target")
    assert targets["test"].is_unique().all()
    assert set(targets["test"]) == set(protocol.trials["test"])
    for model, test, _ in targets.rows():
        chapters = set(map(chapter, protocol.enroll[model] + librispeech.candidates.get(model, [])))
        assert chapter(test) not in chapters
        assert {speaker for speaker, _ in chapters} == {chapter(test)[0]}
    for name, parts in librispeech.utterances.drop_nulls("parts")["id", "parts"].rows():
        assert {chapter(clip["path"].rpartition("/")[2]) for clip in json.loads(parts)} == {chapter(name)}
    assert len({len(names) for names in protocol.enroll.values()}) > 8
    assert max(len(set(map(chapter, names))) for names in protocol.enroll.values()) == 4


def test_librispeech_tests_are_long_and_have_their_own_noises(librispeech):
    table = librispeech.utterances
    assert 30 < np.median(durations(with_role(table, "test").filter(condition="original"))) < 40

    def noises(*roles):
        steps = with_role(table, *roles)["transform"].drop_nulls()
        return {file for chain in steps for step in json.loads(chain) for file in step.get("files", ())}

    training, test = noises("plda", "enroll"), noises("test")
    assert (len(training), len(test), len(training & test)) == (4 + 5, 2 + 3, 0)
    assert {file.split("/")[-2] for file in training} == {file.split("/")[-2] for file in test} == {"babble", "hvac"}
    assert set(with_role(table, "ubm", "extractor")["condition"]) == {"original"}


def test_the_counts_and_the_cell_without_noise_are_those_of_version_1(tmp_path):
    """The babble has changed since, and with it every other cell."""
    settings = write.RUNS["rajan2014"][1] | {"rajan.tables": [1, 3], "rajan.draws": 0}
    rajan2014.run(data=write.write_corpus(tmp_path), exp_dir=tmp_path / "exp", settings=settings)
    tables = json.loads((tmp_path / "exp/results.json").read_text())["tables"]
    counts = tables["table1"]["numbers"]
    counts = [number for row in counts[:11] + counts[-3:] for cell in row for number in cell]
    saved = np.load(Path(write.__file__).with_name("scores.npz"))["rajan2014"]
    assert counts == saved[:36].tolist()
    assert tables["table3"]["numbers"][0][1] == pytest.approx(saved[52:54], abs=0.005)  # Saved with two decimals.
