"""`System` as a recipe uses it, and what `calibrate` lets its folds hear."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from ivkit.pipeline import Experiment, Folder, Settings, System, Verifier, calibrate, prepare, systems_by_sex
from ivkit.pipeline.corpora import Speed, concat, derive, read_corpus, with_protocol, with_role, write_synthetic_corpus
from ivkit.pipeline.training import fitting, held_out, sizes
from ivkit.recipes.baseline import baseline
from ivkit.recipes.tuned import tuned

SMALL = {"ubm.components": 8, "ubm.iterations": 2, "ivector.dim": 10, "features.detector": "energy"}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """New experiments that share one cache."""
    folder = Folder(tmp_path_factory.mktemp("systems"))
    folder.begin(None)
    return lambda changes=None: Experiment(Settings().change(SMALL | (changes or {})), folder)


@pytest.fixture(scope="module")
def corpus(voices):
    return with_protocol(read_corpus(voices), 0)


@pytest.mark.parametrize("scorer", ["plda", "gmm-ubm"])
def test_evaluate_leaves_out_the_trials_of_a_skipped_file_and_says_that_it_is_uncalibrated(start, corpus, scorer):
    experiment, trials = start({"plda.scorer": scorer, "data.missing": "skip"}), corpus.protocol.trials
    bad = trials["test"][0]
    table = corpus.utterances.with_columns(path=pl.when(id=bad).then(pl.lit("absent.wav")).otherwise("path"))
    whole = System(experiment, corpus.utterances).evaluate(corpus.protocol, note=False)
    assert not experiment.notes
    fewer = System(experiment, table).evaluate(corpus.protocol)
    assert any("not calibrated" in note for note in experiment.notes)
    assert whole.eer() < 0.4
    kept = (trials["test"] != bad).to_numpy()
    untouched = np.array([bad not in corpus.protocol.enroll[model] for model in trials["model"]])
    np.testing.assert_allclose(fewer.scores[untouched[kept]], whole.scores[kept & untouched], atol=1e-3)


def test_a_system_on_other_rows_keeps_its_quality_measures(start, corpus):
    system = System(start(), corpus.utterances, quality=True)
    names = corpus.utterances["id"][:3].to_list()
    np.testing.assert_allclose(system.on(corpus.utterances).quality(names), system.quality(names))


def test_the_disk_must_hold_both_sexes_together(start, corpus, monkeypatch):
    table = corpus.utterances.with_columns(sex=(pl.col("speaker").rank("dense") % 2).replace_strict({0: "f", 1: "m"}))
    experiment, asked = start({"features.shift_ms": 11}), []

    def require_disk(folder, size):
        asked.append(size)
        raise InterruptedError

    monkeypatch.setattr(sizes, "require_disk", require_disk)
    for rows in (table.filter(sex="f"), table.filter(sex="m"), table):
        with pytest.raises(InterruptedError):
            systems_by_sex(experiment, rows, pool=False)
    assert asked[2] == pytest.approx(asked[0] + asked[1])
    assert min(asked) > 0


def test_no_fold_has_heard_the_speakers_that_it_scores_even_as_copies(start, corpus, monkeypatch):
    training = with_role(corpus.utterances, "plda")
    faster = derive(training.gather_every(4), "fast", Speed(factor=1.1), roles=["extractor", "plda"])
    table = concat(corpus.utterances, faster.with_columns(speaker=pl.col("speaker") + "-fast"))
    system, heard, scored = System(start(), table), [], []
    prepare(system)
    system.scorer()
    scorer, trials_of = System.scorer, held_out._trials

    def scorer_of_a_fold(fold, training=None, **changes):
        if fold is not system:
            rows = [training, with_role(fold.training.table, "extractor", "plda", "cohort")]
            heard.append({name.removesuffix("-fast") for each in rows for name in each["speaker"]})
            assert fold.fingerprint != system.fingerprint
        return scorer(fold, training, **changes)

    def trials_of_a_fold(blind, *arguments):
        scored.append(set(blind.rows["speaker"]))
        return trials_of(blind, *arguments)

    monkeypatch.setattr(System, "scorer", scorer_of_a_fold)
    monkeypatch.setattr(held_out, "_trials", trials_of_a_fold)
    calibrate(system)
    assert set().union(*scored) == set(training["speaker"])
    assert all(known and not known & tested for known, tested in zip(heard, scored, strict=True))


@pytest.mark.parametrize(("speakers", "sessions"), [(4, 3), (8, 3), (13, 3), (13, 1)])
def test_a_small_corpus_gives_useful_llrs_or_says_that_it_cannot(voices, tmp_path, ivkit, speakers, sessions):
    for speaker in sorted(voices.iterdir())[:speakers]:
        for session in sorted(speaker.iterdir())[:sessions]:
            shutil.copytree(session, tmp_path / "data" / speaker.name / session.name)
    baseline.run(data=tmp_path / "data", exp_dir=tmp_path / "exp", settings={"features.detector": "energy"})
    results, model = json.loads((tmp_path / "exp/results.json").read_text()), tmp_path / "exp/model.npz"
    first, second = sorted((tmp_path / "data").rglob("*.wav"))[:2]
    text, calibration = (
        ivkit("verify", model, "--enroll", first, "--test", second).out,
        Verifier.load(model).calibration,
    )
    if calibration is None:
        assert text.startswith("similarity")
        assert any("not likelihood ratios" in note for note in results["notes"])
    else:
        assert results["cllr"] < 1
        assert min(np.abs(calibration.bounds)) >= fitting.MIN_BOUND
        assert ("supports only ratios" in text) == (min(np.abs(calibration.bounds)) < np.log(3))
        assert ("single-session" in text) == (sessions == 1)


@pytest.mark.parametrize(
    "settings",
    [{"features.bands": 15, "features.cepstra": 13}, {"features.sample_rate": 4000}, {"features.sample_rate": 16000}],
    ids=str,
)
def test_tuned_runs_without_real_data_and_its_model_scores_as_the_run_did(tmp_path, settings):
    rate = settings.get("features.sample_rate", 8000)
    data = write_synthetic_corpus(tmp_path / "data", speakers=12, sessions=2, utterances=2, seconds=2, sample_rate=rate)
    tuned.run(data=data, exp_dir=tmp_path / "exp", settings=settings | {"ubm.components": 2, "ubm.iterations": 2})
    name, test, score = (tmp_path / "exp/scores.txt").read_text().split()[:3]
    enroll = next(
        row[1:] for row in map(str.split, (tmp_path / "exp/enroll.txt").read_text().splitlines()) if row[0] == name
    )
    model = Verifier.load(tmp_path / "exp/model.npz")
    assert (model.sample_rate, len(model.embedders)) == (rate, 2)
    llr = model.score(model.enroll(model.embed([data / each for each in enroll])), model.embed([data / test]))
    assert llr.item() == pytest.approx(float(score), rel=0.01, abs=0.02)
