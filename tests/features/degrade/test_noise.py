import numpy as np
import pytest
import scipy.signal

from ivkit.errors import InputError
from ivkit.features import (
    FILTERS,
    FrontEnd,
    active_level,
    add_noise,
    apply_filter,
    change_speed,
    mix_babble,
    random_channel,
    read_audio,
    require_speech,
    reverberate,
    synthesize_hvac,
    synthesize_utterance,
)
from ivkit.features.degrade.convolution import apply_fir

# Hz, then dB for G.712, P.341, IRS, MIRS and A in FaNT, and the ITU's psophometric filter.
MEASURED = np.array(
    [
        (50, -16.9, -6.0, -63.5, -49.3, -29.1, -64.2),
        (100, -32.8, -0.1, -45.7, -31.7, -18.3, -41.5),
        (150, -13.8, 0, -28.3, -18.9, -13.5, -32.0),
        (200, -5.6, 0, -19.5, -13.3, -10.5, -21.6),
        (250, -1.9, 0, -14.5, -10.3, -8.4, -16.6),
        (300, -0.5, 0, -11.2, -8.6, -6.9, -11.1),
        (400, 0.0, 0, -8.1, -7.0, -4.7, -6.6),
        (500, -0.1, 0, -6.7, -6.3, -3.2, -3.8),
        (700, -0.3, 0, -5.6, -5.5, -1.3, -1.0),
        (1000, -0.4, 0, -4.0, -3.6, 0.0, 1.0),
        (1500, -0.5, 0, -0.9, -0.9, 0.9, -1.1),
        (2000, -0.5, 0, 0.4, -0.2, 1.2, -3.1),
        (2500, -0.4, 0, 1.5, 1.3, 1.3, -4.3),
        (3000, -0.1, 0, 1.8, 2.1, 1.2, -5.7),
        (3200, 0.0, 0, 1.3, 1.9, 1.2, -6.9),
        (3400, -0.5, 0, -2.3, 0.5, 1.1, -8.0),
        (3500, -2.0, 0, -7.5, -0.3, 1.1, -8.6),
        (3600, -5.8, 0, -13.3, -3.0, 1.1, -9.9),
        (3800, -31.4, 0, -25.2, -29.9, 1.0, -12.5),
        (3950, -15.4, 0, -33.4, -93.7, 1.0, -14.4),
    ]
)


@pytest.fixture(scope="module")
def speech():
    return 0.3 * synthesize_utterance(0, 0, 0, seconds=3)


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).normal(0, 0.1, 100000).astype(np.float32)


def response_db(name, rate, hertz):
    impulse = apply_filter(scipy.signal.unit_impulse(rate, "mid"), rate, name)
    return 20 * np.log10(np.abs(np.fft.rfft(impulse))[np.asarray(hertz, int)])


def level_db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)))


def tone(hertz, seconds=8, rate=8000):
    return 0.1 * np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)


def naive_active_level(x, rate):
    g = np.exp(-1 / (0.03 * rate))
    envelope = scipy.signal.lfilter([(1 - g) ** 2], [1, -2 * g, g * g], np.abs(x))
    previous = None
    for threshold in 2.0 ** np.arange(-15, 0):
        active = np.convolve(envelope >= threshold, np.ones(round(0.2 * rate) + 1))[: len(x)] > 0
        level = 10 * np.log10(np.sum(x**2) / active.sum())
        margin = level - 20 * np.log10(threshold)
        if margin <= 15.9:
            return previous[0] + (level - previous[0]) * (previous[1] - 15.9) / (previous[1] - margin)
        previous = level, margin


def test_active_level_has_the_known_answers():
    continuous = np.round(tone(1000) * 32768) / 32768
    gated = continuous * (np.arange(64000) // 8000 % 2 == 0)
    assert active_level(continuous, 8000) == pytest.approx(-22.997, abs=0.002)
    assert active_level(gated, 8000) == pytest.approx(-24.062, abs=0.002)
    assert 10 ** ((level_db(gated) - active_level(gated, 8000)) / 10) == pytest.approx(0.6392, abs=0.003)


@pytest.mark.parametrize("seed", range(4))
def test_active_level_matches_its_definition(seed):
    rng = np.random.default_rng(seed)
    samples = rng.normal(size=20000) * np.repeat(10 ** rng.uniform(-4, -1, 20), 1000)
    assert active_level(samples, 8000) == pytest.approx(naive_active_level(samples, 8000), abs=1e-4)


@pytest.mark.parametrize("samples", [np.zeros(8000), 1e-5 * tone(1000), scipy.signal.unit_impulse(8000, 100)])
def test_signal_without_an_active_level_is_named(samples):
    with pytest.raises(InputError, match="silen"):
        active_level(samples, 8000)


@pytest.mark.parametrize(("column", "name"), list(enumerate(["g712", "p341", "irs", "mirs", "a", "psophometric"], 1)))
def test_filters_have_the_measured_responses(column, name):
    hertz, expected = MEASURED[:, 0], MEASURED[:, column]
    error = np.abs(response_db(name, 8000, hertz) - expected)
    assert error[(hertz >= 300) & (hertz <= 3400)].max() < (0.6 if name == "psophometric" else 0.3)
    assert error[expected > -60].max() < (0.06 if name == "g712" else 1.3)
    assert np.all(response_db(name, 8000, hertz)[expected <= -60] < -60)


def test_psophometric_weighting_follows_o41():
    hertz = [50, 100, 200, 300, 600, 800, 1000, 1200, 2000, 3000, 3500, 4000, 4500, 5000, 6000]
    expected = [-63, -41, -21, -10.6, -2, 0, 1, 0, -3, -5.6, -8.5, -15, -25, -36, -43]
    assert response_db("psophometric", 16000, hertz) == pytest.approx(expected, abs=0.8)


def test_wideband_filters_have_their_band_edges():
    assert response_db("p341", 16000, [20, 30, 50, 7000]) == pytest.approx([-24, -13.4, -2.7, -3.3], abs=2)
    assert np.abs(response_db("p341", 16000, range(80, 6800, 10))).max() < 0.1
    assert response_db("p341", 16000, [7200, 7500, 7800]).max() < -60
    assert response_db("g712", 16000, MEASURED[3:-2, 0]) == pytest.approx(MEASURED[3:-2, 1], abs=0.2)
    assert max(response_db(name, 16000, [4200, 6000]).max() for name in ("g712", "flat-4khz")) < -60


@pytest.mark.parametrize("name", sorted(set(FILTERS) - {"g712"}))
def test_fir_filters_add_no_delay(name):
    assert apply_filter(scipy.signal.unit_impulse(3000, 1234), 8000, name).argmax() == 1234


@pytest.mark.parametrize(("count", "taps", "delay"), [(1, 5, 2), (100, 301, 150), (300000, 65, 0), (7777, 1025, 512)])
def test_fir_filter_equals_direct_convolution_less_its_delay(count, taps, delay):
    rng = np.random.default_rng(count)
    x, h = rng.normal(size=count), rng.normal(size=taps) / taps
    np.testing.assert_allclose(apply_fir(x, h, delay), np.convolve(x, h)[delay : delay + count], atol=1e-5)


def test_mixture_matches_fant(data):
    clean, expected, babble = (
        read_audio(data / name, sample_rate=8000)
        for name in ("formats/fant_clean.flac", "formats/fant_6db.flac", "noise/babble/babble_1.flac")
    )
    mixture = add_noise(clean, babble, 8000, snr_db=6, offset=8000)
    assert abs(20 * np.log10(mixture.gain / 0.6813)) < 0.1
    assert (mixture.speech_db, mixture.noise_db) == pytest.approx((-23.47, -26.14), abs=0.03)
    assert level_db(mixture.samples - expected) < level_db(expected) - 50


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("meter", ["p56", "detector"])
@pytest.mark.parametrize("weighting", ["g712", "flat", "a", "psophometric"])
def test_weighted_snr_is_the_one_asked_for(noise, rate, meter, weighting):
    speech = tone(700, rate=rate)
    mixed = add_noise(speech, noise, rate, snr_db=6, weighting=weighting, meter=meter, noise_filter="irs").samples
    levels = [level_db(apply_filter(part, rate, weighting)) for part in (speech, mixed - speech)]
    assert levels[0] - levels[1] == pytest.approx(6, abs=0.05)


def test_wideband_a_weighting_measures_the_whole_recording(noise):
    speech = tone(1000, rate=16000) * np.repeat([0.1, 1], 64000)
    measured = add_noise(speech, noise, 16000, snr_db=6, weighting="a").speech_db
    assert measured == pytest.approx(active_level(speech, 16000), abs=0.05)


def test_pauses_and_a_dc_offset_do_not_change_the_speech_level(speech, noise):
    for meter in ("p56", "detector"):
        levels = [
            add_noise(s, noise, 8000, snr_db=6, meter=meter).speech_db for s in (speech, np.pad(speech, 24000) + 0.3)
        ]
        assert levels[1] == pytest.approx(levels[0], abs=0.5)  # P.56 adds one more hangover to the 3 s.


def test_offset_and_snr_are_seeded_and_within_range(speech, noise):
    draws = [add_noise(speech, noise, 8000, snr_db=5, snr_range_db=10, seed=seed) for seed in (0, *range(20))]
    np.testing.assert_array_equal(draws[0].samples, draws[1].samples)
    assert len({draw.offset for draw in draws}) == 20
    for draw in draws:
        assert 5 <= draw.snr_db <= 15
        assert draw.speech_db - draw.noise_db - 20 * np.log10(draw.gain) == pytest.approx(draw.snr_db)
        np.testing.assert_allclose(draw.samples, speech + draw.gain * noise[draw.offset :][:24000], atol=1e-6)


def test_short_noise_repeats_from_its_start(speech, noise):
    mixture = add_noise(speech, noise[:7000], 8000, snr_db=10)
    np.testing.assert_allclose(mixture.samples, speech + mixture.gain * np.resize(noise[:7000], 24000), atol=1e-6)


def test_overflow_turns_the_whole_mixture_down(speech, noise):
    mixture = add_noise(6 * speech, noise, 8000, snr_db=-10, offset=0)
    expected = 6 * speech + mixture.gain * noise[:24000]
    assert mixture.overflow_db == pytest.approx(20 * np.log10(np.abs(expected).max()), abs=1e-4)
    np.testing.assert_allclose(mixture.samples, expected / np.abs(expected).max(), atol=1e-6)


def test_level_is_set_and_the_output_filter_comes_after_measuring(speech, noise):
    levelled = add_noise(speech, None, 8000, snr_db=0, level_db=-26, weighting="flat").samples
    assert active_level(levelled, 8000) == pytest.approx(-26, abs=0.1)
    plain, filtered = (add_noise(speech, noise, 8000, snr_db=6, output_filter=name) for name in (None, "mirs"))
    np.testing.assert_allclose(filtered.samples, apply_filter(plain.samples, 8000, "mirs"), atol=1e-6)


def test_bad_mixing_input_is_named(speech, noise):
    for change, cause in [
        ({"speech": 0 * speech}, "speech is digital silence"),
        ({"noise": 0 * noise}, "noise .* is digital silence"),
        ({"noise": noise[:0]}, "noise has no samples"),
        ({"snr_db": np.nan}, "SNR is nan"),
        ({"offset": 100000}, "offset is 100000"),
        ({"weighting": "c"}, "no filter 'c'"),
        ({"meter": "vu"}, "no meter 'vu'"),
    ]:
        with pytest.raises(InputError, match=cause):
            add_noise(**{"speech": speech, "noise": noise, "sample_rate": 8000, "snr_db": 6} | change)


def test_babble_has_every_talker_equally_loud():
    spectrum = np.abs(np.fft.rfft(mix_babble([tone(500, 1), 0.01 * tone(1500, 3)], 16000, seed=0)))
    assert spectrum[1000] == pytest.approx(spectrum[3000], rel=1e-3)


def test_synthetic_ventilation_is_seeded_and_rumbles():
    noise = synthesize_hvac(16000, 8000, 1)
    np.testing.assert_array_equal(noise, synthesize_hvac(16000, 8000, 1))
    power = np.abs(np.fft.rfft(noise)) ** 2
    assert power[:1000].mean() > 10 * power[4000:].mean()


def test_speed_changes_length_and_pitch():
    faster = change_speed(tone(1000, 11), 1.1)
    assert len(faster) == 80000
    assert np.abs(np.fft.rfft(faster)).argmax() == 11000


def test_random_channel_has_the_stated_spread():
    impulse = scipy.signal.unit_impulse(800, "mid")
    responses = [np.abs(np.fft.rfft(random_channel(impulse, 8000, seed)))[::50] for seed in range(100)]
    assert np.sqrt(np.var(20 * np.log10(responses), axis=1, ddof=1).mean()) == pytest.approx(5, abs=0.7)


def test_reverberation_decays_by_60_db_in_the_stated_time():
    response = reverberate(scipy.signal.unit_impulse(8000, 100), 8000, 0, 0.5)
    assert np.abs(response).argmax() == 100
    assert level_db(response[200:1200]) - level_db(response[2200:3200]) == pytest.approx(30, abs=1.5)


@pytest.mark.parametrize("rate", [8000, 16000])
def test_synthetic_voices_are_seeded_and_pass_for_speech(rate):
    for speaker in range(20):
        samples = synthesize_utterance(speaker, 1, 2, seconds=3, sample_rate=rate)
        assert samples.shape == (3 * rate,) and samples.dtype == np.float32 and np.abs(samples).max() < 1
        require_speech(samples, rate)
        assert 0.4 < FrontEnd(sample_rate=rate).detect(samples).mean() < 0.97
    np.testing.assert_array_equal(samples, synthesize_utterance(19, 1, 2, seconds=3, sample_rate=rate))
    assert not np.array_equal(samples, synthesize_utterance(19, 1, 2, seconds=3, sample_rate=rate, seed=1))
