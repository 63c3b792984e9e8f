"""A small network that tells speech, the pauses in speech, and other sound apart.

benchmarks/speech_training/ trains it. Any change to the cues needs new weights.
"""

from functools import cache
from pathlib import Path

import numpy as np

from ..compiled import compiled
from .framing import Frames, fft_size
from .mel import kaldi_bank

SPEECH, PAUSE, OTHER = range(3)
FRAME_MS, SHIFT_MS = 32.0, 20.0
STRIDE = 2  # Frames per step of the network.
DILATIONS = (1, 2, 4, 8, 16, 1)  # In steps, so that the network hears 1.3 s to each side.
WEIGHTS = Path(__file__).with_suffix(".npz")

MIN_RATE = 8000
BINS, BIN_HZ = 128, 31.25  # Only the band up to 4 kHz is heard, whatever the sample rate.
BANDS = 20
BAND_FLOOR, BIN_FLOOR = 1e-5, 1e-7  # Of the frame's power.
ENVELOPE_REACH = 4  # In bins. What varies faster than this along the spectrum is the partials.
REGISTER_EDGES = (4, 28, 60, 108)  # In bins.
LAGS = (1, 2, 4, 8)  # In frames, as are the next three.
PHRASE_REACH, SYLLABLE_REACH, CHANGE_REACHES = 40, 12, (3, 10)
PARTIAL_CUES, LEVEL_CUES = (len(REGISTER_EDGES) - 1) * (len(LAGS) + 2), 4 + len(CHANGE_REACHES)


def classify(frames: Frames) -> np.ndarray:
    """Log odds (live frames, 3) of SPEECH, PAUSE and OTHER, up to a constant in each row."""
    weights, values = _weights(), cues(frames)
    count = len(values)
    steps = np.concatenate([values, values[[-1] * (-count % STRIDE)]]).reshape(-1, STRIDE * values.shape[1])
    hidden = steps @ weights["first"] + weights["first_bias"]
    for dilation, kernel, bias in zip(DILATIONS, weights["kernels"], weights["biases"], strict=True):
        _add_layer(hidden, hidden @ kernel, bias, dilation)
    return (hidden @ weights["last"] + weights["last_bias"]).reshape(-1, 3)[:count]


def cues(frames: Frames) -> np.ndarray:
    """What the network hears in each live frame, (live frames, cues). No cue depends on the recording's level.

    The cues are the shape of the spectrum, how clear and how steady its partials are, and the level against that of
    the frames around. None reaches further than a second, so a loud sound does not hide speech elsewhere.
    """
    assert frames.sample_rate >= MIN_RATE
    nearest = np.round(np.arange(BINS) * BIN_HZ * fft_size(frames.length) / frames.sample_rate).astype(np.intp)
    power = np.empty((len(frames.live), BINS), np.float32)
    total = np.empty(len(power), np.float32)
    first = 0
    for block in frames.power_spectra():
        _take_shares(block, nearest, power[first:], total[first:])
        first += len(block)
    if not frames.live.all():
        power, total = power[frames.live], total[frames.live]
    bank = kaldi_bank(MIN_RATE, 2 * BINS, BANDS, 0.0, (BINS - 1) * BIN_HZ)[:BINS]
    shape = np.log(power @ bank + np.float32(BAND_FLOOR))
    partials = _partial_cues(np.log(power, out=power))
    return np.hstack([shape, partials, _level_cues(np.log(total), shape)])


@cache
def _weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS) as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


@compiled
def _take_shares(block: np.ndarray, nearest: np.ndarray, shares: np.ndarray, totals: np.ndarray) -> None:
    """Fill in each frame's total power, and the share of it in each of the `nearest` bins."""
    for t in range(len(block)):
        spectrum, row, total = block[t], shares[t], np.float32(1e-30)
        for k in range(BINS):
            row[k] = spectrum[np.uintp(nearest[k])]
        for k in range(BINS):
            total += row[k]
        for k in range(BINS):
            row[k] = row[k] * (np.float32(1) / total) + np.float32(BIN_FLOOR)
        totals[t] = total


@compiled
def _partial_cues(log_power: np.ndarray) -> np.ndarray:
    """In each register: the depth of the partials, their likeness to those of earlier frames, and their glide.

    A note holds its partials still, a voice moves them, and noise has none.
    """
    partials = np.zeros_like(log_power)
    result = np.empty((len(log_power), PARTIAL_CUES), np.float32)
    depths = np.empty((len(log_power), len(REGISTER_EDGES) - 1), np.float32)
    for t in range(len(log_power)):
        row, now = log_power[t], partials[t, ENVELOPE_REACH:]
        for k in range(BINS - 2 * ENVELOPE_REACH):
            envelope = np.float32(0)
            for offset in range(2 * ENVELOPE_REACH + 1):
                envelope += row[k + offset]
            now[k] = row[k + ENVELOPE_REACH] - envelope * np.float32(1 / (2 * ENVELOPE_REACH + 1))
        for register in range(len(REGISTER_EDGES) - 1):
            low, high = REGISTER_EDGES[register], REGISTER_EDGES[register + 1]
            now, out = partials[t, low:high], result[t, register * (len(LAGS) + 2) :]
            depth = depths[t, register] = np.sqrt(_dot(now, now) + np.float32(0.1))
            out[0] = depth / np.sqrt(np.float32(high - low))
            for place, lag in enumerate(LAGS):
                then = max(t - lag, 0)
                out[1 + place] = _dot(now, partials[then, low:high]) / (depth * depths[then, register])
            then = max(t - 1, 0)
            glide = _dot(now, partials[then, low - 1 : high - 1]) - _dot(now, partials[then, low + 1 : high + 1])
            out[1 + len(LAGS)] = glide / (depth * depths[then, register])
    return result


@compiled
def _dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@compiled
def _level_cues(level: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Each frame's log level against its surroundings, and how much the spectra before and after it differ."""
    count = len(level)
    result = np.empty((count, LEVEL_CUES), np.float32)
    sums = np.zeros((count + 1, BANDS))
    for t in range(count):
        for band in range(BANDS):
            sums[t + 1, band] = sums[t, band] + shape[t, band] + level[t]
    for t in range(count):
        highest = lowest = level[t]
        for value in level[max(t - PHRASE_REACH, 0) : t + PHRASE_REACH + 1]:
            highest, lowest = max(highest, value), min(lowest, value)
        result[t, 0] = level[t] - level[max(t - 1, 0)]
        result[t, 1] = level[t] - highest
        result[t, 2] = level[t] - lowest
        result[t, 3] = level[t] - level[max(t - SYLLABLE_REACH, 0) : t + SYLLABLE_REACH + 1].mean()
        for place, longest in enumerate(CHANGE_REACHES):
            reach, change = min(longest, t, count - t), 0.0
            for band in range(BANDS):
                change += abs(sums[t + reach, band] - 2 * sums[t, band] + sums[t - reach, band])
            result[t, 4 + place] = np.log(0.3 + change / (BANDS * max(reach, 1)))
    return result


@compiled
def _add_layer(hidden: np.ndarray, taps: np.ndarray, bias: np.ndarray, dilation: int) -> None:
    """Add a rectified convolution to hidden (steps, width), given the products (steps, 3 * width) of its three taps."""
    steps, width = hidden.shape
    nothing = np.zeros(width, np.float32)
    for t in range(steps):
        before = taps[t - dilation, :width] if t >= dilation else nothing
        after = taps[t + dilation, 2 * width :] if t + dilation < steps else nothing
        row, now = hidden[t], taps[t, width : 2 * width]
        for k in range(width):
            row[k] += max(before[k] + now[k] + after[k] + bias[k], np.float32(0))
