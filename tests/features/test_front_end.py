import dataclasses
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import librosa.filters
import numpy as np
import pydantic
import pytest
import scipy.fft
import scipy.signal
import scipy.stats

from ivkit.errors import InputError
from ivkit.features import Cepstra, FrontEnd, add_deltas, rasta_filter, read_audio, synthesize_utterance, warp

DETECTORS = ["vq", "energy", "ltsd", "none"]
NORMALIZATIONS = ["cmvn", "mean", "warp", "none"]


@pytest.fixture(scope="module")
def speech():
    return synthesize_utterance(1, 0, 0, seconds=9)  # Long enough for two blocks of frames.


def naive_mfcc(samples, rate):
    length = rate * 30 // 1000
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(float), length)[:: length // 2]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])
    size = 256 * rate // 8000
    bank = librosa.filters.mel(sr=rate, n_fft=size, n_mels=27, fmin=20, fmax=0.4625 * rate, htk=True, norm=None)
    power = np.abs(np.fft.rfft(frames * np.hamming(length), size)) ** 2
    return scipy.fft.dct(np.log(power @ bank.T), norm="ortho")[:, :20]


def naive_rasta(x, pole):
    y = np.zeros(x.shape)
    for t in range(4, len(x)):
        y[t] = pole * y[t - 1] + 0.2 * x[t] + 0.1 * x[t - 1] - 0.1 * x[t - 3] - 0.2 * x[t - 4]
    return y


def naive_deltas(x, window=2):
    def delta(x):
        lags = range(1, window + 1)
        return sum(k * (np.roll(x, -k, 0) - np.roll(x, k, 0)) for k in lags) / (2 * sum(k * k for k in lags))

    padded = np.pad(x.astype(float), ((2 * window, 2 * window), (0, 0)), mode="edge")
    return np.hstack([padded, delta(padded), delta(delta(padded))])[2 * window : -2 * window]


def naive_warp(x, window):
    window, result = min(window, len(x)), np.empty(x.shape)
    for t in range(len(x)):
        first = np.clip(t - window // 2, 0, len(x) - window)
        result[t] = scipy.stats.rankdata(x[first : first + window], axis=0)[t - first]
    return scipy.stats.norm.ppf((result - 0.5) / window)


@pytest.mark.parametrize("rate", [8000, 16000])
def test_cepstra_match_a_float64_version_with_librosas_filter_bank(rate):
    samples = synthesize_utterance(0, 0, 0, seconds=9, sample_rate=rate)
    expected = naive_mfcc(samples, rate)
    expected[:, 0] -= expected[:, 0].mean()
    front_end = FrontEnd(sample_rate=rate, rasta=False, deltas=0, detector="none", normalization="none")
    np.testing.assert_allclose(front_end.extract(samples), expected, atol=5e-3)


def test_chain_is_rasta_then_deltas_then_dropping_then_cmvn(speech):
    front_end = FrontEnd()
    expected = naive_deltas(naive_rasta(naive_mfcc(speech, 8000), 0.98))[front_end.detect(speech)]
    features = front_end.extract(speech)
    assert features.dtype == np.float32 and features.shape[1] == front_end.dim == 60
    np.testing.assert_allclose(features, scipy.stats.zscore(expected), atol=5e-3)


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
def test_stored_cepstra_finish_to_the_same_features_in_about_a_third_of_the_space(speech, normalization):
    front_end = FrontEnd(normalization=normalization)
    stored, features = front_end.analyze(speech).to_array(), front_end.extract(speech)
    assert stored.dtype == np.float32 and stored.nbytes < 0.5 * features.nbytes
    np.testing.assert_array_equal(front_end.finish(Cepstra.from_array(stored)), features)


def test_warping_comes_before_the_deltas(speech):
    statics = FrontEnd(rasta=False, deltas=0, normalization="none").extract(speech)
    features = FrontEnd(rasta=False, normalization="warp").extract(speech)
    np.testing.assert_allclose(features, naive_deltas(naive_warp(statics, 201)), atol=1e-4)


@pytest.mark.parametrize("count", [1, 3, 50, 400])
def test_rasta_deltas_and_warping_match_their_definitions(count):
    x = np.random.default_rng(count).normal(size=(count, 3)).round(1)  # Rounding makes ties.
    np.testing.assert_allclose(rasta_filter(x, 0.94), naive_rasta(x, 0.94), atol=1e-5)
    np.testing.assert_allclose(add_deltas(x, window=3), naive_deltas(x, 3), atol=1e-5)
    np.testing.assert_allclose(warp(x), naive_warp(x, 301), atol=1e-5)


@pytest.mark.parametrize(("pole", "band"), [(0.94, (0.88, 13.5)), (0.98, (0.31, 12.8))])
def test_rasta_has_the_known_pass_band(pole, band):
    response = np.abs(np.fft.rfft(rasta_filter(scipy.signal.unit_impulse((10000, 1), (4, 0)), pole)[:, 0]))
    hertz = np.fft.rfftfreq(10000, 1 / 100)[response >= response.max() / np.sqrt(2)]
    assert (hertz[0], hertz[-1]) == pytest.approx(band, rel=0.04)


def test_constant_track_gives_zero_and_warping_has_the_known_extreme():
    assert not rasta_filter(np.full((50, 2), 7.3)).any()
    assert not warp(np.full((400, 2), 7.3)).any()
    assert warp(np.arange(400.0)[:, None]).max() == pytest.approx(2.93623, abs=1e-5)


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
@pytest.mark.parametrize("detector", DETECTORS)
def test_level_offset_and_padding_leave_features_unchanged(speech, detector, normalization):
    front_end = FrontEnd(detector=detector, normalization=normalization, rasta=False)
    expected = front_end.extract(speech)
    padded = np.pad(speech, (12345, 4321))
    for changed in (0.1 * speech, 1e-4 * speech, speech + 0.2, padded, 0.1 * np.pad(speech + 0.2, 777)):
        assert np.abs(front_end.extract(changed) - expected).mean() < 1e-3
    np.testing.assert_array_equal(front_end.extract(padded, front_end.detect(padded)), expected)


@pytest.mark.parametrize("detector", DETECTORS)
def test_quieter_real_speech_in_16_bits_gives_nearly_the_same_features(data, detector):
    samples = read_audio(data / "formats/wideband.flac", sample_rate=8000)
    changed = np.pad(np.round(3276.8 * samples + 500) / 32768, 5001)
    front_end = FrontEnd(detector=detector)
    before, after = (front_end.extract(signal) for signal in (samples, changed))
    assert len(after) == pytest.approx(len(before), rel=0.05)
    assert np.abs(np.cov(after.T) - np.cov(before.T)).mean() < 0.02


@pytest.mark.parametrize("detector", DETECTORS)
def test_digital_silence_inside_a_recording_is_never_speech(speech, detector):
    front_end = FrontEnd(detector=detector)
    gapped = np.insert(speech, 36000, np.zeros(120000))
    mask = front_end.detect(gapped)
    assert len(mask) == 1 + (len(gapped) - 240) // 120
    assert not mask[300:1299].any()
    assert len(front_end.extract(gapped)) == pytest.approx(len(front_end.extract(speech)), rel=0.03)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.zeros(0), "no samples"),
        (np.sin(np.arange(100)), "shorter than one frame"),
        (np.zeros(8000), "digital silence"),
        (np.full(8000, 0.25), "digital silence"),
        (np.append(np.sin(np.arange(8000)), np.nan), "1 NaN"),
        (np.append(np.sin(np.arange(8000)), np.inf), "infinite"),
        (1e30 * np.sin(np.arange(8000)), "full scale"),
        (np.pad(np.sin(np.arange(400)), 8000), "too little speech"),
        (np.ones((8000, 2)), "one channel"),
    ],
)
def test_unusable_audio_is_named(samples, cause):
    with pytest.raises(InputError, match=cause):
        FrontEnd().extract(samples)


def test_mask_of_another_length_is_named(speech):
    with pytest.raises(InputError, match="needs 599"):
        FrontEnd().extract(speech, np.ones(10, bool))


def test_odd_signals_give_finite_features_or_a_named_error():
    rng = np.random.default_rng(0)
    for _ in range(200):
        count = int(rng.integers(200, 3000))
        shapes = (rng.normal(size=count), np.sign(np.sin(np.arange(count) / 9)), rng.random(count) < 0.002)
        samples = np.pad(shapes[rng.integers(3)] * 10 ** rng.uniform(-8, 5), rng.integers(0, 500, 2))
        front_end = FrontEnd(detector=rng.choice(DETECTORS), normalization=rng.choice(NORMALIZATIONS), min_speech_ms=0)
        try:
            assert np.isfinite(front_end.extract(samples)).all()
        except InputError as error:
            assert str(error).startswith("the audio ")


@pytest.mark.parametrize(
    "setting",
    [{"cepstra": 40}, {"bands": 200}, {"high_hz": 5000}, {"shift_ms": 0}, {"detector": "x"}, {"rasta_pole": 1}],
)
def test_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"features.{next(iter(setting))}"):
        FrontEnd(**setting)


def test_front_end_is_a_settings_section():
    section = pydantic.TypeAdapter(FrontEnd)
    assert section.validate_python(dataclasses.asdict(FrontEnd(shift_ms=10))) == FrontEnd(shift_ms=10)
    with pytest.raises(pydantic.ValidationError, match="shift"):
        section.validate_python({"shift": 10})


def test_threads_give_the_same_features(speech):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(FrontEnd().extract, [speech] * 6))
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize("detector", ["vq", "ltsd"])
def test_memory_is_a_small_multiple_of_a_long_recording(speech, detector):
    front_end, samples = FrontEnd(detector=detector), np.tile(speech, 60)
    front_end.extract(speech)
    tracemalloc.start()
    front_end.extract(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * samples.nbytes
