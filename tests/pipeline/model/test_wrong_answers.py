"""Input that could get a confident and wrong answer: noise, bare vectors, copies, mixed extractors, damaged files."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from ivkit.errors import InputError
from ivkit.features import limit_band, read_audio, resample, synthesize_hvac, synthesize_tones
from ivkit.pipeline import Extractor, Gallery, Intake, Verifier, embeddings
from ivkit.pipeline.formats.vectors import Vectors, read_vectors, write_vectors

RATE = 8000
NOISES = {
    "ventilation": lambda: synthesize_hvac(4 * RATE, RATE, 0),
    "hiss": lambda: np.random.default_rng(0).normal(0, 0.1, 4 * RATE),
    "tones": lambda: synthesize_tones(4 * RATE, RATE, 0),
}
COPIES = {
    "renamed": lambda samples: (samples, RATE),
    "trimmed": lambda samples: (samples[2013:-3000], RATE),
    "quieter": lambda samples: (samples / 10, RATE),
    "resampled": lambda samples: (resample(samples, RATE, 22050), 22050),
}


@pytest.fixture(scope="module")
def model_file(demo_run):
    return demo_run / "model.npz"


@pytest.fixture(scope="module")
def model(model_file):
    return Verifier.load(model_file)


@pytest.fixture(scope="module")
def files(model, strangers):
    """Three of each of four speakers. The model is sure that the first two files share their speaker."""
    speakers = [sorted(folder.rglob("*.wav")) for folder in sorted(strangers.glob("speaker*"))[:8]]
    speakers.sort(key=lambda own: -model.verify(own[:1], own[1]))
    return [path for own in speakers[:4] for path in own]


@pytest.fixture(params=COPIES)
def copy(request, files, tmp_path):
    """The first file, saved in another way."""
    soundfile.write(tmp_path / "copy.wav", *COPIES[request.param](read_audio(files[0], sample_rate=RATE)))
    return tmp_path / "copy.wav"


@pytest.fixture
def backend_score(ivkit, model_file, tmp_path):
    """Extract some files, and score the first against each other one. Gives the scores, the notes and the vectors."""

    def score(audio, suffix):
        vectors, trials, scores = tmp_path / f"vectors{suffix}", tmp_path / "trials.txt", tmp_path / "scores.txt"
        assert ivkit("extract", model_file, *audio, "-o", vectors).status == 0
        named = read_vectors(vectors)
        trials.write_text("".join(f"{named.ids[0]} {name}\n" for name in named.ids[1:]))
        result = ivkit("backend", "score", model_file, vectors, trials, scores)
        assert result.status == 0, result.err
        return np.loadtxt(scores, usecols=2), result.out, named.vectors

    return score


@pytest.fixture(scope="module")
def people(model, files, tmp_path_factory):
    """A gallery with two recordings of each speaker. Tests that change it take a copy."""
    gallery = Gallery(tmp_path_factory.mktemp("gallery") / "people.db")
    for number, name in enumerate(["Ann", "Bob", "Cy", "Di"]):
        gallery.enroll(model, name, files[3 * number : 3 * number + 2])
    return gallery


def plain_scores(model, vectors):
    """The back end's scores of the first vector against each other one."""
    others = np.arange(1, len(vectors))
    return model.scorer.backend.score_pairs(vectors, vectors, 0 * others, others)


@pytest.mark.parametrize("suffix", [".npz", ".ark"])
@pytest.mark.parametrize("kind", NOISES)
def test_extract_refuses_the_noise_that_verify_refuses(kind, suffix, ivkit, model_file, model, files, tmp_path):
    noise, vectors = tmp_path / "noise.wav", tmp_path / f"vectors{suffix}"
    soundfile.write(noise, NOISES[kind](), RATE)
    verified = ivkit("verify", model_file, "--enroll", files[0], "--test", noise)
    extracted = ivkit("extract", model_file, files[0], noise, "-o", vectors)
    for result in verified, extracted:
        assert (result.status, "noise.wav: the audio has no speech" in result.err) == (2, True)
    assert not vectors.exists()
    with pytest.raises(InputError, match="no speech"):
        model.extract([noise])

    skipped = ivkit("extract", model_file, files[0], noise, "-o", vectors, "--missing", "skip")
    assert (skipped.status, "skipped" in skipped.err, len(read_vectors(vectors).ids)) == (0, True, 1)


@pytest.mark.parametrize("suffix", [".ark", ".scp", ".csv"])
def test_vectors_without_measures_get_plain_scores_and_are_told_so(suffix, backend_score, model, files):
    scores, notes, vectors = backend_score(files, suffix)
    np.testing.assert_allclose(scores, plain_scores(model, vectors), atol=1e-3)
    assert "plain scores and not likelihood ratios" in notes

    llrs, notes, _ = backend_score(files, ".npz")
    np.testing.assert_allclose(llrs[:3], [model.verify(files[:1], test) for test in files[1:4]], atol=1e-3)
    assert "not likelihood ratios" not in notes
    assert np.abs(llrs - scores).max() > 1


def test_python_warns_of_vectors_without_measures_and_a_gallery_refuses_them(model, people, files):
    whole = model.embed(files[:3])
    bare = replace(whole, measures={})
    for known, tests in (whole, bare), (bare, whole):
        with pytest.warns(UserWarning, match="not likelihood ratios"):
            scores = model.score(model.enroll(known[[0]]), tests[[1, 2]])
        np.testing.assert_allclose(scores[0], plain_scores(model, whole.vectors), atol=1e-3)
    with pytest.raises(InputError, match="lack their quality measures"):
        people.identify(model, bare)


def test_a_gallery_enrols_no_vectors_without_measures(model, files, tmp_path):
    """It would later take their plain scores for likelihood ratios, and make probabilities of them."""
    with pytest.raises(InputError, match="lack their quality measures"):
        Gallery(tmp_path / "people.db").add(model, ["Ann"], replace(model.embed(files[:1]), measures={}))


@pytest.mark.parametrize("lacking", ["levels", "spectrum", "0/shares"])
def test_vectors_with_only_some_measures_get_no_ratios(lacking, ivkit, model_file, model, files, tmp_path):
    embedded, (vectors, trials) = model.embed(files[:2]), (tmp_path / name for name in ("vectors.npz", "trials.txt"))
    measures = {name: values for name, values in embedded.measures.items() if name != lacking}
    write_vectors(vectors, Vectors(["a", "b"], embedded.vectors, model.fingerprint, measures))
    trials.write_text("a b\n")
    result = ivkit("backend", "score", model_file, vectors, trials, tmp_path / "scores.txt")
    assert "measures" in result.err if result.status else "not likelihood ratios" in result.out


def test_verify_gives_neither_a_ratio_nor_a_decision_for_one_recording_on_both_sides(copy, ivkit, model_file, files):
    command = ["verify", model_file, "--enroll", files[0], "--test"]
    assert "decision: same speaker" in ivkit(*command, files[1]).out
    text = ivkit(*command, copy).out
    assert text.startswith("no likelihood ratio, and no decision\n")
    assert "says nothing about the speaker" in text
    answer = json.loads(ivkit(*command, copy, "--json").out)
    assert not answer["llr"]
    assert answer["decision"] is None
    assert "says nothing about the speaker" in answer["cautions"][-1]


def test_score_gives_no_ratio_for_one_recording_on_both_sides(copy, backend_score, model, files):
    embedded, other = model.embed([files[0], copy, files[1]]), model.verify(files[:1], files[1])
    assert other > 1
    np.testing.assert_allclose(model.score(model.enroll(embedded[[0]]), embedded), [[0, 0, other]], atol=1e-3)
    assert model.verify(files[:1], copy) == 0
    scores, notes, _ = backend_score([files[0], copy, files[1]], ".npz")
    np.testing.assert_allclose(scores, [0, other], atol=1e-3)
    assert "In 1 trials one recording is on both sides" in notes
    assert "1 of these trials are left with no likelihood ratio" in notes
    assert "is unlike any" not in notes


def test_two_cuts_of_one_recording_get_no_ratio(model, files):
    whole = np.concatenate([read_audio(path, sample_rate=RATE) for path in files[:3]])
    middle = len(whole) // 2
    found = model.compare([whole[: middle + 5 * RATE // 4]], whole[middle - 5 * RATE // 4 :])
    assert (found.score, "says nothing about the speaker" in found.cautions[-1]) == (0, True)


@pytest.mark.parametrize("measured", [True, False])
def test_only_plain_scores_are_called_optimistic_and_checked_by_the_back_end(
    measured, model_file, model, files, tmp_path, monkeypatch
):
    monkeypatch.setattr(embeddings, "domain_notes", lambda *_: ["far from the training vectors"])
    found, (vectors, trials, enroll, scores) = model.embed(files[:2]), (tmp_path / name for name in ("v.npz", *"tes"))
    measures = found.measures if measured else {}
    write_vectors(vectors, Vectors(["a", "b"], found.vectors, model.fingerprint, measures, found.signatures))
    trials.write_text("both a\n")
    enroll.write_text("both a b\n")
    notes = " ".join(embeddings.score_trials(model_file, vectors, trials, scores, enroll=enroll))
    assert ("optimistic" in notes, "far from the training" in notes) == (not measured, not measured)
    assert ("0 of these trials are left with no likelihood ratio" in notes) == measured


def test_a_recording_on_both_sides_gets_no_ratio_among_thousands_of_trials(model, strangers):
    embedded = model.embed(sorted(strangers.rglob("*.wav")))
    llrs = model.score(model.enroll(embedded, [1] * len(embedded)), embedded)
    np.testing.assert_array_equal(llrs == 0, np.eye(len(embedded)))


def test_a_degraded_copy_gets_the_same_answer_however_many_trials_are_scored(model, strangers):
    originals = [read_audio(path, sample_rate=RATE) for path in sorted(strangers.rglob("*.wav"))]
    enrolled = model.enroll(model.embed(originals), [1] * len(originals))
    copies, own = model.embed([limit_band(each, RATE, 400, 2200) for each in originals]), np.arange(len(originals))
    np.testing.assert_array_equal(model.score(enrolled, copies, (own, own)), 0)
    np.testing.assert_array_equal(np.diag(model.score(enrolled, copies)), 0)


def test_enroll_counts_a_copy_once(copy, ivkit, model_file, people, tmp_path):
    gallery = Gallery(shutil.copy(people.path, tmp_path))
    result = ivkit("enroll", model_file, gallery.path, copy, "--speaker", "Ann")
    assert "Ann: 0 added (1 already enrolled), 2 in all" in result.out
    assert gallery.speakers() == people.speakers()


def test_a_whole_recording_takes_the_place_of_its_enrolled_part(model, files, tmp_path):
    gallery, whole = Gallery(tmp_path / "people.db"), read_audio(files[0], sample_rate=RATE)
    gallery.enroll(model, "Ann", [whole[: 2 * RATE]])
    gallery.enroll(model, "Ann", [whole])
    (answer,) = gallery.identify(model, files[1:2])
    assert answer.candidates[0].llr == pytest.approx(model.verify([whole], files[1]), abs=1e-3)
    assert gallery.speakers() == {"Ann": 1}


def test_identify_scores_a_copy_against_the_persons_other_recordings(copy, ivkit, model_file, model, people, files):
    (answer,) = json.loads(ivkit("identify", model_file, people.path, copy, "--json").out)
    llrs = {each["speaker"]: each["llr"] for each in answer["candidates"]}
    assert llrs["Ann"] == pytest.approx(model.verify(files[1:2], copy), abs=1e-3)
    assert sum("very recording is enrolled as 'Ann'" in caution for caution in answer["cautions"]) == 1


def test_identify_names_nobody_for_a_copy_of_a_persons_only_recording(copy, model, files, tmp_path):
    gallery = Gallery(tmp_path / "people.db")
    gallery.enroll(model, "Ann", files[:1])
    copied, other = gallery.identify(model, [copy, files[1]], p_stranger=0.1)
    assert (copied.speaker, copied.candidates[0].llr, other.speaker) == (None, 0, "Ann")
    assert "very recording is enrolled as 'Ann'" in copied.cautions[-1]


def test_a_hand_built_verifier_has_the_fingerprint_of_what_it_holds(model, people, files, tmp_path):
    built = Verifier(model.embedders, model.scorer, model.calibration)
    built.save(tmp_path / "built.npz")
    assert built.fingerprint == Verifier.load(tmp_path / "built.npz").fingerprint == model.fingerprint != ""
    assert people.identify(built, files[2:3])[0].candidates == people.identify(model, files[2:3])[0].candidates
    with pytest.raises(InputError, match="fingerprint"):
        Verifier(model.embedders, model.scorer, model.calibration, fingerprint="0123")


@pytest.mark.parametrize("change", ["front end", "intake", "intake of a stored extractor"])
def test_two_extractors_cannot_share_a_gallery(change, model, files, tmp_path):
    (embedder,), uncut = model.embedders, Intake(RATE, speech_only=False)
    extractor = {
        "front end": [replace(embedder, front_end=replace(embedder.front_end, rasta=not embedder.front_end.rasta))],
        "intake": Extractor(uncut, [embedder]),
        "intake of a stored extractor": replace(model.extractor, intake=uncut),
    }[change]
    first, second = (Verifier(each, model.scorer, model.calibration) for each in ([embedder], extractor))
    gallery = Gallery(tmp_path / "people.db")
    gallery.enroll(first, "Ann", files[:1])
    with pytest.raises(InputError, match="another model"):
        gallery.enroll(second, "Bob", files[3:4])
    with pytest.raises(InputError, match="another model"):
        gallery.identify(second, files[1:2])
    assert gallery.speakers() == {"Ann": 1}


@pytest.mark.parametrize("lost", [1, 500, 16384])
def test_a_gallery_that_was_cut_off_is_refused_by_every_command(lost, ivkit, model_file, people, files, tmp_path):
    (path := tmp_path / "people.db").write_bytes(cut := people.path.read_bytes()[:-lost])
    commands = [
        ["identify", model_file, path, files[2]],
        ["enroll", model_file, path, files[2], "--speaker", "Eve"],
        ["gallery", "list", path],
        ["gallery", "remove", path, "Ann"],
    ]
    for result in (ivkit(*command) for command in commands):
        assert (result.status, "damaged" in result.err, result.out) == (2, True, "")
    assert path.read_bytes() == cut


@pytest.mark.parametrize(
    ("table", "column", "place"),
    [
        pytest.param("recordings", "numbers", 0, id="a vector's last digit"),
        pytest.param("recordings", "numbers", 3, id="a vector's exponent"),
        pytest.param("recordings", "numbers", -2, id="a measure"),
        pytest.param("recordings", "signature", 40, id="a signature"),
        pytest.param("speakers", "sketch", 0, id="a sketch"),
    ],
)
def test_a_gallery_with_a_damaged_row_is_refused(table, column, place, ivkit, model_file, people, files, tmp_path):
    path = shutil.copy(people.path, tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        row, blob = database.execute(f"SELECT rowid, {column} FROM {table}").fetchone()
        (blob := bytearray(blob))[place] ^= 1
        database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (blob, row))
    result = ivkit("identify", model_file, path, files[2])
    assert (result.status, "damaged" in result.err, result.out) == (2, True, "")


def test_a_gallery_with_any_one_byte_changed_is_refused_or_answers_as_before(model, people, files, tmp_path):
    whole, tests = np.fromfile(people.path, np.uint8), model.embed(files[2::3])
    expected, gallery, rng = people.identify(model, tests), Gallery(tmp_path / "people.db"), np.random.default_rng(0)
    refused, wrong = 0, []
    for place in rng.choice(np.flatnonzero(whole), 300, replace=False).tolist():
        damaged = whole.copy()
        damaged[place] ^= 1 << int(rng.integers(8))
        gallery.path.write_bytes(damaged)
        try:
            if gallery.identify(model, tests) != expected:
                wrong.append(place)
        except InputError:
            refused += 1
    assert wrong == []
    assert refused > 200
