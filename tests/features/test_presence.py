import itertools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from ivkit.errors import InputError
from ivkit.features import keep_speech, read_audio, require_speech, resample, synthesize_hvac, synthesize_utterance
from ivkit.features.framing import Frames
from ivkit.features.presence import _steady
from ivkit.features.sound_classes import DILATIONS, FRAME_MS, SHIFT_MS, WEIGHTS, classify, cues
from ivkit.pipeline import Verifier

ROOT = Path(__file__).parents[2]
benchmark = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/speech.py")))
SOUNDS = benchmark.synthetic_sounds()


def voice(speaker=0, session=0, seconds=4.0, rate=8000):
    return synthesize_utterance(speaker, session, 0, seconds=seconds, sample_rate=rate)


def sound(name, seed=0):
    return SOUNDS[name](np.random.default_rng(seed))


@pytest.fixture(scope="module")
def read_speech(data):
    speakers = sorted((data / "LibriSpeech/test-other").iterdir())
    return [read_audio(min(speaker.rglob("*.opus")), sample_rate=8000) for speaker in speakers]


@pytest.mark.parametrize("rate", [4000, 6000, 8000, 16000, 44100])
def test_speech_alone_comes_back_as_the_very_same_array(rate):
    for speaker in range(12):
        samples = voice(speaker, seconds=1 + speaker / 4, rate=rate)
        assert keep_speech(samples, rate) is samples


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("name", SOUNDS)
def test_other_sound_is_cut_out_wherever_it_is_and_refused_alone(name, rate):
    other = resample(sound(name)[:80000], 8000, rate)
    for place in range(3):
        speech = voice(place, rate=rate)
        kept = keep_speech(benchmark.beside(speech, other, place), rate)
        assert len(kept) / rate == pytest.approx(4, abs=0.4)
        assert np.abs(kept).max() == pytest.approx(np.abs(speech).max(), rel=0.2)
    with pytest.raises(InputError, match=r"no speech|too little speech"):
        require_speech(other, rate)


@pytest.mark.parametrize("name", ["faint hiss, 60 s", "ten key tones", "beep, 25 dB louder", "synthetic chords, 15 s"])
def test_other_sound_hardly_moves_the_likelihood_ratio(name):
    scores = benchmark.verifying(Verifier.load(ROOT / "tests/version1/tuned.npz"))
    pairs = [[voice(speaker, session, seconds=6) for session in (0, 1)] for speaker in range(100, 106)]
    assert np.abs(benchmark.shifts(scores, pairs, SOUNDS[name])).mean(axis=(1, 2)).max() < 0.7


def test_long_pause_is_shortened_though_the_noise_runs_on():
    speech = np.concatenate([voice(), np.zeros(80000), voice(session=1)])
    kept = keep_speech(speech + synthesize_hvac(len(speech), 8000, 0) * speech.std(), 8000)
    assert 7.5 < len(kept) / 8000 < 9


@pytest.mark.parametrize("gain, offset", [(2.0**-20, 0), (32768, 0), (1, 0.25)])
def test_level_and_offset_do_not_move_the_cuts(gain, offset):
    samples = benchmark.beside(voice(), sound("ten key tones"), 1)
    np.testing.assert_allclose(
        keep_speech(samples * gain + offset, 8000), keep_speech(samples, 8000) * gain + offset, rtol=1e-6
    )


def test_long_digital_silence_is_cut_and_moves_no_other_cut():
    samples = benchmark.beside(voice(), sound("ten key tones"), 1)
    np.testing.assert_array_equal(keep_speech(np.pad(samples, (12345, 54321)), 8000), keep_speech(samples, 8000))
    assert len(keep_speech(benchmark.beside(voice(), np.zeros(80000), 1), 8000)) / 8000 == pytest.approx(4, abs=0.2)
    short = np.pad(benchmark.beside(voice(), np.zeros(2000), 1), 2000)
    assert keep_speech(short, 8000) is short


@pytest.mark.parametrize(
    "samples, cause",
    [
        (np.pad(voice()[2000:5000], 20000), "too little speech"),
        (voice()[2000:2100], "too little speech"),
        (synthesize_hvac(40000, 8000, 0), "no speech"),
        (np.zeros(8000), "digital silence"),
        (np.zeros(0), "no samples"),
        (np.full(8000, np.nan), "NaN"),
        (np.ones((8000, 2)), "one channel"),
    ],
)
def test_refusal_names_its_cause(samples, cause):
    with pytest.raises(InputError, match=cause):
        keep_speech(samples, 8000)


def test_network_matches_a_float64_version():
    frames = Frames(voice(seconds=3.01), 8000, FRAME_MS, SHIFT_MS)
    weights, values = {name: value.astype(float) for name, value in np.load(WEIGHTS).items()}, cues(frames)
    assert len(values) % 2
    hidden = np.vstack([values, values[-1]]).reshape(-1, 2 * values.shape[1]) @ weights["first"] + weights["first_bias"]
    for dilation, kernel, bias in zip(DILATIONS, weights["kernels"], weights["biases"], strict=True):
        around = [ndimage.shift(hidden, (shift, 0), order=0) for shift in (dilation, 0, -dilation)]
        hidden = hidden + np.maximum(0, bias + sum(map(np.matmul, around, np.hsplit(kernel, 3), strict=True)))
    expected = (hidden @ weights["last"] + weights["last_bias"]).reshape(-1, 3)[:-1]
    np.testing.assert_allclose(classify(frames), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_smoothing_finds_the_best_of_all_masks(seed):
    odds = np.random.default_rng(seed).normal(0, 2, 9)
    masks = np.array(list(itertools.product((False, True), repeat=9)))
    np.testing.assert_array_equal(_steady(odds, 1.5), masks[np.argmax(masks @ odds - 1.5 * np.diff(masks).sum(axis=1))])


def test_real_speech_is_left_alone_and_survives_babble_as_loud_as_itself(data, read_speech):
    assert sum(keep_speech(speech, 8000) is not speech for speech in read_speech) <= 2
    rng, crowd = np.random.default_rng(0), benchmark.excerpts([data / "noise/babble/babble_10.flac"], 40, 0)
    noisy = [benchmark.behind(speech, crowd(rng), 0, rng) for speech in read_speech]
    assert sum(len(keep_speech(speech, 8000)) for speech in noisy) > 0.97 * sum(map(len, noisy))


def test_real_ventilation_alone_is_refused(data):
    for path in (data / "noise/hvac").iterdir():
        with pytest.raises(InputError, match="no speech"):
            require_speech(read_audio(path, sample_rate=8000), 8000)
