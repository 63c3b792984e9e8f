"""No command replaces what a run or another command wrote, and each replaces its own earlier output."""

import os
import shutil
from itertools import permutations
from pathlib import Path

import pytest

from ivkit.errors import InputError
from ivkit.pipeline.evaluate_files import evaluate_files
from ivkit.pipeline.formats.outputs import refuse_overwrite
from ivkit.pipeline.reports import Report
from ivkit.pipeline.reports.compare import compare_systems
from ivkit.pipeline.training.recipe import recipe

# Each is followed by its output.
REPORTS = {
    "case.html": "verify model.npz --enroll known.wav --test questioned.wav --report",
    "validation.html": "adapt model.npz voices -o adapted.npz --report",
    "comparison.html": "compare scores again --trials trials --report",
    "evaluation.html": "eval scores trials --report",
}
ADAPT = "adapt model.npz voices -o"
CALIBRATE = "calibrate apply calibration.npz scores -o"
ADD_NOISE = "add-noise --level -26 known.wav"
SCORES = "".join(f"m{n % 4} t{n} {n % 7 + 3 * (n % 3 == 0)}.5\n" for n in range(60))
TRIALS = "".join(f"m{n % 4} t{n} {'nontarget' if n % 3 else 'target'}\n" for n in range(60))


@recipe()
def toy(experiment):
    experiment.made_audio({}, lambda folder: shutil.copy("known.wav", folder))
    shutil.copy("model.npz", experiment.output("model.npz"))
    experiment.output("scores.txt").write_text(SCORES)
    experiment.output("trials.txt").write_text(TRIALS)
    experiment.output("enroll.txt").write_text("m0 u0\n")
    experiment.output("tables/table.csv").write_text("id,v0\na,1.5\n")
    experiment.write_report(Report("Evaluation of my system"))


@pytest.fixture(autouse=True)
def folder(ivkit, demo_run, strangers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo_run / "model.npz", "model.npz")
    Path("voices").symlink_to(strangers)
    for name, path in zip(("known.wav", "questioned.wav"), sorted(strangers.rglob("*.wav")), strict=False):
        shutil.copy(path, name)
    for name, text in (("scores", SCORES), ("again", SCORES), ("trials", TRIALS)):
        Path(name).write_text(text)
    assert ivkit("calibrate", "train", "scores", "--trials", "trials", "-o", "calibration.npz").status == 0
    for results in ("", "", "seed=1"):
        toy.run(exp_dir="exp", results=results)


@pytest.fixture
def refusal(ivkit):
    """The message of a command that must stop, and leave its output as it was."""

    def run(command, output):
        before = Path(output).read_bytes()
        result = ivkit(*command.split(), output)
        assert (result.status, Path(output).read_bytes()) == (2, before), (command, output)
        return result.err

    return run


@pytest.mark.parametrize("run", ["exp", "exp/previous", "exp/seed=1"])
def test_no_command_replaces_a_result(refusal, run):
    attempts = [(command, "report.html") for command in REPORTS.values()]
    attempts += [(ADAPT, "model.npz"), (CALIBRATE, "scores.txt"), (CALIBRATE, "enroll.txt")]
    for command, name in [*attempts, ("extract model.npz known.wav -o", "tables/table.csv")]:
        assert f"{name} of the run in" in refusal(command, f"{run}/{name}")


def test_links_and_detours_are_seen_through(refusal):
    Path("soft").symlink_to("exp/scores.txt")
    Path("tables").symlink_to("exp/tables")
    os.link("exp/scores.txt", "exp/hard")
    os.link("exp/scores.txt", "hard")
    for output in ("soft", "tables/../scores.txt", "exp/hard"):
        assert "scores.txt of the run in" in refusal(CALIBRATE, output)
    assert "scores.txt of the run in" in refusal("calibrate apply calibration.npz exp/seed=1/scores.txt -o", "hard")
    Path("exp/enroll.txt").rename("stored")
    Path("exp/enroll.txt").symlink_to("../stored")
    assert "enroll.txt of the run in" in refusal(CALIBRATE, "exp/enroll.txt")


def test_no_command_replaces_a_cached_file_even_in_a_cache_on_another_disk(refusal):
    [cached] = Path("exp/cache").rglob("*.wav")
    assert "in the cache of the run" in refusal(ADD_NOISE, cached)
    Path("exp/cache").rename("disk")
    Path("exp/cache").symlink_to("../disk")
    assert "in the cache of the run" in refusal(ADD_NOISE, cached)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: compare_systems(["scores", "again"], "trials", report=path),
        lambda path: evaluate_files("scores", "trials", report=path),
        Report("Mine").write,
    ],
)
def test_python_functions_do_not_replace_a_runs_report(write):
    with pytest.raises(InputError, match=r"report\.html of the run in"):
        write("exp/report.html")


def test_an_output_beside_a_runs_results_is_replaced(ivkit):
    for _ in range(2):
        assert ivkit(*CALIBRATE.split(), "exp/calibrated.txt").status == 0
    toy.run(exp_dir="exp")


def test_a_command_replaces_its_own_report_and_model_and_no_other(ivkit, refusal, demo_run):
    for name, command in [*REPORTS.items()] * 2:
        result = ivkit(*command.split(), name)
        assert result.status == 0, result.err
    for own, other in permutations(REPORTS, 2):
        assert f"wrote this {other.removesuffix('.html')} report" in refusal(REPORTS[own], other)
    for run in (demo_run, Path("exp")):
        shutil.copy(run / "report.html", "copy.html")
        for command in REPORTS.values():
            assert "wrote this run report" in refusal(command, "copy.html")
    assert "is no adapted model" in refusal(ADAPT, shutil.copy("model.npz", "copy.npz"))


def test_a_damaged_model_is_not_taken_for_an_adapted_one():
    content = bytearray(Path("model.npz").read_bytes())
    content[len(content) // 2] ^= 0x40
    Path("model.npz").write_bytes(content)
    with pytest.raises(InputError, match="is no adapted model"):
        refuse_overwrite("model.npz", [], "adapted model")
