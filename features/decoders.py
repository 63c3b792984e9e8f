"""Opening an audio file: with libsndfile where it is exact and can seek, and otherwise with FFmpeg through PyAV."""

import io
import os
import re
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
import soxr
from soundfile import SoundFile, SoundFileError

from ..errors import InputError
from .containers import HEAD_BYTES, TAGS, check_header, check_size, mp3_frames, require_share

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

AudioSource = str | os.PathLike[str] | BinaryIO

MAX_HOURS = 24
MAX_VALUES = 2**32  # Samples times channels in memory at once.
UNKNOWN_FRAMES = 2**63 - 1
# Only containers that hold their own audio. Playlists and scripts would make FFmpeg open other files or the network.
DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,eac3,flac,flv,gsm,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,qcp,shn,"
    "w64,wav,wv"
)
# Those that state their length. For the others FFmpeg estimates one from the bit rate.
_STATE_LENGTH = {"aiff", "ape", "au", "caf", "flac", "mov", "nistsphere", "wav", "wv"}
_MPEG = re.compile(rb"ID3|\xff[\xe0-\xff]")
_SHORTEN_MULAW = re.compile(rb"NIST_1A.*sample_coding -s\d+ (?:mu-|u)law,embedded-shorten", re.DOTALL)

_last = threading.local()  # The file of which this thread last read a segment, and what `_decode` made of it.


class _Decoded(NamedTuple):
    samples: bytes  # Float32, with the channels interleaved.
    sample_rate: int
    channels: int


class _Bytes(io.BytesIO):
    """A damaged header makes libsndfile seek before the start, and an exception there would only be printed."""

    def seek(self, offset: int, whence: int = 0, /) -> int:
        try:
            return super().seek(offset, whence)
        except (ValueError, OverflowError):
            return -1


def name_of(source: AudioSource) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else str(getattr(source, "name", "audio stream"))


def open_audio(source: AudioSource, *, for_segment: bool = False) -> SoundFile:
    """Open a path or a binary file object for reading, whatever its suffix says.

    Compressed audio is decoded whole, because seeking in it is not exact. With `for_segment` the result is kept for
    the file's next segment.
    """
    name = name_of(source)
    try:
        if not isinstance(source, str | os.PathLike):
            return _open(io.BytesIO(source.read()), name)
        path = Path(source)
        if not path.is_file():
            return _open(io.BytesIO(_read_pipe(path, name)), name)
        with path.open("rb") as file:
            if not for_segment:
                return _open(file, name)
            status = os.fstat(file.fileno())
            stamp = path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if getattr(_last, "stamp", None) != stamp:
                _last.stamp = _last.decoded = None
                opened = _decode(file, name)
                _last.stamp, _last.decoded = stamp, opened if isinstance(opened, _Decoded) else None
                return _as_sound(opened)
            return _as_sound(_last.decoded or SoundFile(name))
    except OSError as error:
        raise InputError(f"{name}: cannot be read ({error.strerror}). Check the file.") from error


def _read_pipe(path: Path, name: str) -> bytes:
    if path.is_fifo():
        return path.read_bytes()
    if path.is_symlink() and not path.exists():
        raise InputError(f"{name}: a link to {path.readlink()}, which does not exist. Mend or remove the link.")
    raise InputError(f"{name}: {'not a file' if path.exists() else 'no such file'}. Check the path.")


def _open(file: BinaryIO, name: str) -> SoundFile:
    return _as_sound(_decode(file, name))


def _as_sound(opened: SoundFile | _Decoded) -> SoundFile:
    if isinstance(opened, SoundFile):
        return opened
    return SoundFile(io.BytesIO(opened.samples), "r", opened.sample_rate, opened.channels, "FLOAT", format="RAW")


def _decode(file: BinaryIO, name: str) -> SoundFile | _Decoded:
    """The file as libsndfile opens it if that is enough, and otherwise all its samples."""
    head = file.read(HEAD_BYTES)
    if not head:
        raise InputError(f"{name}: has no samples. Replace it or leave it out.")
    if _SHORTEN_MULAW.match(head):
        return _decode(_through_sph2pipe(file, name), name)
    # libsndfile guesses the length of an MP3 and stops there, and reads only the first file of an Ogg chain.
    if not check_size(name, file, head) and not _MPEG.match(head) and (sound := _with_libsndfile(file, name, head)):
        if sound.seekable():
            return sound
        with sound:  # GSM and G.721.
            return _Decoded(sound.read(sound.frames, "float32").tobytes(), sound.samplerate, sound.channels)
    return _with_ffmpeg(file, name, head)


def _with_libsndfile(file: BinaryIO, name: str, head: bytes) -> SoundFile | None:
    try:
        sound = SoundFile(_Bytes(file.getvalue()) if isinstance(file, io.BytesIO) else name)
    except (SoundFileError, TypeError, UnicodeError):  # TypeError: soundfile takes a .raw suffix at its word.
        return None
    try:
        # "RAW" is a guess from the suffix alone.
        if 0 < sound.frames < UNKNOWN_FRAMES and sound.format != "RAW":
            check_header(name, sound, head)
            if not sound.subtype.startswith("MPEG"):
                return sound
    except InputError:
        sound.close()
        raise
    sound.close()
    return None


def _with_ffmpeg(file: BinaryIO, name: str, head: bytes) -> _Decoded:
    import av.error

    frames = mp3_frames(file, head)
    file.seek(0)
    try:
        container = av.open(file, "r", container_options={"format_whitelist": DEMUXERS, "protocol_whitelist": "none"})
    except (av.error.FFmpegError, OSError, ValueError) as error:
        cause = "cut off or damaged" if head[4:8] == b"ftyp" else "damaged, or not audio in a known format"
        raise InputError(f"{name}: {cause}. Copy it again, or convert it to WAV or FLAC.") from error
    with container:
        tracks = [stream for stream in container.streams.audio if stream.codec_context]
        if len(tracks) > 1:
            raise InputError(f"{name}: has {len(tracks)} audio tracks. Save the speaker's track as a file of its own.")
        if not tracks:
            cause = "its audio has a coding that cannot be decoded" if container.streams.audio else "has no audio track"
            raise InputError(f"{name}: {cause}. Export it as WAV from the program that made it.")
        try:
            return _read_track(container, tracks[0], name, head, frames)
        except InputError:
            raise
        except (av.error.FFmpegError, OSError, ValueError) as error:
            raise InputError(f"{name}: cut off or damaged. Copy it again.") from error


def _read_track(
    container: "InputContainer", track: "av.AudioStream", name: str, head: bytes, promised_frames: int
) -> _Decoded:
    import av.error

    kind = container.format.name.partition(",")[0]
    stated = kind in _STATE_LENGTH
    promised = float(track.duration * track.time_base) if stated and track.duration and track.time_base else 0.0
    # Without a length, PCM ends in a short block, which FFmpeg marks as corrupt.
    open_ended = kind == "wav" or b"data\xff\xff\xff\xff" in head
    converter, samples = av.AudioResampler("flt"), io.BytesIO()
    rate = channels = packets = 0
    seconds = reached = 0.0
    for packet in container.demux(track):
        packets += 1
        try:
            if packet.is_corrupt and not open_ended:
                raise ValueError("the file ends inside a packet")
            frames = packet.decode()
        except av.error.InvalidDataError:
            if bytes(packet).startswith(TAGS) or not bytes(packet).strip(b"\0"):  # Between or after MPEG frames.
                continue
            raise
        for frame in frames:
            if rate and (rate, channels) != (frame.sample_rate, frame.layout.nb_channels):
                raise InputError(f"{name}: its sample rate or channels change after {seconds:.1f} s. Split it there.")
            rate, channels = frame.sample_rate, frame.layout.nb_channels
            seconds += frame.samples / rate
            reached = max(seconds, (frame.time or 0) + frame.samples / rate)  # Recorders leave gaps.
            if max(seconds, promised) > MAX_HOURS * 3600 or seconds * rate * channels > MAX_VALUES:
                raise InputError(
                    f"{name}: past the limit of {MAX_HOURS} hours or {MAX_VALUES:,} samples of compressed audio. "
                    "Split it, or convert it to FLAC and read it in segments."
                )
            for converted in converter.resample(frame):
                samples.write(memoryview(converted.planes[0])[: 4 * converted.samples * channels])
    if not samples.tell():
        raise InputError(f"{name}: has no samples. Replace it or leave it out.")
    require_share(name, reached + 0.1, promised)  # The length may count the encoder's delay.
    require_share(name, packets, promised_frames)
    return _at_recorded_rate(_Decoded(samples.getvalue(), rate, channels), track)


def _at_recorded_rate(decoded: _Decoded, track: "av.AudioStream") -> _Decoded:
    """FFmpeg decodes all Opus at 48 kHz, at which telephone speech would pass for wideband (RFC 7845, section 5.1)."""
    header = track.codec_context.extradata or b""
    rate = int.from_bytes(header[12:16], "little") if header.startswith(b"OpusHead") else 0
    if not 8000 <= rate < decoded.sample_rate:
        return decoded
    samples = np.frombuffer(decoded.samples, np.float32).reshape(-1, decoded.channels)
    return _Decoded(soxr.resample(samples, decoded.sample_rate, rate).tobytes(), rate, decoded.channels)


def _through_sph2pipe(file: BinaryIO, name: str) -> io.BytesIO:
    """The one coding of the LDC's telephone corpora that FFmpeg lacks."""
    if not (program := shutil.which("sph2pipe")):
        raise InputError(
            f"{name}: shorten-compressed µ-law SPHERE needs the LDC's program sph2pipe. Install it on the PATH."
        )
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "audio.sph")  # Under our own name, which cannot pass for an option.
        file.seek(0)
        copy.write_bytes(file.read())
        done = subprocess.run([program, "-f", "wav", "-p", copy], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode or not done.stdout.startswith(b"RIFF"):
        raise InputError(f"{name}: cut off or damaged, as sph2pipe could not decode it. Copy it again.")
    return io.BytesIO(done.stdout)
