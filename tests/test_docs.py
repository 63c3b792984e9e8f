"""The manual's examples run and do what it says, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from contextlib import chdir
from importlib import import_module
from inspect import isclass, isfunction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from manual import ROOT, examples, run_examples

from ivkit.errors import InputError
from ivkit.features import FilterBanks, FrameFunction, FrontEnd, read_audio
from ivkit.pipeline import FinishedRun, Pretrained, Settings, Verifier, recipe, run_system
from ivkit.pipeline.corpora import read_corpus, sources, with_protocol, with_role

DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))]
BENCHMARKS = ROOT / "benchmarks/README.md"
CHECKED_BELOW = ("README.md", "extending.md", "runs.md")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page.name not in CHECKED_BELOW], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    with chdir(tmp_path):
        run_examples(page)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, BENCHMARKS], ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(page))
    links = [(page.parent / name if name else page, anchor) for name, anchor in links]
    assert [link for link in links if not link[0].exists() or (link[1] and link[1] not in anchors(link[0]))] == []


@pytest.mark.parametrize("index", ["README.md", "mkdocs.yml"])
def test_every_page_is_listed(index):
    text = (ROOT / index).read_text(encoding="utf-8")
    assert [page.name for page in DOCS.glob("*.md") if page.name not in text and page.name != "index.md"] == []


def test_every_setting_is_described():
    text = (DOCS / "settings.md").read_text(encoding="utf-8")
    assert [name for name in Settings().flat() if f"`{name.removeprefix('features.')}`" not in text] == []


def test_every_name_in_the_api_reference_exists_and_has_a_docstring():
    entries = re.findall(r"^::: (\S+)(?:\n +options: {members: \[(.*)\]})?", prose(DOCS / "api.md"), re.MULTILINE)
    modules = {import_module(module): members for module, members in entries}
    named = [getattr(each, name) for each, members in modules.items() for name in members.split(", ") if name]
    exported = [getattr(each, name) for each, members in modules.items() if not members for name in each.__all__]
    assert named and exported
    documented = [each for each in [*named, *exported] if isclass(each) or isfunction(each)]
    assert [each for each in documented if not each.__doc__ or each.__doc__.startswith(f"{each.__name__}(")] == []


def test_readme_runs_on_the_files_that_it_asks_for(voices, tmp_path, capsys):
    with chdir(tmp_path):
        shutil.copytree(voices, "speech", ignore=shutil.ignore_patterns("session02", "02.wav"))
        shutil.copy("speech/speaker000/session00/00.wav", "known.wav")
        shutil.copy("speech/speaker000/session01/00.wav", "questioned.wav")
        rng, ids = np.random.default_rng(0), [f"{speaker}-{take}" for speaker in range(30) for take in range(3)]
        np.savez("vectors.npz", ids=ids, vectors=rng.normal(0, 3, (30, 8)).repeat(3, axis=0) + rng.normal(size=(90, 8)))
        Path("utt2spk").write_text("".join(f"{name} {name[:-2]}\n" for name in ids[:60]))
        lines = [f"{a}-0 {b}-1 {'non' * (a != b)}target\n" for a in range(20, 30) for b in range(20, 30)]
        Path("trials").write_text("".join(lines))
        run_examples(ROOT / "README.md")
    out = capsys.readouterr().out
    speech_eer, vectors_eer = map(float, re.findall(r"^all +(\S+)", out, re.MULTILINE))
    assert speech_eer < 40 and vectors_eer < 10
    assert "\nLLR " in out and (tmp_path / "exp/tuned/report.html").exists()


def test_a_finished_run_gives_what_its_audio_does(tmp_path, capsys):
    with chdir(tmp_path):
        page = SimpleNamespace(**run_examples(DOCS / "runs.md"))
        run, paths = page.run, page.run.utterances["path"].head(3).to_list()
        frames = [FrontEnd().extract(read_audio(path, sample_rate=8000)) for path in paths]
        np.testing.assert_allclose(np.vstack(page.features), np.vstack(frames), atol=1e-3)  # The cache keeps 16 bits.
        np.testing.assert_allclose(page.statistics.counts, run.ubm.statistics(frames).counts, atol=1e-2)
        np.testing.assert_allclose(page.vectors, run.model.extract(frames), atol=1e-3)
        np.testing.assert_allclose(run.scores["score"], np.loadtxt("exp/baseline/scores.txt", usecols=2), atol=1e-5)
        assert "ivectors: cached\nplda: would run" in capsys.readouterr().out

        shutil.rmtree("exp/baseline/cache/ivectors")
        np.testing.assert_allclose(run.vectors(page.ids[::-1]), page.vectors[::-1], atol=1e-3)
        with pytest.raises(InputError, match="nobody"):
            run.vectors([page.ids[0], "nobody"])


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """The folder in which docs/extending.md has run, and the names that it defined."""
    with chdir(folder := tmp_path_factory.mktemp("extending")):
        return folder, run_examples(DOCS / "extending.md")


@pytest.fixture
def page(extended, monkeypatch):
    monkeypatch.chdir(extended[0])
    return SimpleNamespace(**extended[1])


def first_trial(run, exp_dir):
    """The enrolment files, the test file and the score."""
    paths, (model, test, score) = dict(run.utterances["id", "path"].rows()), run.scores.row(0)
    models = {name: members for name, *members in map(str.split, Path(exp_dir, "enroll.txt").read_text().splitlines())}
    return [paths[name] for name in models[model]], paths[test], score


@pytest.mark.parametrize("bad_file", [False, True])
def test_example_recipe_runs_as_a_script(voices, tmp_path, ivkit, bad_file):
    (script := tmp_path / "ranks.py").write_text(examples(DOCS / "extending.md")[0][1])
    data = shutil.copytree(voices, tmp_path / "speech")
    options = ["--data", data, "--exp-dir", tmp_path / "exp", "--set", "ubm.components=16", "--set", "ivector.dim=20"]
    if bad_file:
        Path(with_role(with_protocol(read_corpus(data)).utterances, "test")["path"][0]).write_text("not audio")
        assert "unusable" in ivkit("run", script, *options).err
        options += ["--missing", "skip"]
    done = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ranks, eers = np.loadtxt(done.stdout.splitlines()).T
    assert ranks.tolist() == [5, 10, 20] and eers.max() < 0.4
    assert ("Skipped 1 of 180" in done.stderr) == bad_file


def test_own_stage_is_computed_once_and_obeys_the_options(page, capsys):
    run = FinishedRun("exp/distance", page.Distance)  # It has the same extractor.
    vectors = run.vectors(with_role(run.utterances, "plda")["id"].to_list())
    np.testing.assert_allclose(np.loadtxt("exp/spread/variances.txt"), vectors.var(axis=0), rtol=1e-3)
    assert not page.spread.run(data=page.voices).computed
    assert list(page.spread.run(data=page.voices, force=["spread"]).computed) == ["spread"]
    assert not page.spread.run(data=page.voices, force=["spread"], until="ivectors").computed
    page.spread.run(data=page.voices, settings={"ivector.iterations": 2}, dry_run=True)
    assert "spread: would run" in capsys.readouterr().out


def test_own_reader_gives_a_run_the_same_corpus(page):
    page.spread.run(data="flat", exp_dir="exp/flat")
    np.testing.assert_allclose(np.loadtxt("exp/flat/variances.txt"), np.loadtxt("exp/spread/variances.txt"), rtol=1e-3)


def test_own_transform_adds_its_hum_to_the_training_copies(page):
    training = with_role(read_corpus("exp/humming/utterances.csv").utterances, "plda")
    copies = sources(training.drop_nulls("transform"))
    assert 2 * len(copies) == training.height
    samples = copies[0].read(8000)
    added = np.abs(np.fft.rfft((copies[0].apply(samples, 8000) - samples)[:8000])) / 4000
    assert added.argmax() == 60 and added.max() == pytest.approx(0.01, rel=1e-3)


def test_own_frame_function_gives_the_features_of_a_run_and_of_its_model(page):
    run = FinishedRun("exp/bands", page.front_end)
    name, path = run.utterances["id", "path"].row(0)
    np.testing.assert_allclose(run.features([name])[0], page.loud_bands(read_audio(path, sample_rate=8000)), atol=1e-3)
    enroll, test, score = first_trial(run, "exp/bands")
    assert page.bands_model.compare(enroll, test).score == pytest.approx(score, abs=1e-2)


def test_own_embedder_gives_the_vectors_of_a_run_and_of_its_model(page):
    run = FinishedRun("exp/spectrum", page.AverageSpectrum)
    name, path = run.utterances["id", "path"].row(0)
    expected = FilterBanks(sample_rate=8000, bands=12).extract(read_audio(path, sample_rate=8000)).mean(axis=0)
    np.testing.assert_allclose(run.vectors([name])[0], expected, rtol=1e-5)
    enroll, test, score = first_trial(run, "exp/spectrum")
    assert page.spectrum_model.compare(enroll, test).score == pytest.approx(score, abs=1e-2)
    with pytest.raises(InputError, match="needs 'average-spectrum'"):
        Verifier.load("exp/spectrum/model.npz")


def test_own_scorer_gives_the_scores_of_a_run_and_of_its_model(page):
    run, model = FinishedRun("exp/distance", page.Distance), page.distance_model
    deviations = run.vectors(with_role(run.utterances, "plda")["id"].to_list()).std(axis=0)
    enroll, test, score = first_trial(run, "exp/distance")
    expected = -np.linalg.norm((model.extract(enroll).mean(axis=0) - model.extract([test])[0]) / deviations)
    raw = Verifier(model.embedders, model.scorer)
    assert raw.score(raw.enroll(raw.embed(enroll)), raw.embed([test]))[0, 0] == pytest.approx(expected, abs=1e-3)
    assert model.calibration and model.verify(enroll, test) == pytest.approx(score, abs=1e-2)


def test_editing_a_frame_function_or_an_embedder_is_noticed_by_the_cache(page):
    def computed(name, **options):
        edited = recipe()(lambda experiment: run_system(experiment, experiment.corpus(), title="", **options))
        return set(edited.run(data=page.voices, exp_dir=f"exp/{name}", until="ivectors").computed)

    class Shifted(page.AverageSpectrum):
        def embed(self, recordings, jobs=None):
            return page.Embedded(super().embed(recordings).vectors + 1)

    assert not computed("bands", front_end=page.front_end)
    halved = FrameFunction(page.front_end.name, lambda samples: page.loud_bands(samples)[::2])
    assert computed("bands", front_end=halved) >= {"features", "ubm", "stats", "ivectors"}
    assert not computed("spectrum", trainers=[Pretrained(page.AverageSpectrum(12))])
    assert computed("spectrum", trainers=[Pretrained(Shifted(12))]) == {"ivectors"}
