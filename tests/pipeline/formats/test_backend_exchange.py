"""Models and vectors going to and coming from Kaldi and pyannote."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plda_reference import as_backend, draw, random_model
from scipy.linalg import eigh
from scipy.stats import norm

from ivkit.errors import InputError
from ivkit.pipeline.embeddings import adapt_backend, export_backend, score_trials, train_backend
from ivkit.pipeline.formats.backends import read_backend
from ivkit.pipeline.formats.diarization import write_diarization
from ivkit.pipeline.formats.kaldi import read_matrix
from ivkit.pipeline.formats.kaldi_plda import read_kaldi_plda, write_kaldi_plda
from ivkit.pipeline.formats.vectors import Vectors, read_vectors, write_vectors
from ivkit.plda import Backend

needs_kaldi = pytest.mark.skipif(not shutil.which("ivector-plda-scoring"), reason="needs Kaldi's programs on PATH")

VECTORS, SPEAKERS, _ = draw(np.random.default_rng(0), random_model(np.random.default_rng(1), 10, 10), [9] * 8)
IDS = [f"u{row:02}" for row in range(72)]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_vectors("v.scp", Vectors(IDS, VECTORS.astype(np.float32)))
    write_vectors("new.ark", Vectors(IDS, (VECTORS * np.linspace(0.5, 2, 10) + 1).astype(np.float32)))
    lists = {
        "utt2spk": [f"{name} s{speaker}" for name, speaker in zip(IDS, SPEAKERS, strict=True)],
        "spk2utt": [f"s{speaker} {' '.join(IDS[9 * speaker : 9 * speaker + 9])}" for speaker in range(8)],
        "enroll": ["m1 u00", "m2 u10 u11 u12"],
        "pairs": [f"{model} {test}" for model in IDS[:3] for test in IDS[3:]],
        "trials": [f"{model} {test}" for model in ("m1", "m2") for test in IDS],
    }
    for name, lines in lists.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n")


def shell(script):
    result = subprocess.run(["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def assert_scores_match_kaldis():
    assert_allclose(np.loadtxt("ours", usecols=2), np.loadtxt("theirs", usecols=2), rtol=0, atol=1e-3)


def diagonal_llr(psi, mean, count, test):
    """Ioffe's predictive form, which Kaldi computes: `mean` averages `count` enrolment vectors."""
    same = norm(count * psi / (count * psi + 1) * mean, np.sqrt(1 + psi / (count * psi + 1)))
    return np.sum(same.logpdf(test) - norm(0, np.sqrt(1 + psi)).logpdf(test))


def test_kaldi_model_is_scored_by_kaldis_formulas(tmp_path):
    mean, transform, psi = np.array([1, -1]), np.array([[2, 0.5], [-1, 3]]), np.array([4, 0.25])
    (tmp_path / "text").write_text("<Plda>  [ 1 -1 ]\n [\n  2 0.5 \n  -1 3 ]\n [ 4 0.25 ]\n</Plda> ")

    def normalized(vector, count):
        projected = transform @ (vector - mean)
        return projected / np.sqrt(np.mean(projected**2 / (psi + 1 / count)))

    own, test = VECTORS[:3, :2], VECTORS[20, :2]
    expected = diagonal_llr(psi, normalized(own.mean(axis=0), 3), 3, normalized(test, 1))
    assert_allclose(read_kaldi_plda("text").score_matrix([own], [test], rule="multi-session"), [[expected]])


def test_exported_kaldi_files_hold_the_whole_chain():
    train_backend("v.ark", "utt2spk", "model.npz", lda_dim=6, rank=4)
    export_backend("model.npz", "out", to="kaldi")
    projected = (VECTORS - read_matrix("out/mean.vec")) @ read_matrix("out/transform.mat").T
    projected *= np.sqrt(6) / np.linalg.norm(projected, axis=1, keepdims=True)
    scores = as_backend(read_kaldi_plda("out/plda").plda).score_matrix(projected, projected)
    assert_allclose(scores, read_backend("model.npz").backend.score_matrix(VECTORS, VECTORS), atol=1e-8)


@pytest.mark.parametrize("settings", [{"lda_dim": 6}, {}])
def test_diarisation_files_give_our_scores_through_the_loaders_steps(settings):
    train_backend("v.ark", "utt2spk", "model.npz", **settings)
    export_backend("model.npz", "out", to="pyannote")
    first, second = np.load("out/xvec_transform.npz"), np.load("out/plda.npz")
    assert (set(first), set(second)) == ({"mean1", "lda", "mean2"}, {"mu", "tr", "psi"})

    def normalized(vectors):
        return vectors / np.sqrt(np.mean(vectors**2, axis=1, keepdims=True))

    within = np.linalg.inv(second["tr"].T @ second["tr"])
    psi, basis = eigh(np.linalg.inv(second["tr"].T @ np.diag(1 / second["psi"]) @ second["tr"]), within)
    assert psi.min() > 0
    latent = (normalized(normalized(VECTORS - first["mean1"]) @ first["lda"] - first["mean2"]) - second["mu"]) @ basis
    expected = read_backend("model.npz").backend.score_matrix(VECTORS[:1], VECTORS[:20])[0]
    assert_allclose([diagonal_llr(psi, latent[0], 1, test) for test in latent[:20]], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"), [({"scorer": "cosine"}, "cosine"), ({"length_norm": False}, "length")]
)
def test_back_end_that_diarisation_cannot_express_is_named(settings, message):
    train_backend("v.ark", "utt2spk", "model.npz", **settings)
    with pytest.raises(InputError, match=message):
        export_backend("model.npz", "out", to="pyannote")


@needs_kaldi
@pytest.mark.parametrize("binary", ["true", "false"])
@pytest.mark.parametrize("length_norm", [True, False])
def test_scores_of_a_model_trained_by_kaldi_match_kaldis(binary, length_norm):
    scoring = f"ivector-plda-scoring --normalize-length={str(length_norm).lower()}"
    shell(f"""
        ivector-compute-plda --binary={binary} ark:spk2utt scp:v.scp plda
        {scoring} plda ark:v.ark ark:v.ark pairs theirs""")
    score_trials("plda", "v.ark", "pairs", "ours", kaldi_length_norm=length_norm)
    assert_scores_match_kaldis()
    shell(f"""
        ivector-mean ark:enroll ark:v.ark ark:models ark,t:counts
        {scoring} --num-utts=ark:counts plda ark:models ark:v.ark trials theirs""")
    score_trials(
        "plda", "v.ark", "trials", "ours", enroll="enroll", rule="multi-session", kaldi_length_norm=length_norm
    )
    assert_scores_match_kaldis()


@needs_kaldi
def test_kaldi_gives_our_scores_with_our_exported_model():
    train_backend("v.ark", "utt2spk", "model.npz")
    export_backend("model.npz", ".", to="kaldi")
    score_trials("model.npz", "v.ark", "pairs", "ours")
    shell("""
        ivector-subtract-global-mean mean.vec ark:v.ark ark:- | transform-vec transform.mat ark:- ark:- |
            ivector-normalize-length ark:- ark:ready.ark
        ivector-plda-scoring --normalize-length=false plda ark:ready.ark ark:ready.ark pairs theirs""")
    assert_scores_match_kaldis()


@needs_kaldi
@pytest.mark.parametrize("binary", ["true", "false"])
def test_kaldis_whole_back_end_gives_kaldis_scores_and_goes_back(binary):
    ready = """ready() { ivector-subtract-global-mean $1/mean.vec $2 ark:- |
        transform-vec $1/transform.mat ark:- ark:- | ivector-normalize-length ark:- ark:$3; }"""
    shell(f"""{ready}
        mkdir k; ivector-mean --binary={binary} ark:v.ark k/mean.vec
        ivector-compute-lda --binary={binary} --dim=6 ark:v.ark ark:utt2spk k/transform.mat
        ready k ark:v.ark ready; ivector-compute-plda --binary={binary} ark:spk2utt ark:ready k/plda
        ivector-mean ark:enroll ark:v.ark ark:means ark,t:counts; ready k ark:means models
        ivector-plda-scoring --num-utts=ark:counts k/plda ark:models ark:ready trials theirs""")
    score_trials("k", "v.ark", "trials", "ours", enroll="enroll", rule="multi-session")
    assert_scores_match_kaldis()
    with pytest.raises(InputError, match="name their folder"):
        score_trials("k/plda", "v.ark", "pairs", "ours")

    score_trials("k", "v.ark", "pairs", "ours")
    commands = export_backend("k", "back", to="kaldi")[1:]
    shell("\n".join(["cp v.ark back/vectors.ark; cp pairs back; cd back", *commands, "cp scores ../theirs"]))
    assert_scores_match_kaldis()


@pytest.mark.parametrize("settings", [{}, {"lda_dim": 5}, {"length_norm": False}])
def test_our_export_for_kaldi_comes_back_with_the_same_scores(settings):
    train_backend("v.ark", "utt2spk", "model.npz", **settings)
    export_backend("model.npz", "out", to="kaldi")
    for model, scores in (("model.npz", "ours"), ("out", "theirs")):
        score_trials(model, "v.ark", "trials", scores, enroll="enroll")
    assert_scores_match_kaldis()


@pytest.mark.parametrize(("to", "name"), [("kaldi", "plda"), ("kaldi", "mean.vec"), ("pyannote", "plda.npz")])
def test_export_replaces_only_its_own_files(tmp_path, to, name):
    for rank in (2, 3):
        train_backend("v.ark", "utt2spk", "model.npz", rank=rank)
        export_backend("model.npz", "out", to=to)
    (tmp_path / "out" / name).write_text("[ 1 2 ]")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    train_backend("v.ark", "utt2spk", "model.npz", lda_dim=4)
    with pytest.raises(InputError, match=f"would replace .*{name}"):
        export_backend("model.npz", "out", to=to)
    assert before == {path: path.read_bytes() for path in before}


def test_raw_vectors_given_to_a_kaldi_plda_are_named(tmp_path):
    write_vectors("raw.ark", Vectors(IDS, VECTORS + 8))
    train_backend("raw.ark", "utt2spk", "model.npz")
    export_backend("model.npz", "out", to="kaldi")
    (tmp_path / "out/plda").rename("alone")
    try:
        said = " ".join(score_trials("alone", "raw.ark", "pairs", "ours"))
    except InputError as error:
        said = str(error)
    assert "mean.vec" in said


def test_a_published_kaldi_plda_notices_vectors_that_were_not_normalised(data):
    vectors = read_vectors(data / "formats/xvectors.ark").vectors[:72, :128]
    write_vectors("raw.ark", Vectors(IDS, vectors))
    assert "Warning" in " ".join(score_trials(data / "formats/kaldi.plda", "raw.ark", "pairs", "ours"))


def test_diarisation_loader_gets_positive_variances_without_whitening():
    rng = np.random.default_rng(0)
    vectors, speakers, _ = draw(rng, random_model(rng, 40, 40), [20] * 10)
    mixed = vectors * np.logspace(0, -4.5, 40) @ np.linalg.qr(rng.normal(size=(40, 40))).Q
    backend = Backend(whiten=False, shrinkage=0, within_shrinkage=0).fit(mixed, speakers).trained_
    write_diarization("out", backend)
    stored = np.load("out/plda.npz")
    within = np.linalg.inv(stored["tr"].T @ stored["tr"])
    psi = eigh(np.linalg.inv((stored["tr"].T / stored["psi"]) @ stored["tr"]), within, eigvals_only=True)
    assert_allclose(psi[::-1], stored["psi"], rtol=1e-3)


@needs_kaldi
def test_adaptation_matches_kaldis():
    write_kaldi_plda(".", as_backend(random_model(np.random.default_rng(1), 10, 10)))
    shell("""
        ivector-adapt-plda --within-covar-scale=0.75 --between-covar-scale=0.25 plda ark:new.ark adapted
        ivector-plda-scoring adapted ark:new.ark ark:new.ark pairs theirs""")
    adapt_backend("plda", "new.ark", "adapted.npz")
    score_trials("adapted.npz", "new.ark", "pairs", "ours")
    assert_scores_match_kaldis()


@needs_kaldi
@pytest.mark.parametrize("method", [2, 3, 5])
def test_we_read_kaldis_text_vectors_and_compressed_matrices(tmp_path, method):
    (tmp_path / "feats.txt").write_text("a [\n" + "\n".join(" ".join(map(str, row)) for row in VECTORS) + " ]\n")
    shell(f"""
        copy-vector scp:v.scp ark,t,scp:text.ark,text.scp
        copy-feats --compress=true --compression-method={method} ark:feats.txt ark:small.ark
        copy-feats ark:small.ark ark:plain.ark""")
    for name in ("text.ark", "text.scp"):
        assert_allclose(read_vectors(name).vectors, VECTORS, atol=1e-5)
    assert_allclose(read_matrix("small.ark:2"), read_matrix("plain.ark:2"), atol=1e-5)
