"""Signs that an audio file is not whole, where its time stamps cannot show it.

libsndfile gives none. A file that was written as a stream states no length to hold them against, and for an MP3, ASF
or AVI file that was cut off, FFmpeg gives a guess in the place of the stated one.
"""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from soundfile import SoundFile

from ..errors import InputError
from .timeline import SPARE_BYTES, hole

HEAD_BYTES = 8192
# Programs that write to a pipe put a size near 2**31 or 2**32 in the header.
PLACEHOLDER_SIZE = 0x7F000000
WHOLE_SHARE = 0.99  # Headers are often wrong by a few bytes.
TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS")

# What libsndfile logs when a WAV, AIFF, AU, W64 or RF64 file is shorter than its header says.
_SIZE_MISMATCH = re.compile(r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
_OGG_FIRST, _OGG_LAST = 2, 4
_OPUS_STEP = 120  # Every Opus packet lasts a multiple of this many samples.
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_MATROSKA, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_ASF, _ASF_PROPERTIES = b"\x30\x26\xb2\x75", b"\xa1\xdc\xab\x8c\x47\xa9"


class _Page(NamedTuple):
    """The header of an Ogg page. `time` is in samples: 0 before the audio, and -1 if no packet ends on the page."""

    flags: int
    time: int
    stream: int
    number: int
    checksum: int


def require_share(name: str, found: float, promised: float) -> None:
    """Refuse a file that holds less than its header promises."""
    if found < WHOLE_SHARE * promised:
        raise InputError(f"{name}: cut off, with {found / promised:.0%} of the audio that it promises. Copy it again.")


def check_header(name: str, sound: SoundFile, head: bytes) -> None:
    """Compare what libsndfile found with what the header says."""
    if sound.format == "NIST" and (count := re.search(rb"sample_count -i (\d{1,18})", head)):
        require_share(name, sound.frames, int(count[1]))
    elif (sizes := _SIZE_MISMATCH.search(sound.extra_info)) and int(sizes[1]) < PLACEHOLDER_SIZE:
        require_share(name, int(sizes[2]), int(sizes[1]))


def check_pieces(name: str, file: BinaryIO, head: bytes) -> bool:
    """Refuse a file whose pieces do not fit together or its size. True for an Ogg file that needs FFmpeg.

    Browsers and messaging programs write neither a length nor an end mark, so a file may end after any whole piece.
    """
    if head.startswith(b"OggS"):
        file.seek(0)
        return _check_ogg(name, file.read())
    size, end = file.seek(0, io.SEEK_END), 0
    if head.startswith(_MATROSKA):
        end = _matroska_end(name, file, size)
    elif head.startswith(_ASF) and (at := head.find(_ASF_PROPERTIES)) > 0:
        end = int.from_bytes(head[at + 40 : at + 48], "little") * WHOLE_SHARE
    elif head[8:12] == b"AVI " and _chunk_end(head, 0) < PLACEHOLDER_SIZE:
        end = _chunk_end(head, 0)
    elif head.startswith(b"RIFF") and (at := head.find(b"data")) > 0 and any(head[at + 4 : at + 8]):
        covered = max(_chunk_end(head, 0), _chunk_end(head, at))
        if covered < WHOLE_SHARE * size - HEAD_BYTES:
            file.seek(covered)
            if (rest := file.read(2**16).strip(b"\0")) and not rest.startswith((*TAGS, b"LIST", b"id3 ")):
                raise InputError(
                    f"{name}: its header covers only {covered / size:.0%} of the file, as when a recorder crashes or "
                    "files are joined. Export it again from the program that made it."
                )
    if end > size:
        raise InputError(f"{name}: cut off in the middle of its audio. Copy it again.")
    return False


def mp3_frames(file: BinaryIO, head: bytes) -> int:
    """The count of frames that the encoder wrote into an MP3's first one, or 0."""
    tag = 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1])) if head.startswith(b"ID3") else 0
    file.seek(tag)
    count = re.search(rb"(?:Xing|Info)\0\0\0[\x01\x03\x07\x0f](.{4})", file.read(64), re.DOTALL)
    return int.from_bytes(count[1], "big") if count else 0


def _chunk_end(head: bytes, at: int) -> int:
    return at + 8 + int.from_bytes(head[at + 4 : at + 8], "little")


def _check_ogg(name: str, content: bytes) -> bool:
    """Refuse a file with a page missing. True if several streams begin, or if its Opus has uneven time stamps.

    libsndfile passes over a missing page, reads only the first stream, and stops at such a time stamp.
    """
    opus, streams, uneven = b"OpusHead" in content[:64], 0, False
    latest: dict[int, _Page] = {}
    for page in _ogg_pages(name, content):
        previous, latest[page.stream] = latest.get(page.stream), page
        if page.flags & _OGG_FIRST:
            streams += 1
        elif previous and previous.time:  # A broadcast that is joined late lacks pages after its headers, at time 0.
            if page.number != previous.number + 1:
                raise hole(name)
            timed = min(previous.time, page.time) > 0 and not page.flags & _OGG_LAST
            if opus and timed and (page.time - previous.time) % _OPUS_STEP:
                uneven = True
    return streams > 1 or uneven


def _ogg_pages(name: str, content: bytes) -> Iterator[_Page]:
    """The pages (RFC 3533, section 6). One that is cut off or damaged is refused."""
    start = 0
    while start >= 0:
        header = content[start : start + 27].ljust(27, b"\0")
        page = _Page(*struct.unpack("<5xBqIIIx", header))
        end = start + 27 + header[26] + sum(content[start + 27 : start + 27 + header[26]])
        if end > len(content):
            raise InputError(f"{name}: cut off in the middle of its audio. Copy it again.")
        if _ogg_checksum(header[:22] + bytes(4) + content[start + 26 : end]) != page.checksum:
            raise hole(name)
        yield page
        start = content.find(b"OggS\0", end)
        between = content[end:start] if start >= 0 else content[end:].rstrip(b"\0")
        # Anything may follow a stream that has ended. Otherwise only a small tag may, and not the start of a page.
        if not page.flags & _OGG_LAST and (len(between) > SPARE_BYTES or between.startswith(b"O")):
            raise InputError(f"{name}: cut off or damaged. Copy it again.")


def _ogg_checksum(page: bytes) -> int:
    """It is zlib's with the order of all bits reversed, and without its inversions."""
    reversed_sum = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(reversed_sum.to_bytes(4, "little").translate(_REVERSED_BITS), "big")


def _matroska_end(name: str, file: BinaryIO, size: int) -> int:
    """Where the last element ends (RFC 8794). The segment, which holds the recording, and any element of unknown size
    are entered, and others stepped over.
    """
    end = segment_end = 0
    while end < (segment_end or size - 1):  # Chrome hands out its pieces with the first byte of the next block.
        file.seek(end)
        header = file.read(12).ljust(12, b"\x80")
        name_bytes = 9 - header[0].bit_length()
        size_bytes = 9 - header[name_bytes].bit_length()
        if name_bytes > 4 or size_bytes > 8:
            if segment_end:
                raise hole(name)
            break  # Padding, or damage that the time stamps will show.
        unknown = (1 << 7 * size_bytes) - 1
        length = int.from_bytes(header[name_bytes : name_bytes + size_bytes], "big") & unknown
        end += name_bytes + size_bytes
        if header.startswith(_MATROSKA_SEGMENT) and 0 < length < unknown:
            segment_end = end + length
            if segment_end > size:
                return segment_end
        elif length < unknown:
            end += length
    return end
