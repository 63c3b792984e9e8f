import numpy as np
import pytest

from ivkit.errors import InputError
from ivkit.features import FilterBanks


def kaldi_features(banks, samples):
    knf = pytest.importorskip("kaldi_native_fbank")
    options = knf.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.samp_freq = banks.sample_rate
    options.frame_opts.window_type = banks.window
    options.frame_opts.snip_edges = banks.snip_edges
    options.mel_opts.num_bins = banks.bands
    options.mel_opts.high_freq = -banks.top_margin_hz
    computer = knf.OnlineFbank(options)
    computer.accept_waveform(banks.sample_rate, (samples * banks.scale).tolist())
    computer.input_finished()
    return np.stack([computer.get_frame(frame) for frame in range(computer.num_frames_ready)])


@pytest.mark.parametrize("count", [400, 559, 560, 16079, 16080, 90001])
@pytest.mark.parametrize(
    "banks",
    [
        FilterBanks(),
        FilterBanks(window="hamming"),
        FilterBanks(snip_edges=False, top_margin_hz=400, scale=1),
        FilterBanks(sample_rate=8000, bands=40, snip_edges=False),
    ],
)
def test_filter_banks_match_kaldi_native_fbank(banks, count):
    samples = (0.02 + 0.1 * np.random.default_rng(count).standard_normal(count)).astype(np.float32)
    samples[2000:3000] = 0
    np.testing.assert_allclose(banks.extract(samples), kaldi_features(banks, samples), atol=5e-3)


def test_removing_the_mean_makes_the_level_irrelevant():
    samples, banks = np.random.default_rng(0).standard_normal(8000) / 10, FilterBanks(remove_mean=True)
    np.testing.assert_allclose(banks.extract(samples / 30), banks.extract(samples), atol=1e-3)


def test_audio_shorter_than_a_frame_is_refused():
    with pytest.raises(InputError, match="shorter than one frame"):
        FilterBanks().extract(np.ones(399))
