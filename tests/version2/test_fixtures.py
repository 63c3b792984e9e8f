"""What ivkit 0.2 stored opens whole, with the same numbers. `write.py` made the files, under Python 3.11."""

import json
import shutil
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from trust import all_pairs, through
from version2 import write

from ivkit.errors import InputError
from ivkit.features import FrameFunction, read_audio
from ivkit.pipeline import FinishedRun, Gallery, Verifier
from ivkit.pipeline.calibrate_files import apply_calibration
from ivkit.pipeline.formats.backends import read_backend, write_backend
from ivkit.pipeline.formats.vectors import read_vectors, write_vectors
from ivkit.pipeline.model.gallery_file import FORMAT_VERSION
from ivkit.pipeline.model.own_code import UNCHECKED
from ivkit.pipeline.model.version2 import UNGUARDED

HERE = Path(__file__).parent
LLRS = json.loads((HERE / "llrs.json").read_text())
PEOPLE = {"Ann": 2, "Bob": 2, "Zoë": 2}

pytestmark = pytest.mark.usefixtures("released_voices")


@pytest.fixture(scope="module")
def paths(released_voices, tmp_path_factory):
    return write.write_strangers(tmp_path_factory.mktemp("version2"))


@pytest.fixture(scope="module")
def baseline():
    return Verifier.load(HERE / "baseline.npz")


@pytest.fixture
def gallery(tmp_path):
    return Gallery(shutil.copy(HERE / "gallery.db", tmp_path))


def column(path):
    return np.loadtxt(path, usecols=2)


def llrs(model, paths):
    """What `write.llrs` gives, with each recording embedded once."""
    embedded = model.embed(paths)
    return np.ravel([model.score(model.enroll(embedded[range(count)]), embedded[range(2, 12)]) for count in (1, 2)])


def candidates(gallery, model, paths):
    return [{each.speaker: each.llr for each in answer.candidates} for answer in gallery.identify(model, paths[2::3])]


def user_version(path):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def stored_candidates(*without):
    return [
        pytest.approx({name: llr for name, llr in answer.items() if name not in without}, abs=1e-3)
        for answer in LLRS["gallery"]
    ]


@pytest.mark.parametrize("name", [name for name in write.MODELS if name != "function"])
def test_a_model_keeps_its_llrs_when_opened_and_when_saved_again(name, paths, tmp_path, ivkit):
    if name == "network":
        pytest.importorskip("onnxruntime")
    with np.load(HERE / f"{name}.npz") as stored:
        fingerprint, cautions = str(stored["fingerprint"]), json.loads(str(stored["facts"]))["cautions"]
    model = Verifier.load(HERE / f"{name}.npz")
    model.save(tmp_path / "again.npz")
    for each in model, Verifier.load(tmp_path / "again.npz"):
        np.testing.assert_allclose(llrs(each, paths), LLRS[name], atol=1e-3)
        assert (each.fingerprint, each.cautions) == (fingerprint, model.cautions)
        assert each.guarded.adapted == (name in ("adapted", "network"))
    assert set(cautions) <= set(model.cautions)

    answer = ivkit("verify", HERE / f"{name}.npz", "--enroll", *paths[:2], "--test", paths[2], "--json")
    assert json.loads(answer.out)["llr"] == pytest.approx(LLRS[name][10], abs=1e-3)


def test_an_adapted_model_says_that_it_lacks_the_guard_and_withholds_ratios_in_other_channels(paths):
    model, speech = Verifier.load(HERE / "adapted.npz"), [read_audio(path, sample_rate=8000) for path in paths]
    assert UNGUARDED in model.cautions and UNGUARDED not in Verifier.load(HERE / "baseline.npz").cautions
    assert np.mean(all_pairs(model, speech)[0] != 0) > 0.9
    assert not all_pairs(model, through("hum", speech))[0].any()


def test_a_model_with_a_function_keeps_its_llrs_and_says_that_the_code_cannot_be_checked(paths, tmp_path):
    """It holds a digest of another Python's bytecode."""
    with pytest.warns(UserWarning, match="too old to tell"):
        model = Verifier.load(HERE / "function.npz", write.FUNCTION)
    model.save(tmp_path / "again.npz")
    with warnings.catch_warnings(action="error"):
        again = Verifier.load(tmp_path / "again.npz", write.FUNCTION)
    for each in model, again:
        np.testing.assert_allclose(llrs(each, paths), LLRS["function"], atol=1e-3)
        assert each.compare(paths[:1], paths[2]).cautions.count(UNCHECKED) == 1
    assert again.fingerprint == model.fingerprint
    with pytest.raises(InputError, match="other code"):  # Saved again, it has a probe.
        Verifier.load(tmp_path / "again.npz", FrameFunction("bands", lambda samples: 2 * write.bands(samples)))


@pytest.mark.parametrize("name", ["baseline", "adapted"])
def test_a_model_has_the_validation_for_a_case_report(name, paths, ivkit, tmp_path):
    report = tmp_path / "case.html"
    result = ivkit("verify", HERE / f"{name}.npz", "--enroll", *paths[:2], "--test", paths[2], "--report", report)
    assert result.status == 0, result.err
    assert f"{LLRS[name][10] / np.log(10):+.2f}" in report.read_text(encoding="utf-8")


def test_a_gallery_gives_the_stored_llrs_and_reading_leaves_it_unchanged(gallery, baseline, paths, tmp_path):
    baseline.save(tmp_path / "again.npz")
    assert gallery.speakers() == PEOPLE
    for model in baseline, Verifier.load(tmp_path / "again.npz"):
        assert candidates(gallery, model, paths) == stored_candidates()
    assert gallery.path.read_bytes() == (HERE / "gallery.db").read_bytes()


def test_a_gallery_works_with_the_adapted_model_and_refuses_another_extractor(gallery, paths):
    ann = candidates(gallery, Verifier.load(HERE / "adapted.npz"), paths)[0]["Ann"]
    assert ann == pytest.approx(LLRS["adapted"][10], abs=1e-3)
    with pytest.raises(InputError, match="another model"):
        gallery.identify(Verifier.load(HERE / "tuned.npz"), paths[:1])


def test_enrolling_upgrades_a_gallery_and_keeps_everybody(gallery, baseline, paths):
    assert gallery.enroll(baseline, "Cy", paths[9:11]) == 2
    assert gallery.speakers() == PEOPLE | {"Cy": 2}
    found = candidates(gallery, baseline, paths)
    new = [answer.pop("Cy") for answer in found]
    assert found == stored_candidates()
    np.testing.assert_allclose(new, [baseline.verify(paths[9:11], test) for test in paths[2::3]], atol=1e-3)
    assert user_version(gallery.path) == FORMAT_VERSION > user_version(HERE / "gallery.db")


def test_enrolling_a_gallerys_own_recordings_again_adds_nothing(gallery, baseline, paths):
    assert gallery.enroll(baseline, "Ann", paths[:3]) == 1
    assert gallery.speakers() == PEOPLE | {"Ann": 3}


def test_a_gallery_knows_its_own_recordings_without_their_signatures(gallery, baseline, paths):
    (answer,) = gallery.identify(baseline, paths[3:4])
    zoe = next(each.llr for each in answer.candidates if each.speaker == "Zoë")
    assert zoe == pytest.approx(baseline.verify(paths[4:5], paths[3]), abs=1e-3)
    assert any("very recording is enrolled as 'Zoë'" in caution for caution in answer.cautions)


@pytest.mark.parametrize("damage", ["cut off", "a damaged vector"])
def test_a_damaged_gallery_is_refused_though_it_has_no_checksums(damage, gallery, baseline, paths):
    if damage == "cut off":
        gallery.path.write_bytes(gallery.path.read_bytes()[:-500])
    else:
        with closing(sqlite3.connect(gallery.path)) as database, database:
            (numbers,) = database.execute("SELECT numbers FROM recordings WHERE rowid = 1").fetchone()
            database.execute("UPDATE recordings SET numbers = ? WHERE rowid = 1", [bytes(16) + numbers[16:]])
    with pytest.raises(InputError, match="damaged"):
        gallery.identify(baseline, paths[2:3])


def test_removing_upgrades_a_gallery_and_keeps_everybody_else(gallery, baseline, paths):
    gallery.remove("Zoë")
    assert gallery.speakers() == {"Ann": 2, "Bob": 2}
    assert candidates(gallery, baseline, paths) == stored_candidates("Zoë")
    assert "Zoë".encode() not in gallery.path.read_bytes()
    assert user_version(gallery.path) == FORMAT_VERSION


def test_vectors_and_their_measures_are_those_that_the_model_gives_today(baseline, tmp_path):
    stored, reference = read_vectors(HERE / "vectors.npz"), write.write_reference(tmp_path)
    embedded = baseline.embed(sorted(reference.rglob("*.wav")))
    assert stored.fingerprint == baseline.fingerprint
    np.testing.assert_allclose(embedded.vectors, stored.vectors, atol=1e-3)
    assert {"seconds", "levels", "0/shares"} <= stored.measures.keys()
    for name, values in stored.measures.items():
        np.testing.assert_allclose(embedded.measures[name], values, atol=1e-2, err_msg=name)


@pytest.mark.parametrize("again", [False, True], ids=["as stored", "saved again"])
@pytest.mark.parametrize(("model", "expected"), [("backend.npz", "scores.txt"), ("baseline.npz", "llrs.txt")])
def test_vectors_get_the_stored_scores_from_a_back_end_and_from_a_model(model, expected, again, ivkit, tmp_path):
    folder, scores = tmp_path if again else HERE, tmp_path / "scores.txt"
    if again:
        write_vectors(folder / "vectors.npz", read_vectors(HERE / "vectors.npz"))
        write_backend(folder / "backend.npz", read_backend(HERE / "backend.npz"))
        Verifier.load(HERE / "baseline.npz").save(folder / "baseline.npz")
    result = ivkit("backend", "score", folder / model, folder / "vectors.npz", HERE / "trials.txt", scores)
    assert (result.status, "not likelihood ratios" in result.out) == (0, False)
    np.testing.assert_allclose(column(scores), column(HERE / expected), atol=1e-4)


def test_a_calibration_gives_the_stored_llrs(tmp_path):
    apply_calibration(HERE / "calibration.npz", [HERE / "scores.txt"], tmp_path / "calibrated.txt")
    np.testing.assert_allclose(column(tmp_path / "calibrated.txt"), column(HERE / "calibrated.txt"), atol=1e-6)


def test_a_finished_run_opens_with_its_results_and_todays_have_every_key(demo_run, baseline, paths, tmp_path):
    stored, today = json.loads((HERE / "results.json").read_text()), FinishedRun(demo_run).results
    assert stored.keys() <= today.keys()
    assert stored["settings"].keys() <= today["settings"].keys()
    folder = shutil.copytree(demo_run, tmp_path / "old", ignore=shutil.ignore_patterns("*.wav"))
    shutil.copy(HERE / "results.json", folder)
    shutil.copy(HERE / "baseline.npz", folder / "model.npz")
    rows = "".join(f"{number},{path},{path.parts[-3]}\n" for number, path in enumerate(paths))
    (folder / "utterances.csv").write_text(f"id,path,speaker\n{rows}")
    run = FinishedRun(folder)
    assert run.results == stored
    np.testing.assert_allclose(run.vectors(["0", "5"]), baseline.extract([paths[0], paths[5]]), atol=1e-3)
