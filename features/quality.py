"""Measures of how noisy a recording is, for detecting its condition (Villalba et al., 2013, section 3.1)."""

import numpy as np

from ..errors import InputError
from .framing import SILENT_RATIO, Frames
from .front_end import FrontEnd

NOISE_SHARE = 0.1
MIN_SNR = 0.1


def signal_quality(front_end: FrontEnd, samples: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """SNR in dB, modulation index (0 to 1) and spectral entropy in nats, over the frames of the mask `speech`."""
    frames = front_end.frame(samples)
    speech = frames.narrow(speech)
    if not speech.any():
        raise InputError("the audio has no speech whose quality could be measured. Leave it out.")
    return np.array([_snr_db(frames, speech), _modulation_index(frames, speech), _spectral_entropy(frames, speech)])


def _snr_db(frames: Frames, speech: np.ndarray) -> float:
    # The quietest frames stand for the noise, because in loud noise a detector may leave no frame unmarked.
    noise = frames.power[frames.quietest(NOISE_SHARE)].mean()
    return 10 * np.log10(max(frames.power[speech].mean() / noise - 1, MIN_SNR))


def _modulation_index(frames: Frames, speech: np.ndarray) -> float:
    """Mean of (max - min) / (max + min) over neighbouring extremes of the amplitude envelope."""
    envelope = np.sqrt(frames.power)
    rising = np.diff(envelope) > 0
    turns = 1 + np.flatnonzero(rising[1:] != rising[:-1])
    counted = speech[turns[1:]] | speech[turns[:-1]]
    before, after = envelope[turns[:-1][counted]], envelope[turns[1:][counted]]
    return float(np.mean(np.abs(after - before) / (after + before))) if len(before) else 0.0


def _spectral_entropy(frames: Frames, speech: np.ndarray) -> float:
    entropies = []
    for block in frames.power_spectra():
        block += SILENT_RATIO * frames.loud
        block /= block.sum(axis=1, keepdims=True)
        entropies.append(-np.einsum("tk,tk->t", block, np.log(block)))
    return float(np.concatenate(entropies)[speech].mean())
