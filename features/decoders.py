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
from .containers import HEAD_BYTES, TAGS, check_header, check_pieces, mp3_frames, require_share
from .timeline import END_TOLERANCE_S, SPARE_BYTES, Timeline, hole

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
# Those with time stamps of their own, in which a recorder may leave gaps.
_STAMPED = {"asf", "flv", "matroska", "mpeg", "mpegts", "ogg"}
# Their decoders make sound of zeros, which their encoders never write.
_NEVER_ZERO = {"opus", "amr_nb", "amr_wb"}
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
        except ValueError, OverflowError:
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
    # libsndfile guesses the length of an MP3 and stops there.
    if not check_pieces(name, file, head) and not _MPEG.match(head) and (sound := _with_libsndfile(file, name, head)):
        if sound.seekable():
            return sound
        with sound:  # GSM and G.721.
            return _Decoded(sound.read(sound.frames, "float32").tobytes(), sound.samplerate, sound.channels)
    return _with_ffmpeg(file, name, head)


def _with_libsndfile(file: BinaryIO, name: str, head: bytes) -> SoundFile | None:
    try:
        sound = SoundFile(_Bytes(file.getvalue()) if isinstance(file, io.BytesIO) else name)
    except SoundFileError, TypeError, UnicodeError:  # TypeError: soundfile takes a .raw suffix at its word.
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
    import av.error  # pyright: ignore[reportMissingModuleSource]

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
            timeline = Timeline(file, name)
            decoded, packets = _read_track(container, tracks[0], name, head, timeline)
            require_share(name, packets, frames)
            _require_whole(container, tracks[0], name, timeline)
            return _at_recorded_rate(decoded, tracks[0])
        except InputError:
            raise
        except (av.error.FFmpegError, OSError, ValueError) as error:
            raise InputError(f"{name}: cut off or damaged. Copy it again.") from error


def _read_track(
    container: InputContainer, track: av.AudioStream, name: str, head: bytes, timeline: Timeline
) -> tuple[_Decoded, int]:
    """All the samples, and the number of packets that held them."""
    import av

    # Without a length, PCM ends in a short block, which FFmpeg marks as corrupt.
    open_ended = container.format.name == "wav" or b"data\xff\xff\xff\xff" in head
    mpeg = track.codec_context.codec.canonical_name in ("mp2", "mp3")
    promised_s = _promised_s(container, track)
    converter, samples = av.AudioResampler("flt"), io.BytesIO()
    rate = channels = packets = 0
    seconds, after_zeros = 0.0, False
    for packet in container.demux():
        timeline.add_packet(packet)
        if packet.stream_index != track.index:
            continue
        packets += 1
        if packet.is_corrupt and not open_ended:
            raise ValueError("the file ends inside a packet")
        frames = _decode_packet(packet, track)
        if frames is None:
            after_zeros = True
            continue
        if mpeg and seconds and bytes(packet).startswith(bytes(SPARE_BYTES)) and frames:
            after_zeros = True  # They came in one packet with the next frame, and the decoder stepped over them.
        if after_zeros and frames and packet.size:
            raise hole(name, seconds)
        for frame in frames:
            if rate and (rate, channels) != (frame.sample_rate, frame.layout.nb_channels):
                raise InputError(f"{name}: its sample rate or channels change after {seconds:.1f} s. Split it there.")
            rate, channels = frame.sample_rate, frame.layout.nb_channels
            seconds += frame.samples / rate
            timeline.add_frame(frame)
            if max(seconds, promised_s) > MAX_HOURS * 3600 or seconds * rate * channels > MAX_VALUES:
                raise InputError(
                    f"{name}: past the limit of {MAX_HOURS} hours or {MAX_VALUES:,} samples of compressed audio. "
                    "Split it, or convert it to FLAC and read it in segments."
                )
            for converted in converter.resample(frame):
                samples.write(memoryview(converted.planes[0])[: 4 * converted.samples * channels])
    if not samples.tell():
        raise InputError(f"{name}: has no samples. Replace it or leave it out.")
    return _Decoded(samples.getvalue(), rate, channels), packets


def _decode_packet(packet: av.Packet, track: av.AudioStream) -> list[av.AudioFrame] | None:
    """The frames of a packet, or None for mere zeros: padding if the audio has ended, and otherwise a hole."""
    import av.error  # pyright: ignore[reportMissingModuleSource]

    content = bytes(packet)
    zeros = not content.strip(b"\0")
    if zeros and len(content) > 2 and track.codec_context.codec.canonical_name in _NEVER_ZERO:
        return None
    try:
        return track.decode(packet)
    except av.error.InvalidDataError:
        if zeros:
            return None
        if content.lstrip(b"\0").startswith(TAGS):  # Between or after MPEG frames.
            return []
        raise


def _kind(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def _promised_s(container: InputContainer, track: av.AudioStream) -> float:
    """The length of the audio, if the file states it exactly, and otherwise 0."""
    return float((track.duration or 0) * (track.time_base or 0)) if _kind(container) in _STATE_LENGTH else 0.0


def _require_whole(container: InputContainer, track: av.AudioStream, name: str, timeline: Timeline) -> None:
    """Hold the time stamps against each other, and against the length as far as this container's can be trusted."""
    kind, tick_s = _kind(container), float(track.time_base or 0)
    track_s, file_s = (track.duration or 0) * tick_s, (container.duration or 0) / 1e6
    # The length may count the encoder's delay.
    require_share(name, timeline.audio_end_s + 0.1, _promised_s(container, track))
    if kind == "flv" and not track_s:  # FFmpeg gives the track a length only when it guesses.
        require_share(name, timeline.end_s + END_TOLERANCE_S, file_s)

    if kind in _STAMPED:
        timeline.refuse_gaps_with_unread_bytes()
        guessed = timeline.is_guess(track_s, track.codec_context.bit_rate or 0)
        timeline.refuse_unread_tail(None if guessed else track_s or file_s)
    elif kind == "avi":
        timeline.refuse_short_audio_with_unread_bytes(track.frames * tick_s)
        timeline.refuse_unread_tail(track.frames * tick_s)
    elif kind == "mov":
        if not track.frames:  # It is in fragments, and the length is that of those that were found.
            timeline.refuse_unread_tail(None)
    elif kind == "aac":
        timeline.refuse_unread_bytes()
    else:
        timeline.refuse_gaps()


def _at_recorded_rate(decoded: _Decoded, track: av.AudioStream) -> _Decoded:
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
