"""Removing the other talker with the help of a second channel (Villalba et al., 2013, section 3.2)."""

import numpy as np

from ..errors import InputError
from .clustering import cluster_segments
from .energy import detect_energy
from .framing import Frames, neighbors
from .front_end import FrontEnd
from .mfcc import mfcc
from .samples import as_samples

CROSSTALK_REACH_MS = 45.0
CROSSTALK_MARGIN_DB = 3.0
RESTRICTIVE_RANGE_DB = 15.0
WORD_REACH_MS = 250.0  # A restrictive threshold finds only the vowels; the rest of their words lies this near.
SUSPECT_SHARE = 0.5
ABANDON_SHARE = 0.75
BRIDGE_REACH_MS = 60.0
SEGMENT_MS = 1000.0
SEGMENTS_AT_ONCE = 200  # Clustering stretch by stretch keeps the time linear in the length of the interview.
SAME_TALKER_DB = 5.0


def remove_crosstalk(front_end: FrontEnd, target: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The speech mask of `target`, one side of a call, without the frames where the other side is clearly louder."""
    speech, other = front_end.detect(target), _reference_frames(front_end, target, reference)
    if other is None:
        return speech
    reach = other.count(CROSSTALK_REACH_MS)
    ours, theirs = (neighbors(f.spread(f.power), reach).mean(axis=1) for f in (front_end.frame(target), other))
    return speech & (theirs <= ours * 10 ** (CROSSTALK_MARGIN_DB / 10))


def remove_interviewer(front_end: FrontEnd, target: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The speech mask of `target` without the interviewer, whose microphone is `reference`, at any gain.

    What is loud in the reference goes. If that is over 50 % of the speech, the target must be loud there too, so
    only the reference's strongest talker goes. If that is over 75 %, nothing does.
    """
    speech, other = front_end.detect(target), _reference_frames(front_end, target, reference)
    if other is None:
        return speech
    loud = other.spread(detect_energy(other, RESTRICTIVE_RANGE_DB))
    removed = speech & neighbors(loud, other.count(WORD_REACH_MS)).any(axis=1)
    if removed.sum() > SUSPECT_SHARE * speech.sum():
        removed = speech & other.spread(_strongest_talker(other, front_end.mel_banks.detector, other.narrow(speech)))
    return speech if removed.sum() > ABANDON_SHARE * speech.sum() else speech & ~removed


def _reference_frames(front_end: FrontEnd, target: np.ndarray, reference: np.ndarray) -> Frames | None:
    """The frames of the other channel, or None if nobody is on it."""
    reference = as_samples(reference, "the reference channel")
    if len(reference) != len(target):
        raise InputError(
            f"the target channel has {len(target)} samples and the reference {len(reference)}. "
            "Give two channels of one recording."
        )
    changes = np.count_nonzero(reference[1:] != reference[:-1])
    return front_end.frame(reference) if changes > front_end.frame_ms * front_end.sample_rate / 1000 else None


def _strongest_talker(frames: Frames, bank: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """True (frames,) in the cluster with the most energy, and in those as loud, since BIC may split one talker."""
    talker = np.zeros(len(speech), bool)
    chosen = np.flatnonzero(neighbors(speech, frames.count(BRIDGE_REACH_MS)).any(axis=1) & frames.live)
    if not len(chosen):
        return talker
    runs = np.split(chosen, 1 + np.flatnonzero(np.diff(chosen) > 1))
    segments = [piece for run in runs for piece in np.array_split(run, -(-len(run) // frames.count(SEGMENT_MS)))]
    cepstra = mfcc(frames, bank, 13)
    labels: list[int] = []
    for first in range(0, len(segments), SEGMENTS_AT_ONCE):
        labels.extend(first + cluster_segments([cepstra[s] for s in segments[first : first + SEGMENTS_AT_ONCE]]))
    clusters = np.repeat(labels, [len(segment) for segment in segments])
    energy = np.bincount(clusters, frames.power[chosen])
    power = energy / np.maximum(np.bincount(clusters), 1)
    talker[chosen] = power[clusters] >= power[energy.argmax()] * 10 ** (-SAME_TALKER_DB / 10)
    return talker
