"""Speech through a lossy codec and back, in time with the original."""

import io
from functools import cache
from typing import Literal, get_args

import numpy as np
import soundfile

from ...errors import InputError
from ..audio import resample
from ..samples import as_samples

CodecName = Literal["mulaw", "alaw", "gsm", "g726", "opus", "mp3", "aac"]
CODECS: tuple[str, ...] = get_args(CodecName)

TELEPHONE_RATE = 8000
FULL_SCALE = 32768
_SUBTYPES = {"mulaw": "ULAW", "alaw": "ALAW", "gsm": "GSM610"}  # Those of libsndfile, each with one bit rate.
# FFmpeg's encoder, a container that records the encoder's delay, and the default, lowest and highest kbit/s.
_ENCODERS = {
    "g726": ("g726", "wav", 16, 16, 40),
    "opus": ("libopus", "ogg", 8, 6, 128),
    "mp3": ("libmp3lame", "matroska", 16, 8, 64),
    "aac": ("aac", "mp4", 16, 8, 48),
}


def apply_codec(samples: np.ndarray, sample_rate: int, name: str, kbps: float | None = None) -> np.ndarray:
    """Samples (n,) encoded with one of CODECS and decoded again, with the same length and no delay.

    "mulaw" and "alaw" (G.711), "gsm" (full rate) and "g726" are telephone codecs, which keep nothing above 4 kHz.
    `kbps` is the bit rate of "g726", "opus", "mp3" and "aac", by default a low one. The others have a fixed rate.
    """
    if name not in CODECS:
        raise InputError(f"there is no codec {name!r}. Choose from {', '.join(CODECS)}.")
    samples = as_samples(samples)
    telephone = name in _SUBTYPES or name == "g726"
    rate = TELEPHONE_RATE if telephone or sample_rate <= TELEPHONE_RATE else 16000 if sample_rate <= 16000 else 48000
    narrow = resample(samples, sample_rate, rate)
    scale = np.float32((FULL_SCALE - 1) / max(1.0, float(np.abs(narrow).max(initial=0))))  # Turned down, not clipped.
    pcm = np.rint(narrow * scale).astype(np.int16)
    if name in ("mulaw", "alaw"):
        decoded = _companding_table(name)[pcm.view(np.uint16)]
    else:
        decoded = _through_libsndfile(pcm, name) if name == "gsm" else _through_ffmpeg(pcm, rate, name, kbps)
    result = np.zeros_like(samples)
    if len(decoded):
        wide = resample(decoded / scale, rate, sample_rate)[: len(samples)]
        result[: len(wide)] = wide
    return result


def bit_rate(name: str, kbps: float | None) -> int:
    """The bits per second to ask of a codec, or 0 if it has no choice."""
    if name not in _ENCODERS:
        return 0
    *_, default, low, high = _ENCODERS[name]
    if kbps is not None and not low <= kbps <= high:
        raise InputError(f"the bit rate of {name} is {kbps:g} kbit/s. Give one between {low} and {high}.")
    return round(1000 * (kbps or default))


@cache
def _companding_table(name: str) -> np.ndarray:
    """G.711 has no memory, so its output for each of the 65,536 inputs is all there is to it."""
    return _through_libsndfile(np.arange(2 * FULL_SCALE, dtype=np.uint16).view(np.int16), name)


def _through_libsndfile(pcm: np.ndarray, name: str) -> np.ndarray:
    file = io.BytesIO()
    soundfile.write(file, pcm, TELEPHONE_RATE, _SUBTYPES[name], format="RAW")
    file.seek(0)
    with soundfile.SoundFile(file, "r", TELEPHONE_RATE, 1, _SUBTYPES[name], format="RAW") as sound:
        return sound.read(len(pcm), dtype="int16")


def _through_ffmpeg(pcm: np.ndarray, rate: int, name: str, kbps: float | None) -> np.ndarray:
    import av

    encoder, container, *_ = _ENCODERS[name]
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        options = {"application": "voip", "compression_level": "2"} if name == "opus" else {}
        stream = output.add_stream(encoder, rate, options, layout="mono", bit_rate=bit_rate(name, kbps))
        assert isinstance(stream, av.AudioStream)
        # The silence pushes the last samples out of the encoder, and makes even one sample a valid file.
        frame = av.AudioFrame.from_ndarray(np.pad(pcm, (0, rate // 4))[None], "s16", "mono")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    file.seek(0)
    with av.open(file, "r", container) as source:
        frames = list(source.decode(audio=0))
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return resample(decoded if decoded.dtype == np.int16 else decoded * FULL_SCALE, frames[0].sample_rate, rate)
