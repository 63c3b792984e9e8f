"""Cutting out every stretch of a recording that is not speech, and refusing recordings without speech.

The front end's own detectors cannot: they find a louder class in anything.
"""

from functools import cache

import numpy as np
import xxhash

from ..compiled import compiled
from ..errors import InputError
from .framing import Frames
from .samples import as_sound
from .sound_classes import FRAME_MS, MIN_RATE, OTHER, PAUSE, SHIFT_MS, SPEECH, WEIGHTS, classify

MIN_SPEECH_MS = 500.0
MIN_VOICE_MS = 200.0  # Of those, the least that is not a pause.
MAX_PAUSE_MS = 2000.0  # Between words. A longer pause is shortened.
MAX_EDGE_MS = 1500.0  # Before the first word and after the last.
MAX_BESIDE_CUT_MS = 900.0
SHORTENED_MS = 300.0  # What stays of a long pause, on each side.
MAX_DIGITAL_SILENCE_MS = 1000.0
MAX_FAINT_MS = 800.0  # Faint sound up to this long passes for a pause, whatever it is.
GUARD_MS = 20.0  # Cut beyond other sound, of which even a trace can be louder than the speech.
FAINT, QUIET, LOUD = 0.003, 0.01, 2.0  # Ratios of power to the loudest syllables.

# Evidence is a sum over frames of natural-log odds.
MAX_ODDS = 6.0  # No single frame counts for more.
SWITCH_EVIDENCE = 15.0  # To begin or to end a cut.
LOUD_EVIDENCE = 4.0  # To cut a loud sound.
PASSAGE_EVIDENCE = 40.0  # To keep a passage beside a cut.
CLEAR_ODDS = 4.0  # Speech with lower odds is doubtful.
BENEFIT_ODDS = 4.0  # In favour of keeping, where all the speech is doubtful.
DOUBTFUL_MS, DOUBTFUL_SHARE = 2000.0, 1 / 3  # Without clear speech, a recording needs one of these of doubtful speech.


def keep_speech(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The samples (n,) without long pauses and without stretches of noise, tones, knocks or music.

    Short pauses stay, and so does speech with noise behind it. If there is nothing to cut, the result is the very
    array that was given. The level and a DC offset make no difference. Raises InputError if under half a second of
    speech is left.
    """
    return take_spans(samples, find_speech(samples, sample_rate))


def take_spans(samples: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The (count, 2) `spans` of the samples (n,), joined; the very array if they are all of it."""
    if spans.tolist() == [[0, len(samples)]]:
        return samples
    return np.concatenate([samples[first:stop] for first, stop in spans])


def find_speech(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The first sample and the end of each stretch that `keep_speech` keeps, (count, 2)."""
    if np.size(samples) < sample_rate * MIN_SPEECH_MS / 1000:
        raise _too_little(len(as_sound(samples)) / sample_rate)
    heard = samples if sample_rate >= MIN_RATE else _widened(as_sound(samples), sample_rate)
    frames = Frames(heard, max(sample_rate, MIN_RATE), FRAME_MS, SHIFT_MS)
    keep = np.zeros(len(frames.live), bool)
    keep[frames.live] = _speech_frames(frames)
    for first, stop in _runs(~frames.live):
        amid_speech = all(keep[beside] for beside in (first - 1, stop) if 0 <= beside < len(keep))
        keep[first:stop] = amid_speech and stop - first <= frames.count(MAX_DIGITAL_SILENCE_MS)
    bounds = _in_samples(np.array(_runs(keep)), frames, len(heard))
    return np.round(bounds * (len(samples) / len(heard))).astype(int)


def require_speech(samples: np.ndarray, sample_rate: int) -> None:
    """Raise InputError unless the samples (n,) hold half a second of speech, as `keep_speech` does."""
    find_speech(samples, sample_rate)


@cache
def detector_digest() -> str:
    """A digest of the weights that `find_speech` listens with."""
    return xxhash.xxh3_64_hexdigest(WEIGHTS.read_bytes())


def _widened(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The samples at `MIN_RATE`, by linear interpolation, whose faint images fill the band that they lack.

    The network takes speech under a wholly empty band for other sound, so a clean resampler would not do.
    """
    places = np.arange(round(len(samples) * MIN_RATE / sample_rate)) * (sample_rate / MIN_RATE)
    return np.interp(places, np.arange(len(samples)), samples).astype(np.float32)


def _speech_frames(frames: Frames) -> np.ndarray:
    """True for each live frame to keep."""
    odds, power = classify(frames), frames.power[frames.live]
    speech_odds = _against_the_rest(odds, SPEECH, PAUSE, OTHER).clip(max=MAX_ODDS)
    possible, likely, clear = (speech_odds > least for least in (-BENEFIT_ODDS / 2, 0, CLEAR_ODDS))
    clear_ms, likely_ms = SHIFT_MS * clear.sum(), SHIFT_MS * likely.sum()
    # Noise sounds like a doubtful voice now and then, but neither for long nor throughout.
    if clear_ms < MIN_VOICE_MS and likely_ms < DOUBTFUL_MS and possible.mean() < DOUBTFUL_SHARE:
        raise _no_speech()
    softest, loudest = _extremes(power[possible if clear_ms < MIN_VOICE_MS else clear])
    if clear_ms >= MIN_SPEECH_MS and softest < QUIET * loudest:
        # No noise hides the soft sounds of this speech, so a doubtful voice beside it is a crowd or an instrument.
        speech, benefit = clear, 0.0
    else:
        # The more of the speech is doubtful, the likelier it is that other sound is speech drowned in noise.
        benefit = BENEFIT_ODDS * (1 - clear_ms / max(likely_ms, SHIFT_MS))
        speech = speech_odds > -benefit / 2
    other_odds = (_against_the_rest(odds, OTHER, SPEECH, PAUSE) - benefit).clip(-MAX_ODDS, MAX_ODDS)
    keep = ~_other_sound(other_odds, power / loudest, frames)
    _shorten_pauses(keep, speech & keep, frames)
    for first, stop in _runs(keep):
        if stop - first < len(keep) and speech_odds[first:stop].clip(0) @ speech[first:stop] < PASSAGE_EVIDENCE:
            keep[first:stop] = False
    speech &= keep
    if not speech.any():
        raise _no_speech()
    if keep.sum() < frames.count(MIN_SPEECH_MS) or speech.sum() < frames.count(MIN_VOICE_MS):
        raise _too_little(speech.sum() * SHIFT_MS / 1000)
    return keep


def _other_sound(odds: np.ndarray, power: np.ndarray, frames: Frames) -> np.ndarray:
    """True for the frames to cut, given their odds of being other sound and their power relative to the speech."""
    other = _steady(odds, SWITCH_EVIDENCE)
    for first, stop in _runs(other):
        other[first:stop] = stop - first > frames.count(MAX_FAINT_MS) or power[first:stop].mean() > FAINT
    for first, stop in _runs(odds > 0):
        other[first:stop] |= power[first:stop].max() > LOUD and odds[first:stop].sum() > LOUD_EVIDENCE
    guard = frames.count(GUARD_MS)
    for first, stop in _runs(other):
        other[max(0, first - guard) : stop + guard] = True
    return other


def _shorten_pauses(keep: np.ndarray, speech: np.ndarray, frames: Frames) -> None:
    """Take out of `keep` all of each long pause but the parts next to speech."""
    margin = frames.count(SHORTENED_MS)
    for first, stop in _runs(keep & ~speech):
        follows, leads = first > 0 and speech[first - 1], stop < len(keep) and speech[stop]
        at_edge = first == 0 or stop == len(keep)
        limit_ms = MAX_PAUSE_MS if follows and leads else MAX_EDGE_MS if at_edge else MAX_BESIDE_CUT_MS
        if stop - first > frames.count(limit_ms):
            keep[first + (margin if follows else 0) : stop - (margin if leads else 0)] = False


def _in_samples(runs: np.ndarray, frames: Frames, length: int) -> np.ndarray:
    """Runs of frames as runs of samples. A frame stands for the shift at its middle, and the outer two for the ends."""
    bounds = frames.start + runs * frames.shift + (frames.length - frames.shift) // 2
    stop, allowed = frames.start + len(frames.samples), frames.count(MAX_DIGITAL_SILENCE_MS) * frames.shift
    bounds[runs == 0] = 0 if frames.start <= allowed else frames.start
    bounds[runs == len(frames.live)] = length if length - stop <= allowed else stop
    return bounds


def _against_the_rest(odds: np.ndarray, one: int, second: int, third: int) -> np.ndarray:
    return odds[:, one] - np.logaddexp(odds[:, second], odds[:, third])


def _extremes(power: np.ndarray) -> np.ndarray:
    """The 5th and 95th percentiles."""
    return np.sort(power)[[len(power) // 20, len(power) * 19 // 20]]


def _runs(mask: np.ndarray) -> list[list[int]]:
    """The start and stop of each run of True."""
    padded = np.concatenate([[False], mask, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).tolist()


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


def _no_speech() -> InputError:
    return InputError(
        "the audio has no speech, or too little to judge among other sound such as steady noise, tones, knocks or "
        "music. Give a recording of someone talking."
    )


def _too_little(seconds: float) -> InputError:
    return InputError(
        f"the audio has too little speech to judge: {seconds:.2f} s at most, where {MIN_SPEECH_MS / 1000:g} s is the "
        "least. Give a longer recording."
    )
