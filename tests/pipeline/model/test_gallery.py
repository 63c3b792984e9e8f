import json
import shutil
import sqlite3
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from networks import write_network

from ivkit.errors import InputError
from ivkit.evaluation import open_set_probabilities
from ivkit.pipeline import Embedded, Gallery, Verifier
from ivkit.pipeline.model import shortlist
from ivkit.recipes.baseline import baseline


@pytest.fixture(scope="module")
def model_file(voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gallery-run")
    baseline.run(data=voices, exp_dir=folder, settings={"ubm.components": 16, "ivector.dim": 16})
    return folder / "model.npz"


@pytest.fixture(scope="module")
def model(model_file):
    return Verifier.load(model_file)


@pytest.fixture(scope="module")
def people(voices):
    """Each speaker's nine files; the first six are of other sessions than the last three."""
    return {path.name: sorted(path.glob("*/*")) for path in sorted(voices.iterdir()) if path.is_dir()}


@pytest.fixture(scope="module")
def drawn(model, people):
    """Makes any number of embedded recordings, with the spread of real ones and the measures of one of them."""
    real = model.embed([files[0] for files in people.values()])

    def draw(count, seed=0):
        noise = np.random.default_rng(seed).standard_normal((count, real.vectors.shape[1]))
        vectors = (real.vectors.mean(axis=0) + noise * real.vectors.std(axis=0)).astype(np.float32)
        return Embedded(vectors, real[np.zeros(count, int)].measures)

    return draw


def test_enroll_identify_list_and_remove_from_the_command_line(model_file, model, people, tmp_path, ivkit):
    names, gallery = list(people)[:4], tmp_path / "my people?.db"
    for name in names[:3]:
        (tmp_path / "tree" / name / "visit").mkdir(parents=True)
        for number, path in enumerate(people[name][:6]):
            shutil.copy(path, tmp_path / "tree" / name / "visit" / f"{number}{path.suffix}")
    assert "holds 3 speakers" in ivkit("enroll", model_file, gallery, tmp_path / "tree").out
    assert ivkit("enroll", model_file, gallery, *people[names[3]][:6], "--speaker", "Zoë O'Neil").status == 0

    tests = [people[name][-1] for name in (names[3], names[0], names[3])]
    items = json.loads(ivkit("identify", model_file, gallery, *tests, "--json", "--min-probability", 0).out)
    assert [item["speaker"] for item in items] == ["Zoë O'Neil", names[0], "Zoë O'Neil"]
    assert sum(each["probability"] for each in items[1]["candidates"]) + items[1]["p_stranger"] == pytest.approx(1)
    assert items[1]["candidates"][0]["llr"] == pytest.approx(model.verify(people[names[0]][:6], tests[1]), abs=1e-3)
    assert f"{tests[1]}: {names[0]}\n" in ivkit("identify", model_file, gallery, tests[1], "--p-stranger", 0).out

    assert ivkit("gallery", "remove", gallery, names[0], "nobody").status == 2
    assert names[0] in ivkit("gallery", "list", gallery).out
    assert ivkit("gallery", "remove", gallery, names[0], unicodedata.normalize("NFD", "Zoë O'Neil")).status == 0
    listed = json.loads(ivkit("gallery", "list", gallery, "--json").out)
    assert listed == [{"speaker": name, "recordings": 6} for name in names[1:3]]
    (item,) = json.loads(ivkit("identify", model_file, gallery, tests[1], "--json", "--p-stranger", 0.999).out)
    assert item["speaker"] is None
    assert {each["speaker"] for each in item["candidates"]} == set(names[1:3])
    assert item["probability"] == item["p_stranger"] > 0.5


def test_unusable_audio_enrols_nobody_unless_it_may_be_skipped(model_file, people, tmp_path, ivkit):
    gallery, good, silent = tmp_path / "g.db", next(iter(people.values()))[0], tmp_path / "silent.wav"
    soundfile.write(silent, np.zeros(16000), 8000)
    result = ivkit("enroll", model_file, gallery, good, silent, "--speaker", "ann")
    assert (result.status, "silent.wav" in result.err, gallery.exists()) == (2, True, False)
    assert "--speaker NAME" in ivkit("enroll", model_file, gallery, good).err
    assert ivkit("enroll", model_file, gallery, good, silent, "--speaker", "ann", "--missing", "skip").status == 0
    skipped, same = json.loads(ivkit("identify", model_file, gallery, silent, good, "--missing", "skip", "--json").out)
    assert "silence" in skipped["error"]
    assert "very recording is enrolled" in " ".join(same["cautions"])


def test_a_recording_counts_once_and_extending_equals_enrolling_at_once(model, people, tmp_path):
    files, copy = next(iter(people.values())), tmp_path / "copy.wav"
    soundfile.write(copy, *soundfile.read(files[0]), "FLOAT")
    first, second = Gallery(tmp_path / "a.db"), Gallery(tmp_path / "b.db")
    assert first.enroll(model, "ann", files[:3]) == 3
    assert second.enroll(model, "ann", [files[0], files[0]]) == 1
    assert second.enroll(model, " ann ", [copy, *files[1:3]]) == 2
    llrs = [gallery.identify(model, files[-1:])[0].candidates[0].llr for gallery in (first, second)]
    assert llrs[0] == pytest.approx(llrs[1], abs=1e-3)


def test_a_large_gallery_gives_the_answers_of_scoring_everybody(model, drawn, tmp_path):
    gallery, members = Gallery(tmp_path / "g.db"), drawn(3000)
    gallery.add(model, [str(number) for number in range(3000)], members)
    tests = replace(members[np.arange(40)], vectors=members.vectors[:40] + 0.3 * drawn(40, seed=1).vectors)
    exact, stranger = open_set_probabilities(model.score(model.enroll(members, np.ones(3000, int)), tests))
    assert len(shortlist.scored_ranks(3000)) < 800
    answers = gallery.identify(model, tests)
    np.testing.assert_allclose([each.candidates[0].probability for each in answers], exact.max(axis=0), rtol=0.05)
    np.testing.assert_allclose([each.p_stranger for each in answers], stranger, rtol=0.05)


def test_unfamiliar_speech_names_nobody_and_says_why(model, drawn, tmp_path):
    gallery, known = Gallery(tmp_path / "g.db"), drawn(1)
    gallery.add(model, ["ann"], known)
    spectrum = known.measures["spectrum"]
    measures = {**known.measures, "spectrum": spectrum + 50 * np.cos(np.arange(spectrum.shape[1]))}
    (answer,) = gallery.identify(model, Embedded(1.1 * known.vectors, measures))
    assert (answer.speaker, answer.probability) == (None, 0.5)
    assert "Nothing supports" in answer.cautions[-1]


def test_a_removed_person_leaves_no_bytes_behind(model, drawn, tmp_path):
    gallery, members = Gallery(tmp_path / "g.db"), drawn(1200)
    names = [f"person-{number:04}-name" for number in np.random.default_rng(0).integers(400, size=1200)]
    for start in range(0, 1200, 100):  # Small additions make SQLite move rows between pages.
        gallery.add(model, names[start : start + 100], members[np.arange(start, start + 100)])
    gone = sorted(set(names))[::3]
    gallery.remove(*gone)
    assert list(tmp_path.iterdir()) == [gallery.path]
    content = gallery.path.read_bytes()
    for name, vector in zip(names, members.vectors, strict=True):
        assert (name.encode() in content) == (vector[:4].tobytes() in content) == (name not in gone)


def test_writers_at_once_lose_nothing(model, drawn, tmp_path):
    gallery, members = Gallery(tmp_path / "g.db"), drawn(24)

    def add(number):
        gallery.check(model)
        gallery.add(model, [f"speaker {number % 6}"], members[[number]])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(24)))
    assert gallery.speakers() == {f"speaker {number}": 4 for number in range(6)}


def test_a_writer_killed_halfway_changes_nothing(model, drawn, tmp_path):
    gallery = Gallery(tmp_path / "g.db")
    gallery.add(model, ["ann", "bob"], drawn(2))
    before = gallery.path.read_bytes()
    script = """if True:
        import os, pathlib, sys
        from ivkit.pipeline.model.gallery_file import transaction
        with transaction(pathlib.Path(sys.argv[1]), "write") as database:
            database.execute("DELETE FROM recordings")
            database.executemany("INSERT INTO recordings VALUES ('x', ?, x'', 0)", [(bytes(4000),)] * 3000)
            os._exit(9)"""
    assert subprocess.run([sys.executable, "-c", script, gallery.path]).returncode == 9
    assert gallery.path.read_bytes() != before
    assert gallery.speakers() == {"ann": 1, "bob": 1}


def test_another_back_end_for_the_same_vectors_may_use_the_gallery(model, drawn, tmp_path):
    backend = model.scorer.backend
    moved = replace(backend, preprocessing=replace(backend.preprocessing, mean=backend.preprocessing.mean + 0.5))
    other, members = replace(model, scorer=replace(model.scorer, backend=moved)), drawn(1001)
    shared, own, names = Gallery(tmp_path / "a.db"), Gallery(tmp_path / "b.db"), [str(n) for n in range(1000)]
    shared.add(model, names, members[np.arange(1000)])
    own.add(other, names, members[np.arange(1000)])
    (stale,), (fresh,) = (gallery.identify(other, members[[1000]]) for gallery in (shared, own))
    assert stale.candidates[0].llr == pytest.approx(fresh.candidates[0].llr)
    assert shared.add(other, ["0"], members[[0]]) == {"0": 0}
    assert shared.identify(other, members[[1000]])[0].p_stranger == pytest.approx(fresh.p_stranger)


def test_wrong_models_are_refused(model, drawn, tmp_path, ivkit):
    gallery = Gallery(tmp_path / "g.db")
    gallery.add(model, ["ann"], drawn(1))
    (embedder,) = model.embedders
    other = replace(embedder, front_end=replace(embedder.front_end, shift_ms=11))
    for call in (lambda wrong: gallery.add(wrong, ["bob"], drawn(1)), lambda wrong: gallery.identify(wrong, drawn(1))):
        with pytest.raises(InputError, match="another model"):
            call(replace(model, extractor=replace(model.extractor, embedders=[other])))
        with pytest.raises(InputError, match="holds only vectors"):
            call(replace(model, scorer=replace(model.scorer, rule="pooled-session")))
    result = ivkit("identify", write_network(tmp_path / "net.onnx"), gallery.path, "any.wav")
    assert (result.status, "not calibrated" in result.err, "ivkit adapt" in result.err) == (2, True, True)


def test_a_file_that_is_no_gallery_is_refused_and_left_alone(model, model_file, people, drawn, tmp_path):
    newer, cut, foreign = (tmp_path / name for name in ("newer.db", "cut.db", "foreign.db"))
    Gallery(newer).add(model, [str(number) for number in range(500)], drawn(500))
    cut.write_bytes(newer.read_bytes()[:50_000])
    for path, statement in ((newer, "PRAGMA user_version = 3"), (foreign, "CREATE TABLE speakers (name)")):
        with closing(sqlite3.connect(path)) as database:
            database.execute(statement)
    files = {newer: "format version 3", cut: "damaged", foreign: "not an ivkit gallery", model_file: "not a gallery"}
    for path, message in (files | {next(iter(people.values()))[0]: "not a gallery"}).items():
        before = path.read_bytes()
        with pytest.raises(InputError, match=message):
            Gallery(path).add(model, ["ann"], drawn(1))
        assert path.read_bytes() == before
    with pytest.raises(InputError, match="no such gallery"):
        Gallery(tmp_path / "absent.db").speakers()
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.parametrize("name", ["", "  ", "two\nlines", "bad\udcff"])
def test_a_name_must_be_a_line_of_text(model, drawn, tmp_path, name):
    with pytest.raises(InputError, match="speaker's name"):
        Gallery(tmp_path / "g.db").add(model, [name], drawn(1))
