import pickle
from dataclasses import asdict, replace

import numpy as np
import pytest

from ivkit.features import FrontEnd, synthesize_utterance
from ivkit.features.front_end import MelBanks
from ivkit.features.mel import has_empty_band, kaldi_bank, librosa_bank


def naive_bank(sample_rate, fft_size, bands, low_hz, high_hz, scale):
    """Triangles with corners evenly spaced in mel, and sides that are straight on `scale`."""
    corners = scale(np.geomspace(700 + low_hz, 700 + high_hz, bands + 2) - 700)
    bins = scale(np.arange(fft_size // 2 + 1) * sample_rate / fft_size)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    return np.minimum((bins - left) / (peak - left), (right - bins) / (right - peak)).clip(0)


@pytest.mark.parametrize("settings", [(8000, 256, 27, 20, 3700), (16000, 512, 80, 20, 8000), (8000, 256, 20, 0, 3968)])
def test_triangles_are_straight_in_hertz_or_in_mel(settings):
    np.testing.assert_allclose(librosa_bank(*settings), naive_bank(*settings, lambda hertz: hertz), atol=1e-6)
    in_mel = naive_bank(*settings, lambda hertz: 1127 * np.log(1 + hertz / 700))
    np.testing.assert_allclose(kaldi_bank(*settings), in_mel, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize("low_hz", [0, 20, 300])
def test_empty_bands_are_foreseen_without_making_the_bank(low_hz):
    settings = [(8000, 128, bands, low_hz, 3700) for bands in range(20, 90)]
    empty = [not librosa_bank(*each).any(axis=0).all() for each in settings]
    assert [has_empty_band(*each) for each in settings] == empty
    assert set(empty) == {False, True}


def test_given_banks_are_used_and_are_no_setting():
    samples, plain = synthesize_utterance(0, 0, 0, seconds=2), FrontEnd()
    given = plain.with_mel_banks(MelBanks(plain.mel_banks.features**2, plain.mel_banks.detector))
    assert (given, hash(given), asdict(given)) == (plain, hash(plain), asdict(plain))
    assert np.abs(given.extract(samples) - plain.extract(samples)).max() > 0.1
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(given)).extract(samples), given.extract(samples))
    np.testing.assert_array_equal(replace(given, bands=24).extract(samples), FrontEnd(bands=24).extract(samples))
