"""The active speech level of ITU-T P.56, method B."""

import math

import numpy as np

from ...compiled import compiled
from ...errors import InputError
from ..samples import as_sound

TIME_CONSTANT_S = 0.03
HANGOVER_S = 0.2
MARGIN_DB = 15.9
THRESHOLDS = 2.0 ** np.arange(-15, 0)


def active_level(samples: np.ndarray, sample_rate: int) -> float:
    """The level while speech is active, in dBov: a full-scale square wave has 0."""
    decay = math.exp(-1 / (TIME_CONSTANT_S * sample_rate))
    energy, active = _measure(as_sound(samples, "the speech"), THRESHOLDS, decay, round(HANGOVER_S * sample_rate))
    levels_db = 10 * np.log10(energy / active[active > 0])
    excess_db = levels_db - 20 * np.log10(THRESHOLDS[active > 0]) - MARGIN_DB
    crossings = np.flatnonzero(excess_db <= 0)
    if not len(crossings) or crossings[0] == 0:
        raise InputError(
            f"the speech has no measurable active level (its mean level is {10 * math.log10(energy / len(samples)):.0f}"
            " dBov): it is nearly silent, a mere click, or far over full scale. Scale it or leave it out."
        )
    pair = [crossings[0], crossings[0] - 1]
    return float(np.interp(0, excess_db[pair], levels_db[pair]))


@compiled
def _measure(samples: np.ndarray, thresholds: np.ndarray, decay: float, hangover: int) -> tuple[float, np.ndarray]:
    """The energy, and for each threshold the number of samples at most `hangover` after the envelope reached it."""
    count, levels = len(samples), len(thresholds)
    active, idle_from = np.full(levels, count), np.zeros(levels, np.int64)
    energy = once = twice = 0.0
    reached = 0  # The envelope seldom crosses a threshold, so only crossings are handled.
    for n in range(count):
        value = abs(np.float64(samples[n]))
        energy += value * value
        once = decay * once + (1 - decay) * value
        twice = decay * twice + (1 - decay) * once
        while reached < levels and twice >= thresholds[reached]:
            active[reached] -= max(0, n - idle_from[reached])
            reached += 1
        while reached > 0 and twice < thresholds[reached - 1]:
            reached -= 1
            idle_from[reached] = n + hangover
    for level in range(reached, levels):
        active[level] -= max(0, count - idle_from[level])
    return energy, active
