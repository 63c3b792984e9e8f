"""Codecs, band limits and clipping."""

import numpy as np
import pytest
from scipy import signal

from ivkit.errors import InputError
from ivkit.features import CODECS, apply_codec, clip_peaks, limit_band, resample


@pytest.mark.parametrize("rate", [8000, 16000, 22050])
@pytest.mark.parametrize("name", CODECS)
def test_codec_changes_the_sound_but_not_its_timing_or_level(name, rate):
    noise = limit_band(np.random.default_rng(0).normal(0, 0.1, 8001), 8000, 300, 1500)
    sound = resample(noise, 8000, rate)
    coded = apply_codec(sound, rate, name)
    assert coded.shape == sound.shape and coded.dtype == np.float32
    assert abs(signal.correlate(coded, sound).argmax() - (len(sound) - 1)) <= rate / 4000  # A quarter of a millisecond.
    assert 0.6 < coded.std() / sound.std() < 1.3
    assert 1e-3 < (coded - sound).std() / sound.std() < 0.9
    assert coded[-rate // 100 :].std() > 0.3 * sound.std()


@pytest.mark.parametrize("name", CODECS)
def test_codec_takes_one_sample_silence_and_overload(name):
    assert apply_codec(np.ones(1), 16000, name).shape == (1,)
    assert np.abs(apply_codec(np.zeros(800), 8000, name)).max() < 2e-3
    loud = 5 * np.sin(np.arange(4000) * 0.3)
    assert apply_codec(loud, 8000, name).std() == pytest.approx(loud.std(), rel=0.3)


@pytest.mark.parametrize("name", ["mulaw", "alaw"])
def test_g711_has_at_most_256_levels_and_its_textbook_snr(name):
    tone = 0.5 * np.sin(np.arange(8000) * 0.777)
    coded = apply_codec(tone, 8000, name)
    assert len(np.unique(coded)) <= 256
    assert 20 * np.log10(tone.std() / (coded - tone).std()) == pytest.approx(38, abs=2)


def test_band_limit_has_the_gains_of_a_butterworth_filter():
    impulse = np.zeros(8000)
    impulse[4000] = 1
    response = limit_band(impulse, 8000, 300, 2000, order=4)
    gain_db = 20 * np.log10(np.abs(np.fft.rfft(response)))
    assert response.argmax() == 4000
    assert gain_db[[150, 300, 800, 2000, 3999]] == pytest.approx([-24.1, -3, 0, -3, -24.1], abs=0.7)
    assert limit_band(impulse, 8000, 0, 4000) == pytest.approx(impulse, abs=1e-6)


def test_clipping_flattens_only_what_is_above_the_limit():
    assert clip_peaks(np.array([0.01, -0.5, 0.04, 0.2]), 20) == pytest.approx([0.01, -0.05, 0.04, 0.05])


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (apply_codec, (8000, "amr")),
        (apply_codec, (8000, "opus", 1)),
        (limit_band, (8000, 500, 300)),
        (clip_peaks, (-3,)),
    ],
)
def test_impossible_settings_are_refused(function, arguments):
    with pytest.raises(InputError):
        function(np.ones(100), *arguments)
