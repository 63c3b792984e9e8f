"""The pipeline as users run it: results, the cache, and what can happen to a run."""

import errno
import json
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile

from ivkit.errors import InputError
from ivkit.pipeline import Folder
from ivkit.pipeline.corpora import Source, read_corpus, with_role, write_manifest
from ivkit.pipeline.training import choice, ivectors
from ivkit.recipes import baseline as baseline_script
from ivkit.recipes.baseline import baseline

SMALL = {"ubm.components": 16, "ivector.dim": 12, "features.detector": "energy"}
OPTIONS = [word for name, value in SMALL.items() for word in ("--set", f"{name}={value}")]
ALL_STAGES = {"features", "ubm", "stats", "extractor", "ivectors", "plda", "calibration", "scores"}


def scores(folder):
    return np.array([float(line.split()[2]) for line in (folder / "scores.txt").read_text().splitlines()])


def command(voices, folder, *more):
    arguments = ["run", "baseline", "--data", voices, "--exp-dir", folder, *OPTIONS, *more]
    return [sys.executable, "-c", "from ivkit.pipeline.cli import main; main()", *map(str, arguments)]


@pytest.fixture(scope="module")
def finished(voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    baseline.run(data=voices, exp_dir=folder, settings=SMALL)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "exp")


@pytest.fixture
def rerun(voices, folder):
    """Run again in a copy of a finished run's folder, and give the stages that had work to do."""

    def run(settings=None, data=voices, **options):
        return baseline.run(data=data, exp_dir=folder, settings=SMALL | (settings or {}), **options).computed

    return run


@pytest.fixture
def copied(voices, tmp_path):
    return shutil.copytree(voices, tmp_path / "voices")


def halve(path):
    samples, rate = soundfile.read(path)
    soundfile.write(path, samples[: len(samples) * 3 // 4], rate)


def test_a_run_leaves_its_results_and_eval_agrees(finished, ivkit):
    results = json.loads((finished / "results.json").read_text())
    evaluated = json.loads(ivkit("eval", finished / "scores.txt", finished / "trials.txt", "--json").out)
    for key in ("eer_percent", "min_dcf", "act_dcf", "cllr", "min_cllr", "targets", "nontargets"):
        assert results[key] == pytest.approx(evaluated[key], abs=1e-3)
    assert results["eer_percent"] < 40
    assert "ubm.components" in (finished / "report.html").read_text()
    assert "ubm: running" in (finished / "ivkit.log").read_text()


def test_a_second_run_computes_nothing_even_from_a_moved_corpus(rerun, copied):
    assert not rerun(data=copied, jobs=1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"evaluation.p_target": 0.05}, set()),
        ({"plda.rule": "multi-session"}, {"calibration", "scores"}),
        ({"plda.rule": "pooled-session"}, {"calibration", "scores"}),
        ({"plda.scorer": "gmm-ubm"}, {"ivectors", "calibration", "scores"}),
        ({"plda.lda_dim": 12}, {"plda", "calibration", "scores"}),
        ({"plda.length_norm": False}, {"plda", "calibration", "scores"}),
        ({"plda.normalization": "adaptive"}, {"plda", "calibration", "scores"}),
        ({"ivector.dim": 10}, {"extractor", "ivectors", "plda", "calibration", "scores"}),
        ({"ubm.covariance": "full"}, ALL_STAGES - {"features"}),
        ({"features.sample_rate": 6000}, ALL_STAGES),
    ],
)
def test_a_setting_reruns_exactly_what_depends_on_it_and_going_back_is_free(rerun, settings, expected):
    assert set(rerun(settings)) == expected
    assert not rerun()


def test_new_test_audio_retrains_nothing(rerun, copied, folder, capsys):
    halve(copied / (folder / "trials.txt").read_text().split()[1])
    rerun(data=copied, dry_run=True)
    plan, computed = capsys.readouterr().out, rerun(data=copied)
    assert set(computed) == {"features", "ivectors", "scores"}
    assert all(f"{stage}: would run" in plan for stage in computed)
    assert computed["features"] == computed["ivectors"] == ["1 utterances are new or changed"]


def test_new_training_audio_retrains(rerun, copied, folder, capsys):
    evaluated = (folder / "trials.txt").read_text()
    halve(next(path for path in sorted(copied.rglob("*.wav")) if path.parts[-3] not in evaluated))
    rerun(data=copied, dry_run=True)
    assert "cached" not in capsys.readouterr().out
    assert set(rerun(data=copied)) == ALL_STAGES


@pytest.mark.parametrize("stage", sorted(ALL_STAGES))
def test_a_forced_stage_with_the_same_output_invalidates_nothing(rerun, stage):
    assert set(rerun(force=[stage])) == {stage}


def test_until_stops_and_says_that_the_results_are_the_earlier_ones(rerun, folder, finished, capsys):
    assert set(rerun({"ubm.components": 8}, until="ubm")) == {"ubm"}
    assert "those of an earlier run" in capsys.readouterr().err
    np.testing.assert_array_equal(scores(folder), scores(finished))


def test_dry_run_gives_reasons_and_writes_nothing(ivkit, voices, folder):
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    result = ivkit(
        "run", "baseline", "--data", voices, "--exp-dir", folder, *OPTIONS, "--set", "ivector.dim=9", "--dry-run"
    )
    for line in ("of memory", "ubm: cached", "extractor: would run (ivector.dim: 12 -> 9)", "ivectors: would run"):
        assert line in result.out
    assert before == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "options",
    [{}, {"settings": {"plda.rule": "max-score"}}, {"settings": {"plda.lda_dim": 5}}],
    ids=str,
)
def test_what_a_dry_run_calls_cached_does_not_run(rerun, capsys, options):
    rerun(**options, dry_run=True)
    plan = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines() if ": " in line)
    computed = set(rerun(**options))
    assert plan.keys() >= ALL_STAGES
    assert not {stage for stage, fate in plan.items() if fate == "cached"} & computed
    assert {stage for stage, fate in plan.items() if fate.startswith("would run (")} <= computed
    assert plan["calibration"].startswith("would run" if options else "cached")


def test_a_refused_run_and_a_partial_one_leave_the_working_model(rerun, copied, folder, finished):
    rerun(force=["plda"], until="plda")
    next(copied.rglob("*.wav")).write_text("not audio")
    with pytest.raises(InputError):
        rerun(data=copied)
    assert (folder / "model.npz").read_bytes() == (finished / "model.npz").read_bytes()
    assert not (folder / "previous").exists()


def test_a_skip_is_forgotten_once_its_cause_has_gone(rerun, folder, finished, monkeypatch):
    def skipped(*force):
        rerun({"data.missing": "skip"}, force=force, jobs=1)
        return json.loads((folder / "results.json").read_text())["skipped_utterances"]

    victim, read = (folder / "trials.txt").read_text().split()[1], Source.read

    def without_a_decoder(source, rate):
        if source.name == victim:
            raise InputError("no decoder")
        return read(source, rate)

    with monkeypatch.context() as patch:
        patch.setattr(Source, "read", without_a_decoder)
        assert skipped("features") == 1
    assert skipped() == 0
    np.testing.assert_allclose(scores(folder), scores(finished), atol=1e-3)


def test_a_condition_called_all_does_not_replace_the_headline(rerun, voices, folder, finished, tmp_path):
    condition = pl.when(pl.col("id").str.ends_with("00.wav")).then(pl.lit("all")).otherwise(pl.lit("rest"))
    write_manifest(tmp_path / "voices.csv", read_corpus(voices).utterances.with_columns(condition=condition))
    rerun(data=tmp_path / "voices.csv")
    results = json.loads((folder / "results.json").read_text())
    assert results["targets"] == (folder / "trials.txt").read_text().count(" target")
    assert results["conditions"]["condition=all"]["targets"] < results["targets"]


@pytest.mark.parametrize("seed", range(4))
def test_damaged_cache_files_are_made_again(rerun, folder, finished, seed):
    rng = random.Random(seed)
    for path in sorted(path for path in (folder / "cache").rglob("*.*") if path.is_file()):
        content, fate = bytearray(path.read_bytes()), rng.random()
        if fate < 0.2:
            content[len(content) // 2] ^= 0x40
            path.write_bytes(content)
        elif fate < 0.3:
            path.write_bytes(content[: len(content) // 2])
        elif fate < 0.4:
            path.unlink()
    assert rerun()
    np.testing.assert_allclose(scores(folder), scores(finished), atol=1e-3)


def test_damage_that_leaves_size_and_time_alone_is_noticed_on_reading(rerun, folder, finished, tmp_path):
    shard = next((folder / "cache/ivectors").rglob("*.bin"))
    shutil.copy2(shard, tmp_path / "times")
    shard.write_bytes(bytes(shard.stat().st_size))
    shutil.copystat(tmp_path / "times", shard)
    assert set(rerun()) == {"ivectors"}
    np.testing.assert_allclose(scores(folder), scores(finished), atol=1e-3)


def test_other_worker_counts_give_the_same_scores(voices, finished, tmp_path):
    for jobs in (1, 5):
        baseline.run(data=voices, exp_dir=tmp_path / str(jobs), settings=SMALL, jobs=jobs)
        np.testing.assert_allclose(scores(tmp_path / str(jobs)), scores(finished), atol=1e-3)


def test_streamed_ubm_training_gives_the_same_scores(voices, finished, tmp_path, monkeypatch):
    monkeypatch.setattr(ivectors, "UBM_FRAMES_IN_MEMORY", 0)
    baseline.run(data=voices, exp_dir=tmp_path, settings=SMALL)
    np.testing.assert_allclose(scores(tmp_path), scores(finished), atol=1e-3)


def test_a_run_stopped_at_every_write_in_turn_goes_on_to_the_same_scores(voices, finished, tmp_path, monkeypatch):
    replace, allowed, stops = Path.replace, [0], 0

    def failing(self, target):
        if "cache" in Path(target).parts:
            allowed[0] -= 1
            if allowed[0] < 0:
                raise KeyboardInterrupt if stops % 2 else OSError(errno.ENOSPC, "No space left on device")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", failing)
    while not (tmp_path / "results.json").exists():
        allowed[0] = 3 + stops % 5
        try:
            baseline.run(data=voices, exp_dir=tmp_path, settings=SMALL)
        except KeyboardInterrupt, OSError:
            stops += 1
        assert stops < 200, "finished work is not kept"
    assert stops > 10
    np.testing.assert_allclose(scores(tmp_path), scores(finished), atol=1e-3)


def test_a_killed_run_goes_on_to_the_same_scores(voices, finished, tmp_path):
    for stage, how in (("features", signal.SIGKILL), ("ubm", signal.SIGINT), ("extractor", signal.SIGKILL)):
        with subprocess.Popen(command(voices, tmp_path), stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr:
                if line.startswith(f"{stage}: running"):
                    process.send_signal(how)
                assert "Traceback" not in line
        assert process.returncode in (-how, 128 + how), "the signal did not land"
        assert not (tmp_path / "results.json").exists()
    baseline.run(data=voices, exp_dir=tmp_path, settings=SMALL)
    np.testing.assert_allclose(scores(tmp_path), scores(finished), atol=1e-3)


def test_a_dask_run_that_loses_a_worker_gives_the_same_scores(voices, finished, tmp_path):
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        victim = next(iter(cluster.workers.values())).pid
        arguments = command(voices, tmp_path, "--scheduler", cluster.scheduler_address)
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr:
                if line.startswith("extractor: running"):
                    time.sleep(0.05)
                    subprocess.run(["kill", "-9", str(victim)], check=True)
        assert process.returncode == 0
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 10
    np.testing.assert_allclose(scores(tmp_path), scores(finished), atol=1e-3)


def test_a_folder_in_use_is_named(ivkit, voices, folder):
    with Folder(folder).locked():
        for arguments in (("run", "baseline", "--data", voices, "--exp-dir", folder), ("clean", folder)):
            result = ivkit(*arguments)
            assert (result.status, "in use" in result.err) == (2, True)
    assert (folder / "scores.txt").exists()


def test_clean_drops_only_unused_files_of_our_own(ivkit, rerun, folder):
    old = next((folder / "cache/extractor").iterdir())
    strangers = [folder / "notes.txt", folder / "cache/mine.bin", old / "mine.npz"]
    for path in strangers:
        path.write_text("mine")
    rerun({"ivector.dim": 10})
    assert "unused  ivector.dim=12" in ivkit("status", folder).out
    assert ivkit("clean", folder).status == 0
    assert list(old.iterdir()) == [old / "mine.npz"]
    assert all(path.read_text() == "mine" for path in strangers)
    assert "unused" not in ivkit("status", folder).out
    assert not rerun({"ivector.dim": 10})


def test_a_users_file_with_the_name_of_a_result_is_not_replaced(ivkit, voices, tmp_path):
    (tmp_path / "scores.txt").write_text("mine")
    result = ivkit("run", "baseline", "--data", voices, "--exp-dir", tmp_path)
    assert (result.status, "not written by ivkit" in result.err) == (2, True)
    assert ivkit("clean", tmp_path).status == 2
    assert (tmp_path / "scores.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "ubm.componets=8"], "Did you mean 'ubm.components'"),
        (["--set", "dim=8"], "Did you mean 'ivector.dim'"),
        (["--set", "ubm.components=many"], "ubm.components is 'many'"),
        (["--set", "ubm.components"], "KEY=VALUE"),
        (["--set", "features.shift_ms=0"], "features.shift_ms is 0"),
        (["--set", "plda.rule=best"], "ivector-average"),
        (["--set", "plda.lda_dim=13"], "13 training speakers allow at most 12"),
        (["--until", "ivector"], "The stages are"),
        (["--set", "ubm.components=16384", "--set", "ivector.dim=2000"], "of memory"),
    ],
)
def test_bad_settings_are_named_before_anything_is_touched(ivkit, voices, folder, options, message):
    result = ivkit("run", "baseline", "--data", voices, "--exp-dir", folder, *options)
    assert (result.status, message in result.err) == (2, True)
    assert (folder / "scores.txt").exists()


def test_a_users_cache_folder_and_a_result_given_as_data_are_left_alone(ivkit, voices, folder, tmp_path):
    (tmp_path / "mine/cache").mkdir(parents=True)
    (tmp_path / "mine/cache/used.json").write_text("mine")
    assert "not written by ivkit" in ivkit("run", "baseline", "--data", voices, "--exp-dir", tmp_path / "mine").err
    assert "would replace" in ivkit("run", "baseline", "--data", folder / "utterances.csv", "--exp-dir", folder).err
    assert (folder / "utterances.csv").exists()


@pytest.mark.parametrize(("speakers", "repeaters"), [(4, 4), (6, 6), (10, 2)])
def test_very_small_corpora_train(voices, tmp_path, speakers, repeaters):
    for number, speaker in enumerate(sorted(voices.iterdir())[:speakers]):
        (tmp_path / "data" / speaker.name).mkdir(parents=True)
        for file, path in enumerate(sorted(speaker.rglob("*.wav"))[: 9 if number < repeaters else 1]):
            shutil.copy(path, tmp_path / "data" / speaker.name / f"{file}.wav")
    baseline.run(data=tmp_path / "data", exp_dir=tmp_path / "exp")
    assert np.isfinite(scores(tmp_path / "exp")).all()


def test_a_large_extractor_is_trained_once_and_calibrated_on_speakers_kept_from_it(voices, tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "MAX_RETRAINED_WORK", 0)
    baseline.run(data=voices, exp_dir=tmp_path, settings=SMALL)
    assert not [entry for entry in Folder(tmp_path).status() if entry.settings.get("step") == "extractor"]
    table = read_corpus(tmp_path / "utterances.csv").utterances
    heard, kept = (set(with_role(table, role)["speaker"]) for role in ("extractor", "calibration"))
    assert (len(heard), len(kept), heard & kept) == (9, 4, set())
    assert "not likelihood ratios" not in (tmp_path / "results.json").read_text()


def test_a_job_too_large_for_the_disk_is_named(ivkit, voices, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=1000))
    assert "of disk" in ivkit("run", "baseline", "--data", voices, "--exp-dir", tmp_path).err


def test_a_config_file_is_read_and_set_overrides_it(ivkit, voices, folder, tmp_path):
    config = tmp_path / "my.toml"
    config.write_bytes(
        b"\xef\xbb\xbf[ubm]\r\ncomponents = 16\r\n[ivector]\r\ndim = 99\r\n[features]\r\ndetector = 'energy'\r\n"
    )
    result = ivkit(
        "run", "baseline", "--data", voices, "--exp-dir", folder, "--config", config, "--set", "ivector.dim=12"
    )
    assert (result.status, "running" in result.err) == (0, False)


def test_unusable_files_are_listed_together_and_can_be_skipped(ivkit, copied, folder):
    empty, silent, text = sorted(copied.rglob("*.wav"))[5::60]
    soundfile.write(empty, np.zeros(0), 8000)
    soundfile.write(silent, np.zeros(8000), 8000)
    text.write_text("not audio")
    arguments = ("run", "baseline", "--data", copied, "--exp-dir", folder, *OPTIONS)
    result = ivkit(*arguments)
    assert result.status == 2
    assert all(str(path.relative_to(copied)) in result.err for path in (empty, silent, text))
    assert ivkit(*arguments, "--missing", "skip").status == 0
    assert json.loads((folder / "results.json").read_text())["skipped_utterances"] == 3
    assert "running" not in ivkit(*arguments, "--missing", "skip").err
    extract = ("extract", folder / "model.npz", copied, "-o", folder / "vectors.npz")
    assert all(str(path.relative_to(copied)) in ivkit(*extract).err for path in (empty, silent, text))
    assert ivkit(*extract, "--missing", "skip").status == 0
    assert len(np.load(folder / "vectors.npz")["ids"]) == 177


def test_one_recording_under_two_names_is_reported(rerun, copied, folder):
    model = (folder / "enroll.txt").read_text().split()[1]
    shutil.copy(
        copied / model,
        next(path for path in (copied / model).parents[1].rglob("*.wav") if path.parent != (copied / model).parent),
    )
    rerun(data=copied)
    assert "enrolled on" in (folder / "results.json").read_text()


def test_default_sizes_shrink_to_a_small_corpus_and_given_ones_do_not(rerun, voices, folder):
    baseline.run(data=voices, exp_dir=folder, settings={"features.detector": "energy", "ivector.dim": 40})
    results = json.loads((folder / "results.json").read_text())
    assert results["settings"]["ubm.components"] < 32
    assert results["settings"]["ivector.dim"] == 40
    assert any("ubm.components=" in note for note in results["notes"])


def test_frame_features_stand_in_for_audio(ivkit, tmp_path):
    rng = np.random.default_rng(0)
    for speaker, voice in enumerate(rng.normal(size=(12, 4))):
        (tmp_path / "data" / str(speaker)).mkdir(parents=True)
        for number in range(6):
            np.save(tmp_path / "data" / str(speaker) / f"{number}.npy", voice + rng.normal(size=(200, 4)))
    assert ivkit("run", "baseline", "--data", tmp_path / "data", "--exp-dir", tmp_path / "exp").status == 0
    assert json.loads((tmp_path / "exp/results.json").read_text())["eer_percent"] < 10
    pair = ("--enroll", tmp_path / "data/0/0.npy", "--test", tmp_path / "data/0/1.npy")
    assert "single-session" in ivkit("verify", tmp_path / "exp/model.npz", *pair).out


def test_a_copy_of_a_recipe_runs_as_a_script(voices, folder, tmp_path):
    script = shutil.copy(baseline_script.__file__, tmp_path / "mine.py")
    arguments = [sys.executable, script, "--data", voices, "--exp-dir", folder, *OPTIONS]
    assert "EER" in subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
