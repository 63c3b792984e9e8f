"""Kaldi's log mel filter banks, which pretrained speaker networks take as their input."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..errors import InputError
from .framing import fft_size, spectra
from .mel import kaldi_bank
from .samples import as_samples

FRAME_MS, SHIFT_MS = 25, 10
LOW_HZ = 20.0
PREEMPHASIS = 0.97
FLOOR = np.finfo(np.float32).eps


@dataclass(frozen=True, kw_only=True)
class FilterBanks:
    """The features of Kaldi's `compute-fbank-feats` without dither: frames of 25 ms, every 10 ms.

    `top_margin_hz` is the gap between the highest band and half the sample rate. With `snip_edges` every frame lies
    within the audio; without it, frames are centred on each 10 ms and the audio is mirrored at its ends. Samples are
    multiplied by `scale` first: Kaldi reads them as 16-bit integers, which is a scale of 32768.
    """

    sample_rate: int = 16000
    bands: int = 80
    window: Literal["povey", "hamming"] = "povey"
    top_margin_hz: float = 0.0
    snip_edges: bool = True
    scale: float = 32768.0
    remove_mean: bool = False

    def extract(self, samples: np.ndarray) -> np.ndarray:
        """Float32 (frames, bands) from samples (n,) whose full scale is 1."""
        samples = as_samples(samples)
        length, shift = self.sample_rate * FRAME_MS // 1000, self.sample_rate * SHIFT_MS // 1000
        if len(samples) < length:
            raise InputError(
                f"the audio has {len(samples)} samples, shorter than one frame of {length}. Give a longer recording."
            )
        if not self.snip_edges:
            count, before = (len(samples) + shift // 2) // shift, length // 2 - shift // 2
            samples = np.pad(samples, (before, length), "symmetric")[: (count - 1) * shift + length]
        window = np.hamming(length) if self.window == "hamming" else np.hanning(length) ** 0.85
        high_hz = self.sample_rate / 2 - self.top_margin_hz
        bank = kaldi_bank(self.sample_rate, fft_size(length), self.bands, LOW_HZ, high_hz)
        blocks = spectra(samples, (window * self.scale).astype(np.float32), shift, PREEMPHASIS)
        powers = np.concatenate([(np.real(block) ** 2 + np.imag(block) ** 2) @ bank for block in blocks])
        features = np.log(np.maximum(powers, FLOOR))
        if self.remove_mean:
            features -= features.mean(axis=0, dtype=np.float64).astype(np.float32)
        return features
