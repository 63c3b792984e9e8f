import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plda_reference import draw, random_model

from ivkit.pipeline.formats.backends import read_backend
from ivkit.pipeline.formats.vectors import Vectors, read_vectors, write_vectors
from ivkit.plda import Backend

VECTORS, SPEAKERS, _ = draw(np.random.default_rng(0), random_model(np.random.default_rng(1), 6, 6), [5] * 20)
IDS = [f"é/{row:02}.wav" for row in range(100)]
BACKEND = Backend().fit(VECTORS[:75], SPEAKERS[:75])
TRAIN = ("backend", "train", "v.npz", "utt2spk", "model.npz")
SCORE = ("backend", "score", "model.npz", "v.npz", "trials", "scores")


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def scores():
    return np.loadtxt("scores", usecols=2, ndmin=1, encoding="utf-8")


@pytest.fixture(autouse=True)
def trained(tmp_path, monkeypatch, ivkit):
    monkeypatch.chdir(tmp_path)
    write_vectors("v.npz", Vectors(IDS, VECTORS, "first"))
    write("utt2spk", *(f"{IDS[row]} s{SPEAKERS[row]}" for row in range(75)))
    write("trials", f"{IDS[99]} {IDS[80]} nontarget", f"{IDS[75]} {IDS[76]} target")
    return ivkit(*TRAIN)


def test_commands_give_the_scores_of_the_estimator_in_the_lists_order(ivkit, trained):
    assert "75 vectors of 15 speakers" in trained.out
    assert "Left out 25" in trained.out
    assert ivkit(*SCORE).out == "Scored 2 trials.\n"
    assert Path("scores").read_text(encoding="utf-8").split()[:2] == [IDS[99], IDS[80]]
    assert_allclose(scores(), BACKEND.score_pairs(VECTORS, VECTORS, [99, 75], [80, 76]), atol=1e-5)


@pytest.mark.parametrize("rule", ["multi-session", "ivector-average", "score-average", "max-score", "stats-scaling"])
def test_enrolment_list_with_each_rule(ivkit, rule):
    write("enroll", f"b {' '.join(IDS[75:78])}", f"a {IDS[90]}", "unused gone")
    write("trials", f"b {IDS[79]}", f"a {IDS[79]}")
    assert ivkit(*SCORE, "--enroll", "enroll", "--rule", rule).status == 0
    expected = BACKEND.score_matrix([VECTORS[75:78], VECTORS[90]], VECTORS[[79]], rule=rule)
    assert_allclose(scores(), expected[:, 0], atol=1e-5)


def test_options_cohort_and_adaptation_reach_the_model(ivkit):
    write_vectors("other.csv", Vectors(IDS[:30], VECTORS[:30] + 1))
    options = ("--no-whiten", "--lda-dim", 4, "--shrinkage", 0.2, "--normalization", "adaptive", "--cohort-top", 9)
    expected = Backend(whiten=False, lda_dim=4, shrinkage=0.2, normalization="adaptive", cohort_top=9)
    expected.fit(VECTORS[:75], SPEAKERS[:75], cohort=VECTORS[:30] + 1, cohort_speakers=SPEAKERS[:30])
    assert ivkit(*TRAIN, *options, "--cohort", "other.csv").status == 0
    assert ivkit("backend", "adapt", "model.npz", "other.csv", "adapted.npz").status == 0
    for model, backend in (("model.npz", expected), ("adapted.npz", expected.adapt(VECTORS[:30] + 1))):
        assert ivkit("backend", "score", model, *SCORE[3:]).status == 0
        assert_allclose(scores(), backend.score_pairs(VECTORS, VECTORS, [99, 75], [80, 76]), atol=1e-5)
    assert "normalisation is not exported" in ivkit("backend", "export", "model.npz", "out", "--to", "kaldi").out


def test_missing_vectors_are_named_and_skipping_counts_them(ivkit):
    write("trials", f"m {IDS[80]}", "", "m gone", f"unknown {IDS[80]}")
    write("enroll", f"m {IDS[75]}")
    assert "trials:3: no vector for 'gone'" in ivkit(*SCORE, "--enroll", "enroll").err
    assert "--enroll" in ivkit(*SCORE, "--missing", "skip").err
    write("enroll", f"m {IDS[75]} lost")
    assert "no vector for 'lost', which enrols 'm'" in ivkit(*SCORE, "--enroll", "enroll").err
    assert not Path("scores").exists()
    result = ivkit(*SCORE, "--enroll", "enroll", "--missing", "skip")
    assert "Skipped 1 enrolment utterances" in result.out
    assert "Skipped 2 of 3 trials" in result.out
    assert_allclose(scores(), BACKEND.score_matrix(VECTORS[[75]], VECTORS[[80]])[0], atol=1e-5)

    write("utt2spk", Path("utt2spk").read_text(encoding="utf-8"), "gone s1")
    assert "no vector for 'gone'" in ivkit(*TRAIN).err
    assert "Skipped 1 labelled" in ivkit(*TRAIN, "--missing", "skip").out


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (Vectors(IDS, VECTORS[:, :5]), "v.npz has 5 dimensions, but model.npz has 6"),
        (Vectors(IDS, VECTORS, "second"), "extractor second, but model.npz from first"),
    ],
)
def test_vectors_of_another_extractor_are_named(ivkit, vectors, message):
    write_vectors("v.npz", vectors)
    result = ivkit(*SCORE)
    assert result.status == 2
    assert message in result.err


def test_training_vectors_and_renamed_copies_in_trials_are_reported(ivkit):
    write_vectors("v.npz", Vectors([*IDS, "copy"], VECTORS[[*range(100), 99]]))
    write("trials", f"{IDS[99]} copy", f"{IDS[99]} {IDS[0]}")
    result = ivkit(*SCORE)
    assert "1 of the scored vectors also trained" in result.out
    assert f"'copy' as '{IDS[99]}'" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*SCORE[:5], "./trials"), "also an input"),
        ((*TRAIN[:4], "v.npz"), "also an input"),
        ((*TRAIN, "--lda-dim", 7), "lda_dim is 7"),
        ((*TRAIN, "--cohort", "v.npz"), "would not be used"),
        ((*SCORE, "--rule", "best"), "Choose one of"),
        (("backend", "score", "v.npz", *SCORE[3:]), "a 'vectors' file"),
        (("backend", "score", "trials", *SCORE[3:]), "Kaldi PLDA model"),
    ],
)
def test_wrong_arguments_are_named(ivkit, arguments, message):
    result = ivkit(*arguments)
    assert result.status == 2
    assert message in result.err


def test_training_says_what_it_chose_and_uses_sessions(ivkit, trained):
    assert "Chose whiten=" in trained.out
    write("utt2session", *(f"{IDS[row]} {row % 2}" for row in range(75)))
    result = ivkit(*TRAIN, "--utt2session", "utt2session", "--whiten-share", 0.5, "--within-shrinkage", 0)
    assert "across sessions" in result.out
    assert read_backend("model.npz").backend.chosen.keys() == {"shrinkage"}
    write("utt2session", f"{IDS[0]} 1")
    assert f"no session for '{IDS[1]}'" in ivkit(*TRAIN, "--utt2session", "utt2session").err


def test_cosine_needs_no_training_and_adapting_centres_it(ivkit):
    assert ivkit("backend", "adapt", "cosine", "v.npz", "centred.npz").status == 0
    for model, vectors in (("cosine", VECTORS), ("centred.npz", VECTORS - VECTORS.mean(axis=0))):
        assert ivkit("backend", "score", model, *SCORE[3:]).out == "Scored 2 trials.\n"
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        assert_allclose(scores(), np.vecdot(unit[[99, 75]], unit[[80, 76]]), atol=1e-6)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "NaN"), (0, "zeros"), (1e-12, "zeros")])
def test_unusable_vectors_are_named_or_skipped_and_counted(ivkit, value, cause):
    broken = VECTORS.copy()
    broken[[3, 80]] = value
    np.savez("v.npz", ids=IDS, vectors=broken)
    for command in (SCORE, TRAIN, ("backend", "adapt", "model.npz", "v.npz", "adapted.npz")):
        result = ivkit(*command)
        assert (result.status, IDS[3] in result.err, cause in result.err) == (2, True, True)
        assert "Skipped 2 unusable vectors" in ivkit(*command, "--missing", "skip").out
    assert_allclose(scores(), BACKEND.score_pairs(VECTORS, VECTORS, [75], [76]), atol=1e-5)
    with pytest.raises(ValueError, match="row 0 of the test vectors is all zeros"):
        BACKEND.score_matrix(VECTORS, np.zeros((1, 6)))


def test_a_test_in_its_own_enrolment_is_reported(ivkit):
    write("enroll", f"a {IDS[75]} {IDS[76]}", f"b {IDS[80]}")
    write("trials", f"b {IDS[76]}", f"a {IDS[77]}")
    assert "own enrolment" not in ivkit(*SCORE, "--enroll", "enroll").out
    write("trials", f"b {IDS[76]}", f"a {IDS[76]}")
    assert "in 1 trials the test is part of the model's own enrolment" in ivkit(*SCORE, "--enroll", "enroll").out


def test_kaldis_names_for_a_side_match_nists(ivkit):
    write_vectors("v.npz", Vectors(["x_A", "y_B"], VECTORS[[99, 80]]))
    write("enroll", "m x.sph:a")
    write("trials", "m y:b")
    assert ivkit(*SCORE, "--enroll", "enroll").status == 0
    assert_allclose(scores(), BACKEND.score_pairs(VECTORS, VECTORS, [99], [80]), atol=1e-5)


def test_scoring_in_chunks_gives_the_same_scores(ivkit, monkeypatch):
    rng = np.random.default_rng(0)
    write("enroll", *(f"m{model} {' '.join(rng.choice(IDS, 1 + model % 9, replace=False))}" for model in range(20)))
    write("trials", *(f"m{rng.integers(20)} {rng.choice(IDS)}" for _ in range(200)))
    ivkit(*SCORE, "--enroll", "enroll")
    whole = scores()
    monkeypatch.setattr("ivkit.pipeline.embeddings.CHUNK_VALUES", 6 * 7)
    assert ivkit(*SCORE, "--enroll", "enroll").status == 0
    assert_allclose(scores(), whole, atol=1e-5)


def test_training_too_large_for_memory_is_named_before_it_starts(ivkit, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1e6))
    monkeypatch.setattr(Backend, "fit", None)
    result = ivkit(*TRAIN)
    assert (result.status, "GB of memory" in result.err) == (2, True)


def test_scores_never_replace_an_archive_or_a_list(ivkit):
    write_vectors("v.scp", Vectors(IDS, VECTORS))
    for output in ("v.ark", "utt2spk", "v.npz"):
        before = Path(output).read_bytes()
        assert ivkit("backend", "score", "model.npz", "v.scp", "trials", output).status == 2
        assert Path(output).read_bytes() == before


def test_real_vectors_of_another_network_are_named_and_a_new_domain_is_not(ivkit, data):
    named, rng = read_vectors(data / "embeddings/ge2e_core.npz"), np.random.default_rng(0)
    ids, vectors = named.ids[::5], named.vectors[::5].astype(np.float32)
    known = {path.name for path in (data / "LibriSpeech/dev-clean").iterdir()}
    write("utt2spk", *(f"{name} {name.split('-')[0]}" for name in ids if name.split("-")[0] in known))
    new = [name for name in ids if name.split("-")[0] not in known]
    write("trials", *(f"{first} {second} nontarget" for first, second in zip(new[:300], new[-300:], strict=True)))

    def run(command, vectors):
        write_vectors("v.npz", Vectors(ids, vectors))
        return ivkit(*command)

    assert run(TRAIN, vectors).status == 0
    assert run(SCORE, vectors).out == "Scored 300 trials.\n"
    shifted = vectors + vectors.std(axis=0) * (0.5 * rng.normal(size=256) + 0.5 * rng.normal(size=vectors.shape))
    assert run(SCORE, shifted).out == "Scored 300 trials.\n"
    result = run(SCORE, shifted + 3 * vectors.std(axis=0))
    assert (result.status, "backend adapt" in result.out, "extractor" in result.out) == (0, True, False)
    assert "another extractor" in run(SCORE, vectors[:, rng.permutation(256)]).out
    result = run(SCORE, np.resize(read_vectors(data / "formats/xvectors.ark").vectors, vectors.shape))
    assert "another extractor" in result.out + result.err


def test_scoring_starts_without_scikit_learn_or_scipy():
    script = (
        "import sys; from ivkit.pipeline.embeddings import score_trials; "
        "score_trials('model.npz', 'v.npz', 'trials', 'scores'); print({'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
