import numpy as np
import pytest
from numpy.testing import assert_allclose
from plda_reference import draw, random_model
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from ivkit.errors import InputError
from ivkit.plda import Backend

TRUTH = random_model(np.random.default_rng(0), 12, 12)
VECTORS, SPEAKERS, _ = draw(np.random.default_rng(1), TRUTH, [8] * 40)
NEW, NEW_SPEAKERS, _ = draw(np.random.default_rng(2), TRUTH, [4] * 50)
PAPERS = {"whiten": True, "shrinkage": 0, "within_shrinkage": 0}


def fixed(**settings):
    return Backend(**PAPERS | settings)


def self_scores(backend, vectors=NEW):
    return backend.score_matrix(vectors[:10], vectors)


@pytest.mark.parametrize("reduction", [{}, {"lda_dim": 5}, {"reduce_dim": 5}])
def test_preprocessing_centres_whitens_and_normalises(reduction):
    white = fixed(length_norm=False, **reduction).fit_transform(VECTORS, SPEAKERS)
    assert_allclose(white.mean(axis=0), 0, atol=1e-12)
    assert_allclose(np.cov(white.T, bias=True), np.eye(5 if reduction else 12), atol=1e-10)
    assert_allclose(np.linalg.norm(Backend(**reduction).fit_transform(VECTORS, SPEAKERS), axis=1), 1)


def test_every_step_can_be_switched_off():
    backend = Backend(center=False, whiten=False, length_norm=False)
    assert_allclose(backend.fit_transform(VECTORS, SPEAKERS), VECTORS)


def test_whitening_alone_leaves_plda_scores_unchanged():
    plain, white = (fixed(whiten=whiten, length_norm=False).fit(VECTORS, SPEAKERS) for whiten in (False, True))
    assert_allclose(self_scores(white), self_scores(plain), atol=1e-8)


def test_units_of_columns_and_order_of_vectors_do_not_matter():
    units, order = np.logspace(-6, 6, 12), np.random.default_rng(0).permutation(len(VECTORS))
    changed = fixed().fit(VECTORS[order] * units, SPEAKERS[order].astype(str))
    assert_allclose(self_scores(changed, NEW * units), self_scores(fixed().fit(VECTORS, SPEAKERS)), atol=1e-7)


def test_lda_finds_scikit_learns_directions():
    ours = Backend(lda_dim=4, whiten=False, length_norm=False).fit_transform(VECTORS, SPEAKERS)
    theirs = LinearDiscriminantAnalysis(n_components=4).fit_transform(VECTORS, SPEAKERS)
    assert_allclose(np.abs(np.corrcoef(ours.T, theirs.T)[:4, 4:]), np.eye(4), atol=1e-8)


def test_reduction_by_plda_gives_the_speaker_factors_posterior_mean():
    settings = {"whiten": False, "length_norm": False}
    model = fixed(rank=4, **settings).fit(VECTORS, SPEAKERS).trained_.plda
    projection = np.linalg.solve(model.covariances[0], model.loading)
    expected = (NEW - VECTORS.mean(axis=0)) @ projection @ np.linalg.inv(np.eye(4) + model.loading.T @ projection)
    reduced = Backend(reduce_dim=4, **settings).fit(VECTORS, SPEAKERS).transform(NEW)
    assert_allclose(reduced @ reduced.T, expected @ expected.T, atol=1e-8)  # Factors are defined up to a rotation.


def test_reduction_is_limited_by_the_speakers_and_says_so():
    backend = Backend(reduce_dim=400).fit(VECTORS[:48], SPEAKERS[:48])
    assert backend.transform(NEW).shape == (200, 5)
    assert "rank 5, not 400" in backend.notes_[0]


@pytest.mark.parametrize("settings", [{}, {"whiten": False}, {"lda_dim": 15}, {"reduce_dim": 15}, {"shrinkage": 0.5}])
@pytest.mark.parametrize("each", [2, 3, 4])
def test_fewer_vectors_than_dimensions_still_separates_new_speakers(settings, each):
    rng = np.random.default_rng(each)
    truth = random_model(rng, 60, 10)
    backend = Backend(**settings).fit(*draw(rng, truth, [each] * 20)[:2])
    assert "% scaled identity" in " ".join(backend.notes_)
    assert backend.score(*draw(rng, truth, [4] * 50)[:2]) > 0.8


@pytest.mark.parametrize("whiten", [False, True])
def test_constant_and_duplicated_columns_change_nothing_and_the_rank_is_reported(whiten):
    def padded(vectors):
        return np.column_stack([vectors, np.full(len(vectors), 0.1), vectors[:, 3]])

    settings = {"whiten": whiten, "length_norm": whiten}
    backend = fixed(**settings).fit(padded(VECTORS), SPEAKERS)
    assert "rank 12 in 14 dimensions" in backend.notes_[0]
    assert_allclose(self_scores(backend, padded(NEW)), self_scores(fixed(**settings).fit(VECTORS, SPEAKERS)), atol=1e-7)


def test_column_that_is_constant_within_speakers_is_regularised():
    backend = Backend(length_norm=False).fit(np.column_stack([VECTORS, SPEAKERS % 2]), SPEAKERS)
    assert "no speaker varies in some directions" in backend.notes_[0]
    assert backend.score(np.column_stack([NEW, NEW_SPEAKERS % 2]), NEW_SPEAKERS) > 0.9


@pytest.mark.parametrize("seed", range(60))
def test_any_small_training_set_and_settings_give_finite_scores(seed):
    rng = np.random.default_rng(seed)
    dim = rng.integers(1, 12)
    vectors, speakers, channels = draw(rng, random_model(rng, dim, 1, 2), [2, *rng.integers(1, 6, rng.integers(1, 9))])
    switches = {name: bool(rng.integers(2)) for name in ("center", "whiten", "length_norm", "renormalize")}
    choices = [{}, {"lda_dim": 1}, {"reduce_dim": 3}, {"shrinkage": 1.0}, {"normalization": "adaptive"}, {"rank": 99}]
    backend = Backend(**switches, **choices[seed % 6]).fit(vectors, speakers, channels if rng.integers(2) else None)
    assert np.isfinite(Backend.from_state(backend.state()).score_matrix([vectors[:2], vectors], vectors)).all()


def test_cosine_needs_no_repeated_speakers():
    backend = Backend(scorer="cosine").fit(VECTORS, None)
    assert_allclose(self_scores(backend), backend.transform(NEW[:10]) @ backend.transform(NEW).T)


@pytest.mark.parametrize(
    ("settings", "vectors", "speakers", "message"),
    [
        ({}, VECTORS, np.arange(320), "each of the 320 training speakers has one recording"),
        ({}, VECTORS[SPEAKERS * 8], SPEAKERS, "only copies of one vector"),
        ({}, VECTORS, np.zeros(320), "at least 2 training speakers"),
        ({}, np.ones((320, 3)), SPEAKERS, "are the same"),
        ({}, np.where(np.arange(320)[:, None] == 7, np.inf, VECTORS), SPEAKERS, "row 7 .* infinity"),
        ({}, VECTORS, SPEAKERS[1:], "one for each of 320"),
        ({}, VECTORS[:3], ["a", None, "b"], "vector 1 has no speaker"),
        ({}, VECTORS[0], SPEAKERS, "Reshape"),
        ({}, np.ones((2, 9000)), [0, 1], "limit is 8192"),
        ({"lda_dim": 5}, VECTORS[:40], SPEAKERS[:40], "lda_dim is 5, but 5 training speakers allow at most 4"),
        ({"lda_dim": 13}, VECTORS, SPEAKERS, "at most 12"),
        ({"lda_dim": 2, "reduce_dim": 2}, VECTORS, SPEAKERS, "only one"),
        ({"rank": 0}, VECTORS, SPEAKERS, "rank is 0"),
        ({"shrinkage": 1.5}, VECTORS, SPEAKERS, "between 0 and 1"),
        ({"scorer": "cos"}, VECTORS, SPEAKERS, "plda, cosine"),
    ],
)
def test_bad_training_input_is_named(settings, vectors, speakers, message):
    with pytest.raises(InputError, match=message):
        Backend(**settings).fit(vectors, speakers)


def test_adaptation_lowers_the_eer_after_a_domain_shift():
    rng = np.random.default_rng(3)
    offset, nuisance = 3 * rng.normal(size=12), 1.5 * rng.normal(size=(2, 12))

    def shifted(vectors):
        return vectors + offset + rng.normal(size=(len(vectors), 2)) @ nuisance

    backend, unlabelled, new = Backend().fit(VECTORS, SPEAKERS), shifted(draw(rng, TRUTH, [1] * 500)[0]), shifted(NEW)
    before = 1 - backend.score(new, NEW_SPEAKERS)
    recentred = 1 - backend.adapt(unlabelled, within_share=0, between_share=0).score(new, NEW_SPEAKERS)
    adapted = 1 - backend.adapt(unlabelled).score(new, NEW_SPEAKERS)
    assert adapted < 0.8 * min(before, recentred)
    assert 1 - backend.score(new, NEW_SPEAKERS) == before


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_scikit_learns_estimator_checks():
    check_estimator(Backend())


def test_training_in_blocks_and_from_float32_gives_the_same_model(monkeypatch):
    vectors = (VECTORS + 100).astype(np.float32)
    whole = fixed(lda_dim=8).fit(vectors.astype(np.float64), SPEAKERS)
    monkeypatch.setattr("ivkit.plda.moments.BLOCK_VALUES", 100)
    assert_allclose(self_scores(fixed(lda_dim=8).fit(vectors, SPEAKERS), NEW + 100), self_scores(whole, NEW + 100))


def test_partial_whitening_whitens_a_mix_with_the_identity():
    projection = fixed(whiten=0.25).fit(VECTORS, SPEAKERS).trained_.preprocessing.projection
    covariance = np.cov(VECTORS.T, bias=True)
    mix = 0.25 * covariance + 0.75 * np.trace(covariance) / 12 * np.eye(12)
    assert_allclose(projection.T @ mix @ projection, np.eye(12), atol=1e-10)


def test_works_in_a_pipeline_with_clone_and_group_folds():
    pipeline = clone(make_pipeline(StandardScaler(), Backend(rank=10)))
    assert cross_val_score(pipeline, VECTORS, SPEAKERS, groups=SPEAKERS, cv=GroupKFold(4)).min() > 0.8
    search = GridSearchCV(pipeline, {"backend__rank": np.array([1, 12])}, cv=GroupKFold(2))
    assert search.fit(VECTORS, SPEAKERS, groups=SPEAKERS).best_params_ == {"backend__rank": 12}


@pytest.mark.parametrize("settings", [{"lda_dim": 6, "normalization": "adaptive"}, {"scorer": "cosine"}])
def test_state_restores_scores_and_parameters(settings):
    backend = Backend(**settings).fit(VECTORS, SPEAKERS, SPEAKERS % 2)
    restored = Backend.from_state(backend.state())
    assert (restored.get_params(), restored.notes_) == (backend.get_params(), backend.notes_)
    assert restored.chosen_ == backend.chosen_
    assert_allclose(self_scores(restored), self_scores(backend), atol=1e-9)


def test_damaged_state_is_named():
    state = Backend(normalization="s-norm").fit(VECTORS, SPEAKERS).state()
    assert {"cohort_speakers", "domain_mean", "chosen_whiten"} < state.keys()
    for key in state.keys() - {"notes", "parameters"}:
        for wrong in (np.full(state[key].shape, np.nan), np.zeros((0, 3)), np.array("text"), np.ones((13, 2, 2))):
            with pytest.raises(InputError, match="damaged"):
                Backend.from_state({**state, key: wrong})
    for change in ({"covariances": -state["covariances"]}, {"parameters": np.array("[")}):
        with pytest.raises(InputError, match="damaged"):
            Backend.from_state(state | change)
