"""Likelihood ratios on recordings like and unlike the training speech. All the voices are synthetic."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from trust import CHANNELS, RATE, all_pairs, faults, sine, through

from ivkit.evaluation import cllr, min_cllr
from ivkit.features import limit_band, read_audio, synthesize_utterance
from ivkit.pipeline import FinishedRun, Verifier
from ivkit.pipeline.corpora import with_role
from ivkit.pipeline.model.calibration import within


@pytest.fixture(scope="module")
def model(demo_run):
    return Verifier.load(demo_run / "model.npz")


@pytest.fixture(scope="module")
def speech(strangers):
    return [read_audio(path, sample_rate=RATE) for path in sorted(strangers.rglob("*.wav"))]


def test_cllr_is_near_its_minimum_on_speech_like_the_training_speech(model, speech):
    llrs, labels = all_pairs(model, speech)
    assert cllr(llrs, labels) < min(0.6, min_cllr(llrs, labels) + 0.1)


@pytest.mark.parametrize("channel", CHANNELS)
def test_through_a_shared_channel_strangers_stay_apart_and_true_speakers_are_found(model, speech, channel):
    assert faults(*all_pairs(model, through(channel, speech))) == []


def test_a_model_that_always_answers_0_or_is_too_bold_fails_these_tests(model, speech):
    llrs, labels = all_pairs(model, through("horn", speech))
    assert faults(0 * llrs, labels) == ["Cllr is 1.00", "0 % of true speakers are found"]
    assert any("strangers" in fault for fault in faults(llrs + 5, labels))


def test_a_model_of_synthetic_voices_claims_little_about_real_ones(model, data):
    speakers = sorted(path for path in (data / "an4").iterdir() if path.is_dir())[::7]
    audio = [path for each in speakers for path in sorted(each.glob("*.opus"))[-3:]]
    assert faults(*all_pairs(model, audio)) == []


def test_more_speech_gives_no_less_evidence(model):
    def talk(speaker, session, seconds):
        takes = range(seconds // 4)
        return np.concatenate([synthesize_utterance(speaker, session, take, seconds=4, seed=7) for take in takes])

    known, same = model.enroll(model.embed([talk(each, 0, 4) for each in range(4)]), [1] * 4), np.eye(4, dtype=bool)
    short, long = (model.score(known, model.embed([talk(each, 1, length) for each in range(4)])) for length in (4, 240))
    assert long[same].min() > np.log(10) and long[same].mean() >= short[same].mean()
    assert cllr(long.ravel(), same.ravel()) <= cllr(short.ravel(), same.ravel()) + 0.02


def test_a_steady_tone_is_measured_and_a_band_or_hiss_is_no_tone(model, speech):
    hiss = speech[0] + 0.3 * speech[0].std() * np.random.default_rng(0).normal(size=len(speech[0]))
    audio = [*through("whistle", speech[:1]), speech[0], limit_band(speech[0], RATE, 300, 3400), hiss]
    tone, *others = model.embed(audio).measures.tone_db
    assert tone > 10 and max(others) < 1


def test_no_llr_passes_the_bounds_even_for_absurd_vectors(model, speech):
    embedded, (low, high) = model.embed(speech[:24]), model.calibration.bounds
    known, tests = model.enroll(embedded[range(12)], [1, 1, 10]), embedded[range(12, 24)]
    for vectors in (tests.vectors, -50 * tests.vectors, 50 * embedded.vectors[:12]):
        llrs = model.score(known, replace(tests, vectors=vectors))
        assert low <= llrs.min() < llrs.max() <= high
    assert high <= np.log1p((~model.calibration.labels).sum())


def test_within_keeps_the_middle_and_the_order_and_bends_the_last_unit():
    llrs = np.linspace(-12, 12, 241)
    bent = within(llrs, -4, 3)
    np.testing.assert_array_equal(bent[(llrs > -3) & (llrs < 2)], llrs[(llrs > -3) & (llrs < 2)])
    assert (np.diff(bent) > 0).all()
    assert within(np.array([-1e9, -4, 3, 1e9]), -4, 3) == pytest.approx([-4, -4 + 1 / np.e, 3 - 1 / np.e, 3])


def test_speech_beyond_the_calibrations_reach_gets_no_ratio(demo_run, model, speech, ivkit, tmp_path):
    """The model is as the run saved it. It gets the two oddest of some recordings through a broken intercom."""
    band = [limit_band(each, RATE, 600, 1200, 8) for each in speech[::2]]
    harsh = [*(each**3 for each in band), *(each + each.std() * (sine(each, 20) + sine(each, 3990)) for each in band)]
    harsh = [(0.5 * each / np.abs(each).max()).astype(np.float32) for each in harsh]
    embedded, refused = model.embed_usable(harsh)
    usable = [each for place, each in enumerate(harsh) if place not in refused]
    for name, row in zip(
        "ab", np.argsort(-model.calibration.reference.describe(embedded.measures).unseen), strict=False
    ):
        soundfile.write(tmp_path / f"{name}.wav", usable[row], RATE, "FLOAT")
    command = ("verify", demo_run / "model.npz", "--enroll", tmp_path / "a.wav", "--test", tmp_path / "b.wav")
    text, answer = ivkit(*command).out, json.loads(ivkit(*command, "--json").out)
    assert text.startswith("no likelihood ratio, and no decision")
    assert "ivkit adapt" in text
    assert (answer["llr"], answer["decision"]) == (0, None)


def test_a_model_accepts_its_own_training_speakers(demo_run, model):
    rows = with_role(FinishedRun(demo_run).utterances, "plda").sort("id").group_by("session", maintain_order=True)
    llrs, labels = all_pairs(model, rows.first()["path"].to_list()[:60], per_speaker=4)
    assert np.mean(llrs[labels] > 0) > 0.9


def test_narrow_bounds_are_a_caution(model):
    assert not model.calibration.cautions
    assert "from 1/20.1 to 1.5" in replace(model.calibration, bounds=(-3, 0.4)).cautions[0]
