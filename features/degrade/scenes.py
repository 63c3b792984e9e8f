"""Simulated calls and interviews: a second talker, and the two channels that record them both."""

import numpy as np

from ..samples import as_sound
from .filters import apply_filter
from .perturbation import reverberate

OTHER_SHARE = 0.25
"""The share of a scene in which the other person talks."""

TURN_S = 5.0
CROSSTALK_DB = (-30.0, -15.0)
RT60_S = (0.15, 0.4)
INTERVIEWER_DB = (-10.0, 0.0)  # At the target's microphones, against the target.
LEAK_DB = (-25.0, -5.0)  # The target at the interviewer's microphone, against the interviewer.
FLOOR_DB = -45.0  # Each channel's own hiss, without which a talker's track is silent between turns.


def simulate_call(speech: np.ndarray, other: np.ndarray, sample_rate: int, seed: int) -> np.ndarray:
    """The two sides of a call, (2, samples), each with crosstalk from the other.

    The first has all of `speech`, and is ready for a handset's response. The second has passed the telephone band.
    """
    rng = np.random.default_rng(seed)
    tracks = _take_turns(speech, other, sample_rate, rng)
    near, far = tracks + _gain(rng, CROSSTALK_DB) * tracks[::-1]
    return _recorded(near, apply_filter(far, sample_rate, "g712"), rng)


def simulate_interview(
    speech: np.ndarray, other: np.ndarray, sample_rate: int, seed: int, microphone: int = 1
) -> np.ndarray:
    """One of the room's microphones and the interviewer's own, (2, samples).

    `seed` decides the turns and the room, so microphones that share it are simultaneous, at different places.
    """
    rng, place = np.random.default_rng(seed), np.random.default_rng([seed, microphone + 1])
    target, interviewer = _take_turns(speech, other, sample_rate, rng)
    rt60_s, leak = rng.uniform(*RT60_S), _gain(rng, LEAK_DB)
    heard = [reverberate(track, sample_rate, int(place.integers(2**32)), rt60_s) for track in (target, interviewer)]
    return _recorded(heard[0] + _gain(place, INTERVIEWER_DB) * heard[1], interviewer + leak * target, place)


def _take_turns(speech: np.ndarray, other: np.ndarray, sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    """A track for each talker, (2, samples), at unit power. A stretch of `other` comes before each turn of `speech`."""
    speech, other = as_sound(speech, "the speech"), as_sound(other, "the other talker")
    # A turn ends in the quietest 50 ms near its due time, so that few words are cut.
    turns, block = max(1, round(len(speech) / sample_rate / TURN_S)), sample_rate // 20
    power = np.square(speech[: len(speech) // block * block]).reshape(-1, block).mean(axis=1)
    due = np.arange(1, turns) * len(power) // turns
    cuts = [block * (at - 20 + int(power[at - 20 : at + 20].argmin())) + block // 2 for at in due]
    length = round(len(speech) * OTHER_SHARE / (1 - OTHER_SHARE))
    questions = np.array_split(np.resize(np.roll(other, rng.integers(len(other))), length) / other.std(), turns)
    tracks, start = np.zeros((2, len(speech) + length), np.float32), 0
    for turn in zip(questions, np.split(speech / speech.std(), cuts), strict=True):
        for track, part in zip(tracks[::-1], turn, strict=True):
            track[start : start + len(part)] = part
            start += len(part)
    return tracks


def _gain(rng: np.random.Generator, range_db: tuple[float, float]) -> float:
    return float(10 ** (rng.uniform(*range_db) / 20))


def _recorded(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Both channels with their hiss, turned down alike to half of full scale."""
    channels = np.stack([first, second]) + 10 ** (FLOOR_DB / 20) * rng.standard_normal((2, len(first)), np.float32)
    return channels * (0.5 / float(np.abs(channels).max()))
