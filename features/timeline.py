"""Finding holes in a recording from the time stamps and the byte positions of its packets, whatever the container.

Missing time alone proves nothing: recorders send no packets during silence, and may state a length that is a guess.
Nor do unread bytes alone, which may be an index or padding. Where both meet, the demuxer has passed over audio.
"""

import io
import re
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from ..errors import InputError

if TYPE_CHECKING:
    import av

JITTER_S = 0.1  # A frame may be stamped this late without a gap before it.
END_TOLERANCE_S = 0.5  # A stated length may count the encoder's delay, or the time to show a last picture.
LEAD_S = 2.0  # Pictures may be stored this long before the audio of their time.
SPARE_BYTES = 256  # Enough for headers and small tags.
SPARE_TAIL_BYTES = 4096
# How the indexes and fillers begin that AVI, MP4 and Matroska put among or after their packets.
_FILLERS = (b"idx1", b"ix0", b"JUNK", b"wb\0\0\0\0", b"mfra", b"moov", b"\x1c\x53\xbb\x6b", b"\x12\x54\xc3\x67")
_LARGE_TAGS = re.compile(rb"ID3[\x02-\x04]\0|APETAGEX|LYRICSBEGIN")


class Gap(NamedTuple):
    """A stretch of time without packets: when it begins, and the positions of the packets on either side."""

    start_s: float
    before: int
    after: int


class Timeline:
    """What a demuxer found in `file`. Add the packets of every stream, and the frames of the audio, as they come.

    `end_s` is the time at which the last stream ends, and `audio_end_s` that of the audio.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self.end_s = self.audio_end_s = 0.0
        self._sizes: dict[int, int] = {}  # By position. Packets that came in one block share it.
        self._position = self._frame_position = 0
        self._audio_start_s = 0.0
        self._due_s: float | None = None  # When the next frame should begin.
        self._gaps: list[Gap] = []  # In the audio.
        self._shared_gaps: list[Gap] = []  # In all streams at once.

    def add_packet(self, packet: av.Packet) -> None:
        if not packet.size:
            return
        before, size = self._position, packet.size
        if packet.pos is not None:
            self._position = packet.pos
        if packet.stream and packet.stream.type == "video":  # WebM keeps a picture's transparency beside it.
            size += sum(side.data_size for side in packet.iter_sidedata())
        self._sizes[self._position] = self._sizes.get(self._position, 0) + size
        if packet.pts is not None and packet.time_base:
            tick_s = float(packet.time_base)
            if before and packet.pts * tick_s > self.end_s + END_TOLERANCE_S:
                self._shared_gaps.append(Gap(self.end_s, before, self._position))
            self.end_s = max(self.end_s, (packet.pts + (packet.duration or 0)) * tick_s)

    def add_frame(self, frame: av.AudioFrame) -> None:
        start_s = (self._due_s or 0.0) if frame.time is None else frame.time
        if self._due_s is None:
            self._audio_start_s = start_s
        elif start_s > self._due_s + JITTER_S:
            self._gaps.append(Gap(self._due_s, self._frame_position, self._position))
        self._due_s, self._frame_position = start_s + frame.samples / frame.sample_rate, self._position
        self.audio_end_s = max(self.audio_end_s, self._due_s)
        self.end_s = max(self.end_s, self.audio_end_s)

    def is_guess(self, length_s: float, bit_rate: int) -> bool:
        """Whether a length is only the file's size over its bit rate, as FFmpeg gives where it trusts no other."""
        return abs(length_s * bit_rate / 8 - (self._file.seek(0, io.SEEK_END) - min(self._sizes))) < SPARE_BYTES

    def refuse_gaps(self) -> None:
        """For formats in which a recorder cannot leave a gap."""
        if self._gaps:
            raise hole(self._name, self._gaps[0].start_s)

    def refuse_gaps_with_unread_bytes(self) -> None:
        """For formats in which it can. A hole that takes either end of the audio shows only as a gap in the video."""
        at_start = [gap for gap in self._shared_gaps if gap.start_s < self._audio_start_s]
        at_end = [gap for gap in self._shared_gaps if -JITTER_S < gap.start_s - self.audio_end_s < LEAD_S]
        unread = self._unread()
        for gap in [*at_start, *self._gaps, *at_end]:
            # ASF counts the bytes that it passed over as part of the next packet, so that one is included.
            if any(gap.before <= position <= gap.after for position in unread):
                raise hole(self._name, gap.start_s)

    def refuse_short_audio_with_unread_bytes(self, stated_s: float) -> None:
        """For AVI, whose time stamps only count the packets, so that a hole shows as audio that ends early."""
        if self.audio_end_s >= stated_s - JITTER_S:
            return
        first = max(0, min(self._sizes) - 32)
        if self._unread() or not self._is_marked(first, (b"movi", *_FILLERS)):
            raise hole(self._name)

    def refuse_unread_bytes(self) -> None:
        """For bare AAC frames, which have neither time stamps nor positions, and nothing but tags between them."""
        self._file.seek(min(self._sizes))
        content = self._file.read().rstrip(b"\0")
        if len(content) > sum(self._sizes.values()) + SPARE_BYTES and not _LARGE_TAGS.search(content):
            raise hole(self._name)

    def refuse_unread_tail(self, stated_s: float | None) -> None:
        """Refuse a file whose demuxer gave up before its end. Without a stated length, zeros pass for padding."""
        if stated_s and self.end_s >= stated_s - END_TOLERANCE_S:
            return
        last = max(self._sizes)
        start = last + self._sizes[last]
        if stated_s:
            unread = self._file.seek(0, io.SEEK_END) - start
        else:
            self._file.seek(start)
            unread = len(self._file.read().rstrip(b"\0"))
        # ASF fills up its last packet, so the size of one is spare too.
        spare = SPARE_TAIL_BYTES + min(np.diff(sorted(self._sizes)), default=0)
        if unread > spare and not self._is_marked(start, _FILLERS):
            raise InputError(f"{self._name}: cut off or damaged after {self.audio_end_s:.1f} s. Copy it again.")

    def _unread(self) -> list[int]:
        """The positions of the packets after which more bytes were passed over than the container has use for."""
        positions, sizes = np.array(sorted(self._sizes.items())).T
        ends = (positions + sizes)[:-1]
        between = positions[1:] - ends
        if not len(between):
            return []
        usual = max(0, np.percentile(between, 75, method="lower"))
        spare = SPARE_BYTES + 2 * usual + sizes[:-1] // 16  # MPEG streams put headers inside a large packet too.
        large = np.flatnonzero(between > spare)
        return [int(positions[at]) for at in large if not self._is_marked(int(ends[at]), _FILLERS)]

    def _is_marked(self, position: int, marks: tuple[bytes, ...]) -> bool:
        self._file.seek(position)
        start = self._file.read(32)
        return any(mark in start for mark in marks)


def hole(name: str, time_s: float | None = None) -> InputError:
    """The error for a file that lacks a stretch of its audio, from `time_s` on if that is known."""
    where = "" if time_s is None else f" after {time_s:.1f} s"
    return InputError(f"{name}: damaged, with a stretch of its audio missing{where}. Copy it again.")
