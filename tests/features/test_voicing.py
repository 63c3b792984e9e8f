"""The two measures of voicing: how clear the harmonics are, and how much their pitch moves."""

import numpy as np
import pytest

from ivkit.features import CONDITIONS, measure_conditions, resample, smear_phase, synthesize_utterance

RATE = 8000


def voicing(samples, rate=RATE):
    """The height of the cepstral peak, and the mean relative distance of the pitch from its median."""
    groups = np.split(measure_conditions(samples.astype(np.float32), rate), np.cumsum(list(CONDITIONS.values())))
    return np.exp(groups[list(CONDITIONS).index("voicing")]) - [0.01, 0.005]


def buzz(pitch_hz):
    """Harmonics of a pitch that is given for each sample."""
    phase = 2 * np.pi * np.cumsum(pitch_hz) / RATE
    return sum(np.cos(harmonic * phase) for harmonic in range(1, 16)) / 30


@pytest.mark.parametrize("pitch_hz", [130, 170, 240])
def test_a_steady_pitch_does_not_move(pitch_hz):
    assert voicing(buzz(np.full(3 * RATE, pitch_hz)))[1] == pytest.approx(0, abs=0.005)


@pytest.mark.parametrize("depth", [0.05, 0.1, 0.2])
def test_a_pitch_that_glides_evenly_moves_by_half_its_depth(depth):
    """Only the clearer half of the louder half of the frames count, so the answer is rough."""
    pitch_hz = 200 * np.exp(np.linspace(-depth, depth, 8 * RATE))
    movement = voicing(buzz(pitch_hz) + np.random.default_rng(0).normal(0, 0.02, 8 * RATE))[1]
    assert depth / 4 < movement < depth * 0.6


def test_noise_makes_harmonics_less_clear():
    clean, noise = buzz(np.full(3 * RATE, 170)), np.random.default_rng(0).normal(size=3 * RATE)
    clearness = [voicing(each)[0] for each in (clean, clean + 0.03 * noise, clean + 0.1 * noise, noise)]
    assert clearness == sorted(clearness, reverse=True)
    assert clearness[0] > 4 * clearness[-1]


@pytest.mark.parametrize("speaker", range(3))
def test_voicing_shows_a_vocoder_and_not_the_level_the_rate_or_digital_silence(speaker):
    speech = synthesize_utterance(speaker, 0, 0, seconds=4)
    expected = voicing(speech)
    np.testing.assert_allclose(voicing(speech / 300), expected, rtol=1e-3)
    np.testing.assert_allclose(voicing(np.pad(speech, 40 * 256)), expected, rtol=0.05)
    np.testing.assert_allclose(voicing(resample(speech, RATE, 16000), 16000), expected, rtol=0.1)
    assert voicing(smear_phase(speech, RATE, 0, 8))[0] < 0.7 * expected[0]
