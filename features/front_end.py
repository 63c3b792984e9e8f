"""The settings of the front end, and the chain that they describe."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self, get_args

import numpy as np

from ..errors import InputError
from .deltas import add_deltas
from .energy import detect_energy
from .framing import Frames, fft_size
from .ltsd import detect_ltsd
from .mel import has_empty_band, librosa_bank
from .mfcc import mfcc
from .normalization import standardize, warp
from .rasta import rasta_filter
from .vq import detect_vq

Detector = Literal["vq", "energy", "ltsd", "none"]
Normalization = Literal["cmvn", "mean", "warp", "none"]

WARP_REACH_MS = 1500.0
# Resamplers and telephone filters differ most just below half the sample rate, so the bands stop short of it.
TOP_SHARE = 0.925
DETECTOR_BANDS, DETECTOR_LOW_HZ = 27, 20.0


class MelBanks(NamedTuple):
    """A front end's weights (bins, bands): for its `features`, and for the cepstra by which it finds the speech."""

    features: np.ndarray
    detector: np.ndarray


class Cepstra(NamedTuple):
    """What `FrontEnd.analyze` finds, a third of the size of the features that `FrontEnd.finish` makes from it.

    `statics` is float32 (frames, cepstra), after RASTA. `speech` (frames,) is True for the frames that become
    features; the others are the neighbours that their deltas need.
    """

    statics: np.ndarray
    speech: np.ndarray

    def to_array(self) -> np.ndarray:
        """Float32 (frames, cepstra + 1), with the mask as the last column."""
        return np.column_stack([self.statics, self.speech])

    @classmethod
    def from_array(cls, array: np.ndarray) -> Cepstra:
        """The inverse of `to_array`."""
        return cls(array[:, :-1], array[:, -1] != 0)


@dataclass(frozen=True, kw_only=True)
class FrontEnd:
    """MFCC, RASTA, deltas, frame dropping and normalisation, in that order (Rajan et al., 2014, section 5.2).

    Warping instead acts on the static cepstra of the speech frames, before the deltas (Villalba et al., 2013).
    Features do not depend on the recording's level, its DC offset or digital silence around it.
    """

    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}

    sample_rate: int = 8000
    frame_ms: float = 30.0
    shift_ms: float = 15.0
    bands: int = 27
    cepstra: int = 20
    low_hz: float = 20.0
    high_hz: float | None = None
    preemphasis: float = 0.97
    rasta: bool = True
    rasta_pole: float = 0.98
    deltas: int = 2
    delta_window: int = 2
    detector: Detector = "vq"
    energy_range_db: float = 30.0
    normalization: Normalization = "cmvn"
    min_speech_ms: float = 100.0

    def __post_init__(self) -> None:
        for name, low, high in (
            ("sample_rate", 4000, 96000),
            ("frame_ms", 10, 200),
            ("shift_ms", 1, self.frame_ms),
            ("bands", 2, 256),
            ("cepstra", 1, self.bands),
            ("preemphasis", 0, 1),
            ("rasta_pole", 0, 0.999),
            ("deltas", 0, 3),
            ("delta_window", 1, 10),
            ("energy_range_db", 1, 100),
            ("min_speech_ms", 0, 600_000),
        ):
            if not low <= getattr(self, name) <= high:
                raise InputError(f"features.{name} is {getattr(self, name)}. Set it between {low:g} and {high:g}.")
        for name, choices in (("detector", get_args(Detector)), ("normalization", get_args(Normalization))):
            if getattr(self, name) not in choices:
                raise InputError(f"features.{name} is {getattr(self, name)!r}. Choose from {', '.join(choices)}.")
        if not 0 <= self.low_hz < self._top_hz <= self.sample_rate / 2:
            raise InputError(
                f"features.low_hz is {self.low_hz:g} and features.high_hz is {self._top_hz:g}. "
                f"Give them in that order, between 0 and half the sample rate ({self.sample_rate / 2:g})."
            )
        if has_empty_band(self.sample_rate, fft_size(self._length), self.bands, self.low_hz, self._top_hz):
            raise InputError(
                f"features.bands is {self.bands}, but frames of {self._length} samples leave some of those bands "
                "without a frequency bin. Lower it or raise features.frame_ms."
            )

    @property
    def _length(self) -> int:
        return round(self.frame_ms * self.sample_rate / 1000)

    @property
    def _top_hz(self) -> float:
        return TOP_SHARE * self.sample_rate / 2 if self.high_hz is None else self.high_hz

    @cached_property
    def mel_banks(self) -> MelBanks:
        """The mel filter banks. librosa makes them at their first use, unless `with_mel_banks` gave them."""
        rate, size = self.sample_rate, fft_size(self._length)
        return MelBanks(
            features=librosa_bank(rate, size, self.bands, self.low_hz, self._top_hz),
            detector=librosa_bank(rate, size, DETECTOR_BANDS, DETECTOR_LOW_HZ, TOP_SHARE * rate / 2),
        )

    def with_mel_banks(self, banks: MelBanks) -> Self:
        """An equal front end that uses the `mel_banks` that were stored with these settings."""
        bins = fft_size(self._length) // 2 + 1
        for bank, bands in (banks.features, self.bands), (banks.detector, DETECTOR_BANDS):
            if bank.shape != (bins, bands) or bank.dtype != np.float32 or not ((bank >= 0) & (bank <= 1)).all():
                raise InputError(f"a mel filter bank must be float32 weights from 0 to 1, of shape {(bins, bands)}")
        front_end = replace(self)
        vars(front_end)["mel_banks"] = banks  # Where `cached_property` looks first.
        return front_end

    @property
    def dim(self) -> int:
        return self.cepstra * (1 + self.deltas)

    def frame(self, samples: np.ndarray) -> Frames:
        """Check samples (n,) and cut them into frames."""
        return Frames(samples, self.sample_rate, self.frame_ms, self.shift_ms)

    def detect(self, samples: np.ndarray) -> np.ndarray:
        """True for each frame of speech, among 1 + (n - frame length) // shift frames."""
        frames = self.frame(samples)
        return frames.spread(self._detect(frames))

    def extract(self, samples: np.ndarray, speech: np.ndarray | None = None) -> np.ndarray:
        """Float32 features (speech frames, dim). A mask `speech`, like that of `detect`, replaces the detector."""
        return self.finish(self.analyze(samples, speech))

    def analyze(self, samples: np.ndarray, speech: np.ndarray | None = None) -> Cepstra:
        """The costly half of `extract`: speech detection, cepstra and RASTA. It raises all of `extract`'s errors."""
        frames = self.frame(samples)
        speech = self._detect(frames) if speech is None else frames.narrow(speech)
        count = np.count_nonzero(speech)
        if count == 0 or count * self.shift_ms < self.min_speech_ms:
            raise InputError(
                f"the audio has too little speech: {count * self.shift_ms:g} ms, where features.min_speech_ms is "
                f"{self.min_speech_ms:g}. Give a longer recording or leave it out."
            )
        statics = mfcc(frames, self.mel_banks.features, self.cepstra, self.preemphasis)
        if not frames.live.all():  # Digital silence would ring through RASTA and the deltas.
            statics, speech = statics[frames.live], speech[frames.live]
        if self.rasta:
            statics = rasta_filter(statics, self.rasta_pole)
        reach = 0 if self.normalization == "warp" else self.deltas * self.delta_window
        needed = np.convolve(speech, np.ones(2 * reach + 1, bool))[reach : reach + len(speech)]
        return Cepstra(statics[needed], speech[needed])

    def finish(self, cepstra: Cepstra) -> np.ndarray:
        """The cheap half of `extract`: deltas, frame dropping and normalisation."""
        statics, speech = cepstra
        if self.normalization == "warp":
            shift = round(self.shift_ms * self.sample_rate / 1000)
            warped = warp(statics[speech], 2 * round(WARP_REACH_MS * self.sample_rate / 1000 / shift) + 1)
            return add_deltas(warped, self.deltas, self.delta_window)
        features = add_deltas(statics, self.deltas, self.delta_window, keep=speech)
        if self.normalization == "none":
            features[:, 0] -= features[:, 0].mean()  # The level moves c0 and nothing else.
        else:
            standardize(features, self.normalization == "cmvn")
        return features

    def _detect(self, frames: Frames) -> np.ndarray:
        match self.detector:
            case "vq":
                return detect_vq(frames, self.mel_banks.detector)
            case "ltsd":
                return detect_ltsd(frames)
            case "energy":
                return detect_energy(frames, self.energy_range_db)
            case "none":
                return frames.live
