"""A run, and every command that uses its model, take one path from a file to a likelihood ratio."""

import csv
import json
import pkgutil
import re
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import soundfile
from networks import write_network

from ivkit import recipes
from ivkit.features import read_audio, synthesize_hvac
from ivkit.pipeline import Recipe

RATE, TOLERANCE = 8000, 1e-3
SMALL = {"ubm.components": 8, "ubm.iterations": 2, "ivector.dim": 12, "ivector.iterations": 2}
SYSTEMS = {
    "demo": ("demo", {}),
    "baseline": ("baseline", {}),
    "tuned": ("tuned", {"ubm.components": 2}),
    "gmm-ubm": ("baseline", {"plda.scorer": "gmm-ubm"}),
    "pooled-session": ("baseline", {"plda.rule": "pooled-session"}),
    "network": ("baseline", {"network.model": "network.onnx"}),
}
NEED_AUDIO = ("gmm-ubm", "pooled-session")
"""They listen to the enrolment again, which neither a gallery nor a file of vectors holds."""

SAVE_NO_MODEL = {"rajan2014": "rajan", "villalba2013": "villalba"}
"""The other recipes, each with the package of its parts."""


def ringing(seconds):
    times = np.arange(round(seconds * RATE)) / RATE
    return 0.15 * (np.sin(2 * np.pi * 440 * times) + np.sin(2 * np.pi * 480 * times))


def interrupted(speech, turn, rng):
    """Synthetic speech with a ring tone and a long pause, before it or within it."""
    ring, pause, (start, end) = ringing(1), rng.normal(0, 1e-3, round(2.5 * RATE)), np.array_split(speech, 2)
    return np.concatenate([[ring, speech], [pause, start, ring, end], [ring, start, pause, end]][turn % 3])


@pytest.fixture(scope="module")
def calls(voices, tmp_path_factory):
    """A corpus of interrupted synthetic speech. Each speaker also has a call that nobody answered."""
    folder, rng = tmp_path_factory.mktemp("calls"), np.random.default_rng(0)
    for turn, path in enumerate(sorted(voices.glob("*/*/0[01].wav"))):
        (target := folder / path.relative_to(voices)).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(target, interrupted(read_audio(path, sample_rate=RATE), turn, rng), RATE)
    for seed, session in enumerate(sorted(folder.glob("*/session00"))):
        unanswered = np.append(ringing(1), 0.05 * synthesize_hvac(RATE, RATE, seed))
        soundfile.write(session / "unanswered.wav", unanswered, RATE)
    return folder


def read_scores(path):
    return {(model, test): float(score) for model, test, score in map(str.split, Path(path).read_text().splitlines())}


def succeeded(result):
    assert result.status == 0, result.err
    return result


def assert_refused(result, reason):
    assert (result.status, reason in result.err) == (2, True), result.err


def test_every_recipe_that_saves_a_model_is_among_the_systems():
    modules = [import_module(each.name) for each in pkgutil.walk_packages(recipes.__path__, "ivkit.recipes.")]
    found = {each.function.__name__ for module in modules for each in vars(module).values() if isinstance(each, Recipe)}
    assert found == {recipe for recipe, _ in SYSTEMS.values()} | set(SAVE_NO_MODEL)
    folder, saving = Path(recipes.__file__).parent, re.compile(r"run_system|report_system|model\.npz|\.save\(")
    for recipe, parts in SAVE_NO_MODEL.items():
        sources = [folder / f"{recipe}.py", *(folder / parts).glob("*.py")]
        assert [path.name for path in sources if saving.search(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize("system", SYSTEMS)
def test_run_verify_identify_and_backend_score_agree_or_all_refuse(system, calls, ivkit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe, settings = SYSTEMS[system]
    run = ["run", recipe, "--exp-dir", "exp", "-j", 1]
    run += [f"--set={name}={value}" for name, value in (SMALL | settings).items()]
    if recipe == "demo":  # It takes no data, so the calls stand in for what it synthesises.
        monkeypatch.setattr(
            "ivkit.recipes.demo.write_synthetic_corpus",
            lambda folder, **_: shutil.copytree(calls, folder, dirs_exist_ok=True),
        )
    else:
        run += ["--data", calls]
    if "network.model" in settings:
        write_network(tmp_path / settings["network.model"])

    assert_refused(ivkit(*run), "no speech")
    succeeded(ivkit(*run, "--missing", "skip"))
    assert "Skipped 20 of 140 utterances" in Path("exp/results.json").read_text()
    model, scores = "exp/model.npz", read_scores("exp/scores.txt")
    with Path("exp/utterances.csv").open(newline="") as file:
        paths = {row["id"]: Path("exp", row["path"]) for row in csv.DictReader(file)}
    lines = map(str.split, Path("exp/enroll.txt").read_text().splitlines())
    enrolled = {name: [paths[each] for each in utterances] for name, *utterances in lines}
    unanswered = calls / "speaker000/session00/unanswered.wav"
    assert min(scores.values()) < -0.5 < 0.5 < max(scores.values())  # Agreeing on 0 would show nothing.

    ranked = sorted(scores, key=scores.get)
    for name, test in [*ranked[:: len(ranked) // 5], ranked[-1]]:
        answer = succeeded(ivkit("verify", model, "--enroll", *enrolled[name], "--test", paths[test], "--json"))
        assert json.loads(answer.out)["llr"] == pytest.approx(scores[name, test], abs=TOLERANCE)
    assert_refused(ivkit("verify", model, "--enroll", paths[test], "--test", unanswered), "no speech")
    assert_refused(ivkit("verify", model, "--enroll", unanswered, "--test", paths[test]), "no speech")

    extract = ["extract", model, calls, "-o", "vectors.npz"]
    score = ["backend", "score", model, "vectors.npz", "exp/trials.txt", "scores.txt", "--enroll", "exp/enroll.txt"]
    if system in NEED_AUDIO:
        assert_refused(ivkit("enroll", model, "people.db", paths[test], "--speaker", "Ann"), "holds only vectors")
        assert_refused(ivkit("identify", model, "people.db", paths[test]), "holds only vectors")
        extracted = ivkit(*extract, "--missing", "skip")
        assert_refused(extracted if extracted.status else ivkit(*score), {"gmm-ubm": "GMM-UBM"}.get(system, system))
        assert not Path("scores.txt").exists()
        return

    assert_refused(ivkit("extract", model, paths[test], unanswered, "-o", "vectors.npz"), "no speech")
    assert succeeded(ivkit(*extract, "--missing", "skip")).err.count("no speech") == 20
    succeeded(ivkit(*score))
    assert read_scores("scores.txt") == pytest.approx(scores, abs=TOLERANCE)

    # Each person in the gallery is one of the run's models, so that a candidate's LLR is a trial's score.
    people = sorted(enrolled)[::3]
    for name in people:
        succeeded(ivkit("enroll", model, "people.db", *enrolled[name], "--speaker", name))
    assert_refused(ivkit("enroll", model, "people.db", unanswered, "--speaker", "Ann"), "no speech")
    assert_refused(ivkit("identify", model, "people.db", unanswered), "no speech")
    tests = sorted({test for _, test in scores})
    answers = succeeded(ivkit("identify", model, "people.db", *map(paths.get, tests), "--top", len(people), "--json"))
    found = {
        (each["speaker"], test): each["llr"]
        for test, answer in zip(tests, json.loads(answers.out), strict=True)
        for each in answer["candidates"]
    }
    expected = {trial: value for trial, value in scores.items() if trial[0] in people}
    assert {trial: found[trial] for trial in expected} == pytest.approx(expected, abs=TOLERANCE)
