"""Channels that strangers may share, and what honest, useful likelihood ratios must do in them."""

import numpy as np

from ivkit.evaluation import cllr
from ivkit.features import apply_codec

RATE = 8000


def resonance(samples, *hz):
    frequencies = np.fft.rfftfreq(len(samples), 1 / RATE)
    gains = 0.05 + sum(1 / (1 + ((frequencies - each) / 80) ** 2) for each in hz)
    return np.fft.irfft(np.fft.rfft(samples) * gains, len(samples))


def sine(samples, hz):
    return np.sin(2 * np.pi * hz * np.arange(len(samples)) / RATE)


# The calibration simulates steady tones of its own, and nothing like the others.
CHANNELS = {
    "horn": lambda x: resonance(x, 700, 1900),
    "tremolo": lambda x: x * (1 + 0.8 * sine(x, 30)),
    "whistle": lambda x: x + 0.3 * x.std() * sine(x, 1300),
    "hum": lambda x: x + 0.3 * x.std() * sum(sine(x, 50 * k) / k**0.5 for k in range(1, 40, 2)),
    "rectifier": lambda x: x + 0.8 * np.abs(x),
    "mp3": lambda x: apply_codec(x, RATE, "mp3", 8),
}


def through(channel, speech):
    return [CHANNELS[channel](each).astype(np.float32) for each in speech]


def all_pairs(model, audio, per_speaker=3):
    embedded, speakers = model.embed(audio), np.arange(len(audio)) // per_speaker
    llrs, apart = model.score(model.enroll(embedded, [1] * len(audio)), embedded), ~np.eye(len(audio), dtype=bool)
    return llrs[apart], (speakers[:, None] == speakers)[apart]


def faults(llrs, labels):
    """How the ratios are overconfident, or too timid to be of use."""
    found = []
    if (cost := cllr(llrs, labels)) > 0.95:
        found.append(f"Cllr is {cost:.2f}")
    if (share := np.mean(llrs[labels] > 0)) < 0.5:
        found.append(f"{100 * share:.0f} % of true speakers are found")
    for ratio, allowed in (10, 0.05), (100, 0.005):
        if (share := np.mean(llrs[~labels] > np.log(ratio))) > allowed:
            found.append(f"{100 * share:.1f} % of strangers pass {ratio}")
    return found
