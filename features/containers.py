"""Signs that an audio file is not whole, in the containers whose decoders go on as if it were."""

import io
import re
from typing import BinaryIO

from soundfile import SoundFile

from ..errors import InputError

HEAD_BYTES = 8192
# Programs that write to a pipe put a size near 2**31 or 2**32 in the header.
PLACEHOLDER_SIZE = 0x7F000000
WHOLE_SHARE = 0.99  # Headers are often wrong by a few bytes.
TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS")

# What libsndfile logs when a WAV, AIFF, AU, W64 or RF64 file is shorter than its header says.
_SIZE_MISMATCH = re.compile(r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
_MATROSKA, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_ASF, _ASF_PROPERTIES = b"\x30\x26\xb2\x75", b"\xa1\xdc\xab\x8c\x47\xa9"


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


def check_size(name: str, file: BinaryIO, head: bytes) -> bool:
    """Refuse a file whose size does not fit its pieces. True if it is a chain of several Ogg files.

    Browsers and messaging programs write neither a length nor an end mark, so a file may end after any whole piece.
    """
    size, end, chained = file.seek(0, io.SEEK_END), 0, False
    if head.startswith(b"OggS"):
        end, chained = _ogg_end(file)
    elif head.startswith(_MATROSKA):
        end = _matroska_end(file, size)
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
    return chained


def mp3_frames(file: BinaryIO, head: bytes) -> int:
    """The count of frames that the encoder wrote into an MP3's first one, or 0."""
    tag = 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1])) if head.startswith(b"ID3") else 0
    file.seek(tag)
    count = re.search(rb"(?:Xing|Info)\0\0\0[\x01\x03\x07\x0f](.{4})", file.read(64), re.DOTALL)
    return int.from_bytes(count[1], "big") if count else 0


def _chunk_end(head: bytes, at: int) -> int:
    return at + 8 + int.from_bytes(head[at + 4 : at + 8], "little")


def _ogg_end(file: BinaryIO) -> tuple[int, bool]:
    """Where the last page ends, and whether more than one stream begins (RFC 3533, section 6)."""
    end = streams = 0
    while file.seek(end) == end and (header := file.read(27)) and header.startswith(b"OggS"[: len(header)]):
        header = header.ljust(27, b"\0")
        streams += bool(header[5] & 2)
        end += 27 + header[26] + sum(file.read(header[26]))
    return end, streams > 1


def _matroska_end(file: BinaryIO, size: int) -> int:
    """Where the last element ends. One of unknown size is entered, and any other stepped over (RFC 8794)."""
    end = 0
    while end < size:
        file.seek(end)
        header = file.read(12).ljust(12, b"\x80")
        name_bytes = 9 - header[0].bit_length()
        size_bytes = 9 - header[name_bytes].bit_length()
        if name_bytes > 4 or size_bytes > 8:  # Padding, or damage that the decoder will find.
            break
        unknown = (1 << 7 * size_bytes) - 1
        length = int.from_bytes(header[name_bytes : name_bytes + size_bytes], "big") & unknown
        end += name_bytes + size_bytes + (0 if length == unknown else length)
        if header.startswith(_MATROSKA_SEGMENT) and 0 < length < unknown:
            break  # The whole recording, after which anything may follow.
    return end
