"""Likelihood ratios on recordings like and unlike the training speech. All the voices are synthetic."""

import json
from dataclasses import replace

import numpy as np
import pytest

from ivkit.evaluation import cllr, min_cllr
from ivkit.features import apply_codec, read_audio
from ivkit.pipeline import FinishedRun, Verifier
from ivkit.pipeline.corpora import with_role
from ivkit.pipeline.corpora.synthetic import write_wav
from ivkit.pipeline.model.calibration import within

RATE = 8000


def resonance(samples, *hz):
    frequencies = np.fft.rfftfreq(len(samples), 1 / RATE)
    gains = 0.05 + sum(1 / (1 + ((frequencies - each) / 80) ** 2) for each in hz)
    return np.fft.irfft(np.fft.rfft(samples) * gains, len(samples))


# The calibration simulates none of these.
CHANNELS = {
    "horn": lambda x: resonance(x, 700, 1900),
    "tremolo": lambda x: x * (1 + 0.8 * np.sin(2 * np.pi * 30 * np.arange(len(x)) / RATE)),
    "whistle": lambda x: x + 0.3 * x.std() * np.sin(2 * np.pi * 1300 * np.arange(len(x)) / RATE),
    "rectifier": lambda x: x + 0.8 * np.abs(x),
    "mp3": lambda x: apply_codec(x, RATE, "mp3", 8),
}


@pytest.fixture(scope="module")
def model(demo_run):
    return Verifier.load(demo_run / "model.npz")


@pytest.fixture(scope="module")
def speech(strangers):
    return [read_audio(path, sample_rate=RATE) for path in sorted(strangers.rglob("*.wav"))]


def all_pairs(model, audio, per_speaker=3):
    embedded, speakers = model.embed(audio), np.arange(len(audio)) // per_speaker
    llrs, apart = model.score(model.enroll(embedded, [1] * len(audio)), embedded), ~np.eye(len(audio), dtype=bool)
    return llrs[apart], (speakers[:, None] == speakers)[apart]


def test_cllr_is_near_its_minimum_on_speech_like_the_training_speech(model, speech):
    llrs, labels = all_pairs(model, speech)
    assert cllr(llrs, labels) < min(0.6, min_cllr(llrs, labels) + 0.1)


@pytest.mark.parametrize("channel", CHANNELS)
def test_strangers_who_share_an_unseen_channel_do_not_pass_for_one_person(model, speech, channel):
    llrs, labels = all_pairs(model, [CHANNELS[channel](each).astype(np.float32) for each in speech])
    assert cllr(llrs, labels) <= 1
    assert np.mean(llrs[~labels] > np.log(10)) <= 0.05
    assert np.mean(llrs[~labels] > np.log(100)) <= 0.005


def test_a_model_of_synthetic_voices_claims_nothing_about_real_ones(model, data):
    speakers = sorted(path for path in (data / "an4").iterdir() if path.is_dir())[::7]
    llrs, labels = all_pairs(model, [path for each in speakers for path in sorted(each.glob("*.opus"))[-3:]])
    assert cllr(llrs, labels) <= 1.02
    assert np.mean(llrs[~labels] > np.log(10)) <= 0.05


def test_no_llr_passes_the_bounds_even_for_absurd_vectors(model, speech):
    embedded, (low, high) = model.embed(speech[:12]), model.calibration.bounds
    for tests in (embedded, replace(embedded, vectors=-50 * embedded.vectors), replace(embedded, measures={})):
        llrs = model.score(model.enroll(embedded, [1, 1, 10]), tests)
        assert low <= llrs.min() <= llrs.max() <= high
    assert high <= np.log1p((~model.calibration.labels).sum())


def test_within_keeps_the_middle_and_the_order_and_bends_the_last_unit():
    llrs = np.linspace(-12, 12, 241)
    bent = within(llrs, -4, 3)
    np.testing.assert_array_equal(bent[(llrs > -3) & (llrs < 2)], llrs[(llrs > -3) & (llrs < 2)])
    assert (np.diff(bent) > 0).all()
    assert within(np.array([-1e9, -4, 3, 1e9]), -4, 3) == pytest.approx([-4, -4 + 1 / np.e, 3 - 1 / np.e, 3])


def test_speech_beyond_the_calibrations_reach_gets_no_ratio(demo_run, speech, ivkit, tmp_path):
    # The calibration reaches almost anything that passes for speech, so here its reach is cut short.
    model = Verifier.load(demo_run / "model.npz")
    replace(model, calibration=replace(model.calibration, reach=(2.0, 0.5))).save(tmp_path / "model.npz")
    for name, samples in (("a", speech[0]), ("b", speech[3])):
        write_wav(tmp_path / f"{name}.wav", CHANNELS["horn"](samples), RATE)
    command = ("verify", tmp_path / "model.npz", "--enroll", tmp_path / "a.wav", "--test", tmp_path / "b.wav")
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
