"""What ivkit 0.1 stored opens whole, with the same numbers. `write.py` made the files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from version1 import write

from ivkit.errors import InputError
from ivkit.features import limit_band, read_audio
from ivkit.pipeline import FinishedRun, Verifier
from ivkit.pipeline.calibrate_files import apply_calibration
from ivkit.pipeline.formats.vectors import read_vectors

HERE = Path(__file__).parent

pytestmark = pytest.mark.usefixtures("released_voices")


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version1")
    write.write_corpus(folder)
    return folder


def column(path):
    return np.loadtxt(path, usecols=2)


def assert_trained_alike(scores, stored):
    """Training in float32 rounds otherwise on other processors and libraries, which shows most in the large scores."""
    np.testing.assert_allclose(scores, stored, rtol=3e-4, atol=1e-3)
    assert np.abs(scores - stored).mean() < 3e-4


def similarities(model, work):
    """What `write.llrs` gives, with each recording embedded once."""
    embedded = model.embed(write.recordings(work))
    return np.ravel([model.score(model.enroll(embedded[range(count)]), embedded[range(2, 12)]) for count in (1, 2)])


@pytest.mark.parametrize("name", write.MODELS)
def test_a_model_keeps_its_numbers_and_its_caution_when_opened_and_when_saved_again(name, work, tmp_path, ivkit):
    expected, model = json.loads((HERE / "llrs.json").read_text())[name], Verifier.load(HERE / f"{name}.npz")
    np.testing.assert_allclose(similarities(model, work), expected, atol=1e-3)
    model.save(tmp_path / "again.npz")
    again = Verifier.load(tmp_path / "again.npz")
    np.testing.assert_allclose(similarities(again, work), expected, atol=1e-3)
    assert (again.cautions, again.fingerprint) == (model.cautions, model.fingerprint)

    first, second, test = write.recordings(work)[:3]
    answer = json.loads(ivkit("verify", HERE / f"{name}.npz", "--enroll", first, second, "--test", test, "--json").out)
    assert (answer["llr"], answer["decision"]) == (None, None)
    assert answer["similarity"] == pytest.approx(expected[10], abs=1e-3)
    assert sum("ivkit 0.1" in caution and "ivkit adapt" in caution for caution in answer["cautions"]) == 1


def test_a_model_gives_no_ratio_whether_a_pair_is_near_its_ubm_or_far_from_it(work):
    model, near = (
        Verifier.load(HERE / "tuned.npz"),
        [read_audio(path, sample_rate=8000) for path in write.recordings(work)],
    )
    for first, *_, last in near, [limit_band(samples, 8000, 200, 1200) for samples in near]:
        finding = model.compare([first], last)
        assert (finding.calibrated, finding.support) == (False, 0)
        assert "not a likelihood ratio" in finding.cautions[-1]
        with pytest.raises(InputError, match=r"not calibrated.*ivkit adapt"):
            model.verify([first], last)


def test_a_model_has_no_validation_for_a_case_report(work, ivkit, tmp_path):
    first, test = write.recordings(work)[:2]
    result = ivkit("verify", HERE / "baseline.npz", "--enroll", first, "--test", test, "--report", tmp_path / "r.html")
    assert (result.status, "ivkit adapt" in result.err, (tmp_path / "r.html").exists()) == (2, True, False)


def test_vectors_are_those_that_the_model_gives_today(work):
    stored, model = read_vectors(HERE / "vectors.npz"), Verifier.load(HERE / "baseline.npz")
    paths = [work / "voices" / f"{name.replace('-', '/')}.wav" for name in stored.ids]
    assert stored.fingerprint == model.fingerprint
    np.testing.assert_allclose(model.extract(paths), stored.vectors, atol=1e-3)


def test_a_back_end_and_a_calibration_give_the_stored_scores(ivkit, tmp_path):
    trials, scores, calibrated = HERE / "trials.txt", tmp_path / "scores.txt", tmp_path / "calibrated.txt"
    assert ivkit("backend", "score", HERE / "backend.npz", HERE / "vectors.npz", trials, scores).status == 0
    np.testing.assert_allclose(column(scores), column(HERE / "scores.txt"), atol=1e-4)
    apply_calibration(HERE / "calibration.npz", [HERE / "scores.txt"], calibrated, trials=trials)
    np.testing.assert_allclose(column(calibrated), column(HERE / "calibrated.txt"), atol=1e-6)


@pytest.mark.parametrize("name", ["baseline", "gmm-ubm", "pooled", "multi-session"])
def test_todays_training_gives_the_stored_scores_through_the_stored_calibration(name, work, monkeypatch):
    old = Verifier.load(HERE / f"{name}.npz").calibration
    monkeypatch.setattr("ivkit.recipes.baseline.calibrate", lambda system: old)
    write.run(name, work / "voices.csv", work / "exp")
    assert_trained_alike(column(work / "exp/scores.txt"), np.load(HERE / "scores.npz")[name])
    if name == "baseline":
        stored, results = json.loads((HERE / "results.json").read_text()), FinishedRun(work / "exp").results
        assert stored.keys() <= results.keys()
        for key in ("eer_percent", "min_dcf", "act_dcf", "cllr", "min_cllr", "targets", "nontargets"):
            assert results[key] == pytest.approx(stored[key], abs=1e-3)
        folder = shutil.copytree(work / "exp", work / "old")
        shutil.copy(HERE / "results.json", folder)
        shutil.copy(HERE / "baseline.npz", folder / "model.npz")
        run = FinishedRun(folder)
        assert run.results == stored
        row = run.utterances.row(0, named=True)
        np.testing.assert_allclose(run.vectors([row["id"]]), run.model.extract([row["path"]]), atol=1e-2)


def test_todays_demo_gives_the_stored_scores_up_to_its_calibration(tmp_path, monkeypatch):
    """No demo model is stored, but all its speakers are enrolled alike, so its calibration was one straight line."""
    monkeypatch.setattr("ivkit.pipeline.training.single.calibrate", lambda system: None)
    write.run("demo", None, tmp_path)
    raw, stored = column(tmp_path / "scores.txt"), np.load(HERE / "scores.npz")["demo"]
    assert_trained_alike(np.polyval(np.polyfit(raw, stored, 1), raw), stored)
