"""A recording cut into overlapping frames, with their power and spectra."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from ..compiled import compiled
from ..errors import InputError
from .samples import as_sound

BLOCK_FRAMES = 1024  # The temporaries of a block stay in the processor's cache.
SILENT_RATIO = 1e-10  # A frame 100 dB below the loudest is digital silence.
LOUD_MS = 100.0  # A sound must last this long to set the level of a recording, so that a click does not.

# Until it has seen a large block freed, glibc hands each utterance's temporaries back to the system, and the page
# faults of fetching them again take 40 % of the front end's time. This block is never touched, so it costs nothing.
np.empty(16 << 20, np.uint8)


class Frames:
    """The frames of a recording, from its first sound to its last.

    Starting there makes the frames the same however much digital silence surrounds them. They occupy `span`
    among the `total` frames of the whole recording, to within one shift. `power` (frames,) is each one's variance,
    `live` (frames,) is False for digital silence, and `loud` is the power that the loudest 100 ms reach.
    """

    def __init__(self, samples: np.ndarray, sample_rate: int, frame_ms: float = 30.0, shift_ms: float = 15.0) -> None:
        self.sample_rate = sample_rate
        self.length = round(frame_ms * sample_rate / 1000)
        self.shift = round(shift_ms * sample_rate / 1000)
        if 0 < np.size(samples) < self.length:
            raise InputError(
                f"the audio has {np.size(samples)} samples, shorter than one frame of {self.length}. "
                "Give a longer recording or leave it out."
            )
        samples = as_sound(samples)
        self.total = 1 + (len(samples) - self.length) // self.shift
        self.start, stop, self.power, self.live, self.loud = _measure(
            samples, self.length, self.shift, self.count(LOUD_MS)
        )
        if self.loud == 0:
            raise InputError("the audio is digital silence but for less than one frame. Leave it out.")
        self.samples = samples[self.start : stop]
        self.span = slice(self.start // self.shift, self.start // self.shift + len(self.power))

    def count(self, milliseconds: float) -> int:
        """The number of frames, at least 1, that start within a time."""
        return max(1, round(milliseconds * self.sample_rate / 1000 / self.shift))

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values (frames, ...) placed among the `total` frames, with zero or False around them."""
        whole = np.zeros((self.total, *values.shape[1:]), values.dtype)
        whole[self.span] = values
        return whole

    def narrow(self, speech: np.ndarray) -> np.ndarray:
        """A caller's mask (total,) as a mask (frames,) without digital silence."""
        speech = np.asarray(speech)
        if speech.shape != (self.total,) or speech.dtype != bool:
            raise InputError(
                f"the speech mask is {speech.dtype} of shape {speech.shape}, but the audio needs {self.total} "
                "booleans. Make it with this front end's `detect`, from audio of the same length."
            )
        return speech[self.span] & self.live

    def quietest(self, share: float) -> np.ndarray:
        """Indices of that share of the live frames with the least power."""
        live = np.flatnonzero(self.live)
        return live[np.argsort(self.power[live], kind="stable")[: max(1, round(share * len(live)))]]

    def power_spectra(self) -> Iterator[np.ndarray]:
        """Blocks (frames, bins) of the power spectra under a Hamming window."""
        for block in spectra(self.samples, hamming(self.length), self.shift):
            yield _squared_magnitude(block)


@cache
def hamming(length: int) -> np.ndarray:
    return np.hamming(length).astype(np.float32)


def fft_size(length: int) -> int:
    return 1 << (length - 1).bit_length()


def spectra(samples: np.ndarray, window: np.ndarray, shift: int, preemphasis: float = 0.0) -> Iterator[np.ndarray]:
    """Blocks (frames, bins) of complex spectra. Each frame loses its mean, is pre-emphasised, and then windowed."""
    count = 1 + (len(samples) - len(window)) // shift
    buffer = np.zeros((min(count, BLOCK_FRAMES), fft_size(len(window))), np.float32)
    for first in range(0, count, BLOCK_FRAMES):
        block = buffer[: count - first]
        _fill_frames(block, samples[first * shift :], window, shift, np.float32(preemphasis))
        yield np.asarray(fft.rfft(block))


def neighbors(values: np.ndarray, reach: int) -> np.ndarray:
    """A view (frames, ..., 2 * reach + 1) of the values around each frame; the first and last are repeated."""
    padded = values[np.arange(-reach, len(values) + reach).clip(0, len(values) - 1)]
    return sliding_window_view(padded, 2 * reach + 1, axis=0)


@compiled
def _measure(
    samples: np.ndarray, length: int, shift: int, loud_frames: int
) -> tuple[int, int, np.ndarray, np.ndarray, float]:
    """The range without the zeros and constant runs at both ends; its frames' `power` and `live`; and `loud`.

    One call does it all because threads lose more by passing the interpreter lock around than these steps take.
    """
    start, stop = 0, len(samples)
    while start + 1 < stop and _still(samples[start], samples[start + 1]):
        start += 1
    if start + 1 == stop:  # Nothing but isolated clicks and steps.
        start = 0
    else:
        while _still(samples[stop - 2], samples[stop - 1]):
            stop -= 1
    power = frame_power(samples[start:stop], length, shift)
    loudest = np.zeros(loud_frames, np.float32)  # In falling order.
    for value in power:
        if value > loudest[-1]:
            place = loud_frames - 1
            while place and value > loudest[place - 1]:
                loudest[place] = loudest[place - 1]
                place -= 1
            loudest[place] = value
    silent, loud, live = loudest[0] * SILENT_RATIO, 0.0, np.empty(len(power), np.bool_)
    for t in range(len(power)):
        live[t] = power[t] > silent
    for value in loudest:
        loud = np.float64(value) if value > silent else loud
    return start, stop, power, live, loud


@compiled
def _still(sample: float, following: float) -> bool:
    return sample == following or sample == 0 or following == 0


@compiled
def frame_power(samples: np.ndarray, length: int, shift: int) -> np.ndarray:
    """The variance (frames,) of each unwindowed frame."""
    power = np.empty(max(0, 1 + (len(samples) - length) // shift), np.float32)
    for t in range(len(power)):
        frame = samples[t * shift : t * shift + length]
        total = squares = np.float32(0)
        for i in range(length):
            value = frame[i] - frame[0]  # A DC offset would otherwise swamp the float32 sums.
            total += value
            squares += value * value
        power[t] = max(0.0, (squares - total * total / length) / length)
    return power


@compiled
def _fill_frames(block: np.ndarray, samples: np.ndarray, window: np.ndarray, shift: int, emphasis: np.float32) -> None:
    length = len(window)
    for t in range(len(block)):
        frame, row = samples[t * shift : t * shift + length], block[t]
        total = np.float32(0)
        for i in range(length):
            total += frame[i]
        offset = np.float32(total / length * (1 - emphasis))
        row[0] = (frame[0] - emphasis * frame[0] - offset) * window[0]
        for i in range(length - 1):
            row[i + 1] = (frame[i + 1] - emphasis * frame[i] - offset) * window[i + 1]


@compiled
def _squared_magnitude(block: np.ndarray) -> np.ndarray:
    power = np.empty(block.shape, np.float32)
    for t in range(block.shape[0]):
        for k in range(block.shape[1]):
            value = block[t, k]
            power[t, k] = value.real * value.real + value.imag * value.imag
    return power
