import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ivkit.errors import InputError
from ivkit.features import (
    FrontEnd,
    add_noise,
    remove_crosstalk,
    remove_interviewer,
    signal_quality,
    synthesize_utterance,
)
from ivkit.features.clustering import cluster_segments
from ivkit.features.enhancement import enhance
from ivkit.features.framing import Frames

benchmark = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/detectors.py")))


@pytest.fixture(scope="module")
def talkers(data):
    return benchmark.speakers(data, 12, 5)


def voice(speaker=0, seconds=4.0):
    return synthesize_utterance(speaker, 0, 0, seconds=seconds)


def white(count, level=0.01):
    return np.random.default_rng(0).normal(0, level, count)


def naive_enhancement(samples):
    window = np.sqrt((0.54 - 0.46 * np.cos(2 * np.pi * np.arange(256) / 256)) / 1.08)
    padded = np.pad(samples.astype(float), 128, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 256)[::128]
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * window)
    noise, presence, xi, result = np.mean(np.abs(spectra[:5]) ** 2, axis=0) / 2, 0.5, 10**1.5, np.zeros(len(padded))
    for t, spectrum in enumerate(spectra):
        power = np.abs(spectrum) ** 2
        p = 1 / (1 + (1 + xi) * np.exp(-power / noise * xi / (1 + xi)))
        presence = 0.9 * presence + 0.1 * p
        p = np.where(presence > 0.99, np.minimum(p, 0.99), p)
        noise = 0.8 * noise + 0.2 * ((1 - p) * power + p * noise)
        excess = 1 + 9 * (20 - np.clip(10 * np.log10(power.sum() / noise.sum()), -5, 20)) / 25
        gain = np.maximum(1 - excess * noise / power, np.minimum(1, 0.01 * noise / power))
        result[128 * t : 128 * t + 256] += np.fft.irfft(gain * spectrum) * window
    return result[128:-128]


def test_enhancement_matches_a_float64_version():
    samples = voice(seconds=9.6) + white(76800)
    np.testing.assert_allclose(enhance(Frames(samples, 8000)), naive_enhancement(samples), atol=5e-4)


@pytest.mark.parametrize("detector", ["vq", "ltsd"])
def test_adaptive_detectors_find_speech_between_stretches_of_noise(detector):
    mask = FrontEnd(detector=detector).detect(np.pad(voice(), 24000) + white(80000, 0.02))
    assert mask[200:466].mean() > 0.55
    assert np.concatenate([mask[:190], mask[480:]]).mean() < 0.02


def test_energy_detector_keeps_its_range_whatever_a_click_does():
    samples = np.repeat([1, 10 ** (-25 / 20), 10 ** (-35 / 20)], 12000) * 0.001 * np.cos(np.arange(36000))
    samples[5000] = 1
    assert np.flatnonzero(FrontEnd(detector="energy").detect(samples)).tolist() == list(range(200))
    assert FrontEnd(detector="energy", energy_range_db=40).detect(samples).all()


@pytest.mark.parametrize(("detector", "least"), [("vq", 65), ("ltsd", 80)])
def test_detectors_beat_the_energy_threshold_on_real_speech_in_noise(data, talkers, detector, least):
    arguments = [talker[0] for talker in talkers], benchmark.recordings(data / "noise/hvac", 8), 6
    accuracy, by_energy = (benchmark.detection(benchmark.DETECTORS[d], *arguments)[0] for d in (detector, "energy"))
    assert accuracy > max(least, by_energy)


@pytest.mark.parametrize("scene", benchmark.SCENES)
def test_other_talker_is_removed_from_real_speech_and_the_target_is_kept(talkers, scene):
    removed, kept = benchmark.removal(FrontEnd(detector="ltsd"), talkers, scene)
    assert removed >= 90 and kept >= 80


def test_nothing_is_removed_when_the_reference_would_take_over_three_quarters():
    front_end, target = FrontEnd(), voice(seconds=10)
    np.testing.assert_array_equal(remove_interviewer(front_end, target, 0.1 * target), front_end.detect(target))


@pytest.mark.parametrize("remove", [remove_crosstalk, remove_interviewer])
def test_silent_reference_removes_nothing_and_one_of_another_length_is_named(remove):
    front_end, target = FrontEnd(), voice()
    np.testing.assert_array_equal(remove(front_end, target, 0 * target), front_end.detect(target))
    with pytest.raises(InputError, match="32000 samples and the reference 31000"):
        remove(front_end, target, target[1000:])


def test_interviewer_removal_ignores_the_noise_of_an_idle_microphone():
    front_end, target = FrontEnd(), voice(seconds=10)
    np.testing.assert_array_equal(remove_interviewer(front_end, target, white(80000)), front_end.detect(target))


def test_bic_clustering_recovers_three_gaussians():
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.arange(24) % 3)
    labels = cluster_segments([rng.normal(3 * label, 1 + label, (100, 4)) for label in truth])
    np.testing.assert_array_equal(labels[:, None] == labels, truth[:, None] == truth)


def test_quality_measures_follow_the_noise():
    front_end, measures = FrontEnd(detector="ltsd"), []
    for snr_db in (40, 15, 6):
        noisy = add_noise(voice(), white(32000), 8000, snr_db=snr_db, weighting="flat").samples
        measures.append(signal_quality(front_end, noisy, front_end.detect(noisy)))
    snr, modulation, entropy = np.array(measures).T
    assert snr[1:] == pytest.approx([15, 6], abs=2.5)
    assert snr[0] > snr[1] and np.all(np.diff(modulation) < 0) and np.all(np.diff(entropy) > 0)
    assert signal_quality(front_end, 0.1 * noisy, front_end.detect(noisy)) == pytest.approx(measures[-1], rel=1e-3)
