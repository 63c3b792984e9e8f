"""Reading one channel of a recording at the rate that a model needs."""

from typing import NamedTuple

import numpy as np
import soxr
from soundfile import SoundFile, SoundFileError

from ..errors import InputError
from .containers import WHOLE_SHARE
from .decoders import MAX_HOURS, MAX_VALUES, AudioSource, name_of, open_audio
from .samples import as_samples

# fmt: off
AUDIO_SUFFIXES = frozenset({
    ".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".sph", ".nist", ".wv1", ".wv2", ".shn", ".aif", ".aiff",
    ".aifc", ".au", ".snd", ".caf", ".wv", ".ape", ".ogg", ".oga", ".opus", ".spx", ".mp3", ".mp2", ".mpga", ".m4a",
    ".m4b", ".aac", ".adts", ".ac3", ".wma", ".asf", ".weba", ".mka", ".amr", ".awb", ".3ga", ".gsm", ".qcp", ".dss",
    ".mp4", ".m4v", ".mov", ".qta", ".3gp", ".3gpp", ".3g2", ".webm", ".mkv", ".avi", ".wmv", ".flv", ".mpg", ".mpeg",
})
# fmt: on
END_TOLERANCE_S = 0.5  # Segment lists round their times, and Kaldi allows this much.
SAME_CHANNEL_RATIO = 0.02  # Channels are one signal if their difference has at most this share of the power.


class AudioInfo(NamedTuple):
    """What `audio_info` finds: the rate in Hz, the number of channels and the length in seconds."""

    sample_rate: int
    channels: int
    duration_s: float


def audio_info(path: AudioSource) -> AudioInfo:
    """Rate, channel count and duration, from the header alone unless FFmpeg has to decode the format."""
    with open_audio(path) as sound:
        return AudioInfo(sound.samplerate, sound.channels, sound.frames / sound.samplerate)


def read_audio(
    path: AudioSource,
    *,
    sample_rate: int,
    side: int | None = None,
    start: float | None = None,
    end: float | None = None,
) -> np.ndarray:
    """Float32 samples (n,) of a path or binary file object, full scale 1, at `sample_rate` Hz.

    `side` is the channel, counted from 0; `start` and `end` are in seconds. A higher rate is resampled and
    a lower one refused. Channels that differ are never mixed.
    """
    name = name_of(path)
    with open_audio(path, for_segment=bool(start) or end is not None) as sound:
        rate = sound.samplerate
        if rate < sample_rate:
            raise InputError(
                f"{name}: sampled at {rate} Hz, but {sample_rate} Hz is needed, and the missing band would give "
                f"misleading scores. Use a model with features.sample_rate={rate}."
            )
        if side is not None and not 0 <= side < sound.channels:
            raise InputError(f"{name}: has {sound.channels} channel(s), counted from 0, so no side {side}. Choose one.")
        channels = _read_segment(sound, name, start, end)
        if not sound.subtype.startswith("PCM") and not np.isfinite(channels).all():
            raise InputError(f"{name}: has NaN or infinite samples. Convert it again from its original.")
    if side is None and not _one_signal(channels):
        raise InputError(
            f"{name}: has {channels.shape[1]} different channels, which are never mixed. "
            "Choose one with `side`, or save the speaker's channel as a mono file."
        )
    return resample(channels[:, side or 0], rate, sample_rate)


def resample(samples: np.ndarray, from_rate: float, to_rate: float) -> np.ndarray:
    """Samples (n,) at another rate in Hz, higher or lower."""
    samples = as_samples(samples)
    if not (from_rate > 0 and to_rate > 0):
        raise InputError(f"cannot resample from {from_rate} to {to_rate} Hz. Give positive rates.")
    return samples if from_rate == to_rate else soxr.resample(samples, from_rate, to_rate)


def _read_segment(sound: SoundFile, name: str, start: float | None, end: float | None) -> np.ndarray:
    """Samples (n, channels) between two times."""
    rate = sound.samplerate
    duration = float(sound.frames / rate)
    start = start or 0.0
    end = duration if end is None else end
    if start >= duration or end > duration + END_TOLERANCE_S:
        raise InputError(
            f"{name}: the segment from {start:g} to {end:g} s is past the end, at {duration:.2f} s. Mend its times."
        )
    if not 0 <= start < end:
        raise InputError(f"{name}: the segment from {start:g} to {end:g} s is empty or negative. Mend its times.")
    first, stop = round(start * rate), min(round(end * rate), sound.frames)
    if end - start > MAX_HOURS * 3600 or (stop - first) * sound.channels > MAX_VALUES:
        raise InputError(
            f"{name}: {(end - start) / 3600:.1f} hours is past the limit of {MAX_HOURS} hours or "
            f"{MAX_VALUES:,} samples at once. Read it in segments."
        )
    try:
        if first:
            sound.seek(first)
        channels = sound.read(stop - first, dtype="float32", always_2d=True)
    except SoundFileError as error:
        raise InputError(f"{name}: cut off or damaged ({error}). Copy it again.") from error
    # An Opus file, whose pages are known to be whole, is shorter than its time stamps if its recorder left gaps.
    if sound.subtype != "OPUS" and len(channels) < WHOLE_SHARE * (stop - first):
        raise InputError(f"{name}: cut off or damaged after {start + len(channels) / rate:.1f} s. Copy it again.")
    if not len(channels):
        raise InputError(f"{name}: has no samples from {start:g} to {end:g} s. Replace it or leave it out.")
    return channels


def _one_signal(channels: np.ndarray) -> bool:
    first, *others = channels.T
    return all(np.var(other - first) <= SAME_CHANNEL_RATIO * np.var(first) for other in others)
