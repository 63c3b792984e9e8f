"""Steady tones, an overdriven amplifier and a poor vocoder."""

import numpy as np
import pytest
from scipy import signal

from ivkit.features import overdrive, smear_phase, synthesize_tones, synthesize_utterance

RATE = 8000


def sine(hertz, seconds=1):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(seconds * RATE) / RATE)).astype(np.float32)


def lines(second):
    """The frequencies in Hz that one second of sound holds."""
    sizes = np.abs(np.fft.rfft(second))
    return np.flatnonzero(sizes > 1e-4 * sizes.max())


@pytest.mark.parametrize("rate", [4000, 8000, 11025, 44100])
def test_tones_are_a_few_whistles_or_the_harmonics_of_a_buzz(rate):
    kinds = set()
    for seed in range(40):
        tones = synthesize_tones(2 * rate + 7, rate, seed)
        assert (tones.shape, tones.dtype, np.abs(tones).max()) == ((2 * rate + 7,), np.float32, pytest.approx(0.5))
        np.testing.assert_array_equal(tones[rate:], tones[:-rate])
        hertz = lines(tones[:rate])
        if len(hertz) > 3:
            np.testing.assert_allclose(hertz, hertz[-1] / len(hertz) * np.arange(1, len(hertz) + 1), atol=1)
        assert 45 <= hertz[0] <= hertz[-1] <= rate / 2
        kinds.add("buzz" if len(hertz) > 3 else "whistles")
    assert kinds == {"buzz", "whistles"}


def test_the_seed_decides_the_tones():
    first, again, other = (synthesize_tones(1000, RATE, seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.1


@pytest.mark.parametrize("level", [1e-3, 1])
def test_overdrive_goes_from_the_sound_itself_to_a_square_wave_at_any_level(level):
    tone = level * sine(101)
    np.testing.assert_allclose(overdrive(tone, -50), tone, atol=1e-5 * level)
    spectrum = np.abs(np.fft.rfft(overdrive(tone, 50)))
    np.testing.assert_allclose(spectrum[101 * np.arange(1, 6)] / spectrum[101], [1, 0, 1 / 3, 0, 1 / 5], atol=1e-3)


def test_overdrive_of_0_db_puts_the_mean_power_at_the_knee():
    tone = sine(100)  # Its peak is the root of 2 times its deviation.
    np.testing.assert_allclose(overdrive(tone, 0), 0.5 * np.tanh(2 * 2**0.5 * tone) / np.tanh(2**0.5), atol=1e-6)


@pytest.mark.parametrize("frame_ms", [8, 32])
def test_smearing_keeps_the_length_the_peak_and_the_syllables_but_not_the_waveform(frame_ms):
    speech = synthesize_utterance(0, 0, 0, seconds=4)[:-3]
    smeared = smear_phase(speech, RATE, 0, frame_ms)
    assert (smeared.shape, smeared.dtype) == (speech.shape, np.float32)
    assert np.abs(smeared).max() == pytest.approx(np.abs(speech).max())
    levels = [each[:31200].reshape(-1, 400).std(axis=1) for each in (speech, smeared)]
    assert np.corrcoef(levels)[0, 1] > 0.9
    assert abs(np.corrcoef(speech, smeared)[0, 1]) < 0.2
    np.testing.assert_array_equal(smear_phase(speech, RATE, 0, frame_ms), smeared)
    assert np.abs(smear_phase(speech, RATE, 1, frame_ms) - smeared).max() > 0.1


def test_smearing_keeps_the_spectrum():
    noise = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(0, 0.05, 20 * RATE)).astype(np.float32)
    before, after = (signal.welch(each, nperseg=64)[1][1:] for each in (noise, smear_phase(noise, RATE, 0, 32)))
    assert np.ptp(10 * np.log10(before)) > 15
    assert np.ptp(10 * np.log10(after / before)) < 1.5


def test_smearing_loses_the_pitch_only_in_frames_shorter_than_two_periods():
    buzz = sum(sine(100 * harmonic, 4) for harmonic in range(1, 30)) / 30
    short, long = (smear_phase(buzz, RATE, 0, frame_ms) for frame_ms in (8, 64))
    assert abs(np.corrcoef(short[80:], short[:-80])[0, 1]) < 0.1
    assert np.corrcoef(long[80:], long[:-80])[0, 1] > 0.7


def test_silence_stays_silent():
    silence = np.zeros(100, np.float32)
    np.testing.assert_array_equal([overdrive(silence, 20), smear_phase(silence, RATE, 0, 32)], 0)
