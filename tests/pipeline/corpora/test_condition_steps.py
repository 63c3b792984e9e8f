"""The steps that only simulate conditions for the calibration, against known answers."""

import numpy as np
import pytest

from ivkit.pipeline.corpora import Aliasing, Dynamics, Echo, Vocabulary

RATE = 8000
TIME = np.arange(2 * RATE) / RATE


def tone(hz):
    return np.sin(2 * np.pi * hz * TIME).astype(np.float32)


def test_an_echo_is_one_weaker_reflection_at_its_delay():
    echoed = Echo(delay_ms=(10, 10)).apply(np.eye(1, 200, dtype=np.float32)[0], RATE)
    assert np.flatnonzero(echoed).tolist() == [0, 80]
    assert 0.4 <= abs(echoed[80]) <= 0.95


@pytest.mark.parametrize("ratio", [0.25, 1, 2])
def test_dynamics_scale_a_difference_of_loudness(ratio):
    changed = Dynamics(ratio=ratio).apply(tone(500) * np.where(TIME < 1, 1, 0.1).astype(np.float32), RATE)
    assert 20 * np.log10(changed[:7000].std() / changed[9000:].std()) == pytest.approx(20 * ratio, abs=0.1)


def test_aliasing_folds_a_tone_about_half_the_lower_rate():
    assert np.abs(np.fft.rfft(Aliasing(sample_rate=4000).apply(tone(3000), RATE))).argmax() / 2 == 1000


def test_a_vocabulary_keeps_its_share_and_one_kind_of_sound():
    mixed = np.where(TIME // 0.25 % 2, tone(400), tone(3000))
    kept = Vocabulary(share=0.5).apply(mixed, RATE)
    low, high = np.abs(np.fft.rfft(kept))[[400, 3000]]
    assert len(kept) == Vocabulary(share=0.5).duration(2) * RATE
    assert max(low, high) > 100 * min(low, high)


@pytest.mark.parametrize("step", [Echo(), Dynamics(ratio=0.1), Aliasing(sample_rate=3000), Vocabulary()])
@pytest.mark.parametrize("samples", [np.zeros(RATE, np.float32), tone(500)[:3]])
def test_silence_and_a_few_samples_stay_finite(step, samples):
    assert np.isfinite(step.apply(samples, RATE)).all()
