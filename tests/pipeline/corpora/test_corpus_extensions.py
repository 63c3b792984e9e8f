"""A recipe's own steps and corpus readers."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from corpus_files import touch, write_files, write_noise

from ivkit.errors import InputError
from ivkit.pipeline.corpora import (
    Crop,
    Reverb,
    corpus_reader,
    derive,
    layouts,
    read_corpus,
    read_utterances,
    sources,
    write_manifest,
)

STEP = """
from pathlib import Path
import numpy as np
from ivkit.pipeline.corpora import Step

DEPTH = 0.5

def shape(samples):
    return np.tanh(samples)

class Squash(Step):
    gains: tuple[float, ...] = (2,)
    table: Path | None = None

    def apply(self, samples, sample_rate):
        samples *= self.gains[0]
        return DEPTH * shape(samples).astype(float)
"""
RECIPE = """
from ivkit.pipeline import System, recipe
from ivkit.pipeline.corpora import concat, derive, with_protocol, with_role

@recipe()
def mine(experiment):
    corpus = with_protocol(experiment.corpus())
    copies = derive(with_role(corpus.utterances, "plda").head(7), "squashed", Squash())
    System(experiment, concat(corpus.utterances, copies)).frames(copies)
"""


def define(text=STEP):
    exec(text, names := {"__name__": "recipe"})
    return names["Squash"]


@pytest.fixture
def table(tmp_path):
    for name in ("ann/1.wav", "bob/1.wav"):
        write_noise(tmp_path / "corpus" / name)
    return read_corpus(tmp_path / "corpus").utterances


def key(table, step):
    source = sources(derive(table, "x", step))[0]
    return source.describe(dict.fromkeys(source.files(), "digest"))


def test_own_step_is_applied_among_the_others_and_survives_a_manifest(tmp_path, table):
    copies = derive(table, "x", define()(gains=(3,)), Crop(seconds=9))
    source = sources(copies)[0]
    samples = source.read(8000)
    changed = source.apply(samples, 8000)
    np.testing.assert_allclose(changed, 0.5 * np.tanh(3 * source.read(8000)), atol=1e-6)
    np.testing.assert_array_equal(samples, source.read(8000))
    assert changed.dtype == np.float32
    write_manifest(tmp_path / "saved.csv", copies)
    assert read_corpus(tmp_path / "saved.csv").utterances.equals(copies)


def test_subclass_of_a_built_in_step_runs_its_own_code(table):
    class Dry(Reverb):
        def apply(self, samples, sample_rate):
            return samples[:5]

    assert len(sources(derive(table, "x", Dry()))[0].apply(np.ones(99, np.float32), 8000)) == 5


def test_cache_key_follows_an_own_steps_fields_code_and_files_but_not_its_comments(tmp_path, table):
    plain = key(table, define()())
    assert key(table, define("# A remark.\n" + STEP.replace("gains[0]", "gains[0]  # Louder."))()) == plain
    assert key(table, define()(gains=(3,))) != plain
    for old, new in [("0.5", "0.6"), ("tanh", "sin"), ("*=", "/=")]:
        assert key(table, define(STEP.replace(old, new))()) != plain
    source = sources(derive(table, "x", define()(table=touch(tmp_path, "curve") / "curve")))[0]
    assert f"{tmp_path}/curve" in source.files()


@pytest.mark.parametrize("name", ["own:Planted", "planted.Planted", "own:planted:Planted"])
def test_manifest_cannot_make_a_module_be_imported(tmp_path, monkeypatch, table, name):
    monkeypatch.syspath_prepend(write_files(tmp_path, {"planted.py": STEP.replace("Squash", "Planted")}))
    cell = json.dumps([{"step": name, "code": "planted", "seed": 0, "fields": {}}])
    write_manifest(tmp_path / "list.csv", table.with_columns(transform=pl.lit(cell)))
    with pytest.raises(InputError, match=r"list\.csv:2.*there is no step"):
        read_corpus(tmp_path / "list.csv")
    assert "planted" not in sys.modules


def test_own_step_travels_to_a_worker_that_never_ran_the_recipe(table):
    source = sources(derive(table, "x", define()()))[0]
    program = "import pickle, sys; s = pickle.load(sys.stdin.buffer); print(s.apply(s.read(8000), 8000).max())"
    parcel = pytest.importorskip("cloudpickle").dumps(source)
    done = subprocess.run([sys.executable, "-c", program], input=parcel, capture_output=True, check=True)
    assert float(done.stdout) == pytest.approx(source.apply(source.read(8000), 8000).max())


def test_run_makes_only_an_own_steps_copies_again_when_its_code_changes(tmp_path, ivkit, voices):
    def run(step):
        (tmp_path / "mine.py").write_text(step + RECIPE)
        result = ivkit("run", tmp_path / "mine.py", "--data", voices, "--exp-dir", tmp_path / "exp")
        assert result.status == 0, result.err
        return result.err

    assert "features: running" in run(STEP)
    assert "running" not in run(STEP)
    assert "7 utterances are new or changed" in run(STEP.replace("tanh", "sin"))


def test_own_reader_adds_a_layout(tmp_path, monkeypatch, table):
    monkeypatch.setattr(layouts, "_own_readers", {})

    @corpus_reader
    def flat(root):
        if files := sorted(root.glob("*_*.wav")):
            return pl.DataFrame({"path": files, "speaker": [file.name[0] for file in files], "sex": "F", "side": 1})

    folder = touch(tmp_path / "flat", "a_1.wav", "a_2.wav", "b_1.wav")
    corpus = read_corpus(folder)
    assert corpus.kind == "flat"
    assert corpus.utterances["id", "speaker", "sex", "side"].row(2) == ("b_1.wav#1", "b", "f", 1)
    assert read_utterances([folder])[0].equals(corpus.utterances)
    assert read_corpus(tmp_path / "corpus").utterances.equals(table)

    corpus_reader(lambda root: [root])
    with pytest.raises(InputError, match="must return None, or a polars DataFrame"):
        read_corpus(tmp_path / "corpus")
