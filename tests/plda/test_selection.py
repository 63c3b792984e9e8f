"""The automatic choice of whitening and shrinkage, and a cohort that holds the people who are enrolled."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plda_reference import draw, equal_error_rate, random_model

from ivkit.plda import Backend
from ivkit.plda.normalization import cohort_moments
from ivkit.plda.selection import _folds

PAPERS = {"whiten": True, "shrinkage": 0, "within_shrinkage": 0}
VECTORS, SPEAKERS, _ = draw(np.random.default_rng(0), random_model(np.random.default_rng(1), 20, 20), [12] * 12)


def eer(backend, pairs):
    return equal_error_rate(backend.score_matrix(pairs[::2], pairs[1::2]), np.eye(len(pairs) // 2, dtype=bool))


@pytest.mark.parametrize(
    ("dim", "rank", "counts"), [(30, 8, [8] * 200), (40, 40, [10] * 70), (40, 5, [30] * 30), (60, 60, [3] * 100)]
)
def test_choice_is_no_worse_than_the_papers_on_vectors_drawn_from_plda(dim, rank, counts):
    rng = np.random.default_rng(0)
    truth = random_model(rng, dim, rank)
    truth = replace(truth, loading=0.6 * truth.loading)
    (vectors, speakers, _), pairs = draw(rng, truth, counts), draw(rng, truth, [2] * 300)[0]
    assert eer(Backend().fit(vectors, speakers), pairs) <= 1.05 * eer(Backend(**PAPERS).fit(vectors, speakers), pairs)


def test_choice_on_real_neural_vectors_beats_the_papers_and_a_centred_cosine(data):
    stored = np.load(data / "embeddings/ge2e_core.npz")
    vectors, speakers = stored["vectors"], np.array([name.split("-")[0] for name in stored["ids"]])

    def among(*subsets):
        return np.isin(
            speakers, [path.name for subset in subsets for path in (data / "LibriSpeech" / subset).iterdir()]
        )

    training, tests = among("dev-clean", "train-clean-5"), np.flatnonzero(among("test-clean"))[::4]
    auto, papers, cosine = (
        1 - Backend(**options).fit(vectors[training], speakers[training]).score(vectors[tests], speakers[tests])
        for options in ({}, PAPERS, {"scorer": "cosine", "whiten": False})
    )
    assert auto < min(cosine, 0.7 * papers)


def test_chosen_values_are_reported_and_give_the_same_model_again():
    backend = Backend().fit(VECTORS, SPEAKERS)
    assert backend.chosen_.keys() == PAPERS.keys()
    assert f"shrinkage={backend.chosen_['shrinkage']:g}" in backend.notes_[-1]
    again = Backend(**backend.chosen_).fit(VECTORS, SPEAKERS)
    assert (again.chosen_, again.notes_) == ({}, backend.notes_[:-1])
    assert_allclose(again.score_matrix(VECTORS, VECTORS), backend.score_matrix(VECTORS, VECTORS))


def test_given_values_are_obeyed():
    backend = Backend(whiten=False, shrinkage=0).fit(VECTORS, SPEAKERS)
    assert backend.chosen_.keys() == {"within_shrinkage"}
    assert_allclose(backend.trained_.preprocessing.projection, np.eye(20))
    assert backend.trained_.plda.loading.shape == (20, 11)


@pytest.mark.parametrize(
    ("sessions", "words"),
    [(np.arange(144) % 3, "across sessions"), (SPEAKERS, "inside one session"), (None, "inside one session")],
)
def test_the_note_says_whether_trials_crossed_sessions(sessions, words):
    assert words in Backend().fit(VECTORS, SPEAKERS, sessions=sessions).notes_[-1]


def test_three_speakers_get_the_papers_back_end():
    assert Backend().fit(VECTORS[:36], SPEAKERS[:36]).chosen_ == PAPERS


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_speakers_and_sessions_apart_whatever_their_names(seed):
    rng = np.random.default_rng(seed)
    speakers = rng.integers(20, size=600)
    sessions = 10 * speakers + rng.integers(1 + speakers % 7)
    folds, renamed = list(_folds(speakers, sessions)), _folds(19 - speakers, 500 - sessions)
    assert len(folds) == 4
    for fold, other in zip(folds, renamed, strict=True):
        assert np.array_equal(fold.tests, other.tests)
        assert not set(speakers[fold.training]) & set(speakers[fold.tests])
        assert fold.targets.any()
        for rows, targets, nontargets in zip(fold.models, fold.targets, fold.nontargets, strict=True):
            assert {*speakers[rows], *speakers[fold.tests[targets]]} == {speakers[rows[0]]}
            assert not set(sessions[rows]) & set(sessions[fold.tests[targets | nontargets]])


def test_adaptive_s_norm_treats_its_own_training_speakers_like_strangers():
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(227, 1, 60)) + rng.normal(size=(227, 42, 60))).astype(np.float32)
    backend = Backend(normalization="adaptive").fit(vectors[:27, 2:].reshape(-1, 60), np.arange(27 * 40) // 40).trained_
    unaware, members, strangers = replace(backend, cohort_speakers=None), vectors[:27], vectors[27:]

    def targets(backend, people):
        return np.diag(backend.score_matrix(people[:, 0], people[:, 1]))

    threshold = np.quantile(targets(backend, strangers), 0.25)
    assert (targets(unaware, members) < threshold).mean() > 0.7
    assert (targets(backend, members) < threshold).mean() < 0.35  # The strangers' share is 0.25.
    pairs = strangers[:, :2].reshape(-1, 60)
    assert eer(backend, pairs) <= eer(unaware, pairs) + 0.002


@pytest.mark.parametrize("top", [5, 38, 40])
def test_only_a_speaker_who_stands_out_leaves_the_cohort(top):
    speakers = np.arange(40) % 10
    stranger = speakers + np.linspace(0, 0.1, 40)
    member = stranger + 20 * (speakers == 3)
    kept = np.sort(stranger)[-top:], np.sort(member[speakers != 3])[-top:]
    moments = cohort_moments(np.stack([stranger, member]), top, speakers)
    assert_allclose(moments.T, [(scores.mean(), scores.std()) for scores in kept])


def test_choice_keeps_the_rank_of_a_multichannel_model():
    channels = np.arange(len(VECTORS)) % 2
    assert Backend(rank=4).fit(VECTORS, SPEAKERS).chosen_["shrinkage"] > 0
    backend = Backend(rank=4).fit(VECTORS, SPEAKERS, channels)
    assert backend.chosen_["shrinkage"] == 0
    assert backend.trained_.plda.loading.shape[1] == 4
    assert Backend(rank=4, shrinkage=0.5).fit(VECTORS, SPEAKERS, channels).trained_.plda.loading.shape[1] == 20
