"""Cutting out every stretch of a recording that is not speech, and refusing recordings without speech.

The front end's own detectors cannot: they find a louder class in anything.
"""

import numpy as np

from ..compiled import compiled
from ..errors import InputError
from .framing import Frames
from .samples import as_sound
from .sound_classes import FRAME_MS, OTHER, PAUSE, SHIFT_MS, SPEECH, classify

MIN_SPEECH_MS = 500.0
MIN_VOICE_MS = 200.0  # Of those, the least that is not a pause.
MAX_PAUSE_MS = 2000.0  # Between words. A longer pause is shortened.
MAX_EDGE_MS = 1500.0  # Before the first word and after the last.
MAX_BESIDE_CUT_MS = 900.0
SHORTENED_MS = 300.0  # What stays of a long pause, on each side.
MAX_DIGITAL_SILENCE_MS = 1000.0
GUARD_MS = 20.0  # Cut beyond other sound, of which even a trace can be louder than the speech.

# Evidence is a sum over frames of natural-log odds.
MAX_ODDS = 6.0  # No single frame counts for more.
SWITCH_EVIDENCE = 15.0  # To begin or to end a cut.
PASSAGE_EVIDENCE = 40.0  # To keep a passage between two cuts.
LOUD_RATIO = 2.0  # Other sound with this much more power than the loudest syllables is cut however brief it is.


def keep_speech(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The samples (n,) without long pauses and without stretches of noise, tones, knocks or music.

    Short pauses stay, and so does speech with noise behind it. If there is nothing to cut, the result is the very
    array that was given. The level and a DC offset make no difference. Raises InputError if under half a second of
    speech is left.
    """
    if np.ndim(samples) == 1 and len(samples) < sample_rate * MIN_SPEECH_MS / 1000:
        raise _too_little(len(as_sound(samples)) / sample_rate)
    frames = Frames(samples, sample_rate, FRAME_MS, SHIFT_MS)
    keep = np.zeros(len(frames.live), bool)
    keep[frames.live] = _speech_frames(frames)
    for first, stop in _runs(~frames.live):
        keep[first:stop] = (
            stop - first <= frames.count(MAX_DIGITAL_SILENCE_MS) and keep[first - 1 : stop + 1].sum() == 2
        )
    bounds = _in_samples(_runs(keep), frames, len(samples))
    if bounds.tolist() == [[0, len(samples)]]:
        return samples
    return np.concatenate([samples[first:stop] for first, stop in bounds])


def require_speech(samples: np.ndarray, sample_rate: int) -> None:
    """Raise InputError unless the samples (n,) hold half a second of speech, as `keep_speech` does."""
    keep_speech(samples, sample_rate)


def _speech_frames(frames: Frames) -> np.ndarray:
    """True for each live frame to keep."""
    odds = classify(frames)
    speech_odds = _against_the_rest(odds, SPEECH, PAUSE, OTHER)
    other_odds = _against_the_rest(odds, OTHER, SPEECH, PAUSE)
    other = _steady(other_odds, SWITCH_EVIDENCE)
    speech = (speech_odds > 0) & ~other
    if speech.any():
        power = frames.power[frames.live]
        loudest = np.sort(power[speech])[int(0.95 * speech.sum())]
        for first, stop in _runs(other_odds > 0):
            other[first:stop] |= power[first:stop].max() > LOUD_RATIO * loudest and other_odds[first:stop].max() > 2
    guard = frames.count(GUARD_MS)
    keep = np.convolve(other, np.ones(2 * guard + 1))[guard:-guard] == 0
    for first, stop in _runs(keep):
        if speech_odds[first:stop].clip(0).sum() < PASSAGE_EVIDENCE and stop - first < len(keep):
            keep[first:stop] = False
    speech &= keep
    _shorten_pauses(keep, speech, frames)
    if not speech.any() and len(keep) >= frames.count(MIN_SPEECH_MS):
        raise InputError(
            "the audio has no speech, only other sound such as steady noise, tones, knocks or music. "
            "Give a recording of someone talking."
        )
    if keep.sum() < frames.count(MIN_SPEECH_MS) or speech.sum() < frames.count(MIN_VOICE_MS):
        raise _too_little(speech.sum() * SHIFT_MS / 1000)
    return keep


def _shorten_pauses(keep: np.ndarray, speech: np.ndarray, frames: Frames) -> None:
    """Take out of `keep` all of each long pause but the parts next to speech."""
    margin = frames.count(SHORTENED_MS)
    for first, stop in _runs(keep & ~speech):
        follows, leads = first > 0 and speech[first - 1], stop < len(keep) and speech[stop]
        at_edge = first == 0 or stop == len(keep)
        limit_ms = MAX_PAUSE_MS if follows and leads else MAX_EDGE_MS if at_edge else MAX_BESIDE_CUT_MS
        if stop - first > frames.count(limit_ms):
            keep[first + margin * follows : stop - margin * leads] = False


def _in_samples(runs: np.ndarray, frames: Frames, length: int) -> np.ndarray:
    """Runs of frames as runs of samples. A frame stands for the shift at its middle, and the outer two for the ends."""
    bounds = frames.start + runs * frames.shift + (frames.length - frames.shift) // 2
    stop, allowed = frames.start + len(frames.samples), frames.count(MAX_DIGITAL_SILENCE_MS) * frames.shift
    bounds[runs == 0] = 0 if frames.start <= allowed else frames.start
    bounds[runs == len(frames.live)] = length if length - stop <= allowed else stop
    return bounds


def _against_the_rest(odds: np.ndarray, one: int, second: int, third: int) -> np.ndarray:
    return (odds[:, one] - np.logaddexp(odds[:, second], odds[:, third])).clip(-MAX_ODDS, MAX_ODDS)


def _runs(mask: np.ndarray) -> np.ndarray:
    """The start and stop (runs, 2) of each run of True."""
    padded = np.concatenate([[False], mask, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


@compiled
def _steady(odds: np.ndarray, penalty: float) -> np.ndarray:
    """The mask with the greatest sum of `odds` where it is True, less `penalty` for each change (Viterbi)."""
    lead, mask = np.empty(len(odds)), np.empty(len(odds), np.bool_)
    carried = 0.0
    for t in range(len(odds)):
        lead[t] = carried + odds[t]  # Of the best path that ends in True over the best that ends in False.
        carried = min(max(lead[t], -penalty), penalty)
    state = carried > 0
    for t in range(len(odds) - 1, -1, -1):
        state = mask[t] = lead[t] > (-penalty if state else penalty)
    return mask


def _too_little(seconds: float) -> InputError:
    return InputError(
        f"the audio has too little speech to judge: {seconds:.2f} s, where {MIN_SPEECH_MS / 1000:g} s is the least. "
        "Give a longer recording."
    )
