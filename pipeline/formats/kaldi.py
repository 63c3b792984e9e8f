"""Kaldi's vectors and matrices, binary or text. No entry is ever unpickled, and no command in a list is run."""

import mmap
import re
import struct
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...errors import InputError

BINARY_MARK = b"\0B"

_PLAIN = {b"FV": ("<f4", 1), b"DV": ("<f8", 1), b"FM": ("<f4", 2), b"DM": ("<f8", 2)}
# Blank space or a byte-order mark, then a word of printable bytes, then one blank.
_TOKEN = re.compile(rb"(?:\xef\xbb\xbf)?\s*+([^\x00-\x20]{1,4096}+)(?:[ \t\n]|\r\n|\Z)")
_TEXT_ARRAY = re.compile(rb"\s*+\[([^\]\x00]*+)\]")
_END = re.compile(rb"\s*+\Z")
_LOCATION = re.compile(r"(.*?)(?::(\d{1,18}))?(?:\[([\d:,]*)\])?\Z", re.DOTALL)
_RANGE = re.compile(r":|(\d{1,9}):(\d{1,9})")
ROW_OVERSHOOT = 3  # Kaldi lets a range of rows end this far past the matrix, since it comes from rounded times.


class KaldiReader:
    """A position in a Kaldi file. Every size is checked against the bytes that remain before anything is allocated."""

    def __init__(self, path: Path, data: bytes | mmap.mmap) -> None:
        self.path, self.data, self.position = path, data, 0

    def fault(self, cause: str) -> InputError:
        return InputError(
            f"{self.path}, byte {self.position:,}: {cause}. "
            "The file is cut off, damaged or of another kind: copy it or make it again."
        )

    def at_end(self) -> bool:
        return _END.match(self.data, self.position) is not None

    def is_binary(self) -> bool:
        """Step over the mark that starts a binary object, and say whether it was there."""
        found = self.data[self.position : self.position + 2] == BINARY_MARK
        if found:
            self.position += 2
        return found

    def token(self, expected: str) -> bytes:
        if not (match := _TOKEN.match(self.data, self.position)):
            raise self.fault(f"expected {expected}")
        self.position = match.end()
        return match[1]

    def array(self, binary: bool) -> np.ndarray:
        """A (dim,) vector or (rows, columns) matrix: float, double, compressed or text."""
        if not binary:
            return self._text_array()
        kind = self.token("a vector or matrix")
        if kind in (b"CM", b"CM2", b"CM3"):
            return self._compressed(kind)
        if kind not in _PLAIN:
            raise self.fault(f"expected a vector or matrix of real numbers, and found {kind[:20]!r}")
        dtype, axes = _PLAIN[kind]
        return self._values(dtype, *struct.unpack("<" + "xi" * axes, self._take(5 * axes)))

    def _take(self, size: int) -> bytes:
        if size > len(self.data) - self.position:
            raise self.fault(f"an entry needs {size:,} bytes, and {len(self.data) - self.position:,} remain")
        self.position += size
        return self.data[self.position - size : self.position]

    def _values(self, dtype: str, *shape: int) -> np.ndarray:
        if min(shape) <= 0 and any(shape):
            raise self.fault(f"an entry claims the shape {shape}")
        count = shape[0] * (shape[1] if len(shape) == 2 else 1)
        return np.frombuffer(self._take(count * np.dtype(dtype).itemsize), dtype).reshape(shape)

    def _text_array(self) -> np.ndarray:
        if not (match := _TEXT_ARRAY.match(self.data, self.position)):
            raise self.fault("expected a binary entry or numbers in square brackets (pickles are never loaded)")
        rows = [fields for line in match[1].split(b"\n") if (fields := line.split())]
        try:
            values = np.array([list(map(float, row)) for row in rows])
        except ValueError:
            raise self.fault("expected rows of numbers, all of one length") from None
        self.position = match.end()
        return values if b"\n" in match[1] else values.ravel()

    def _compressed(self, kind: bytes) -> np.ndarray:
        low, span, rows, columns = struct.unpack("<ffii", self._take(16))
        if not np.isfinite([low, span]).all():
            raise self.fault("a compressed matrix has no finite range")
        if kind != b"CM":
            dtype, levels = ("<u2", 65535) if kind == b"CM2" else ("u1", 255)
            return low + span / levels * self._values(dtype, rows, columns)
        # Each column has its own minimum, quartiles and maximum, which the codes 0, 64, 192 and 255 stand for.
        knots = low + span / 65535 * self._values("<u2", 4 * columns).reshape(-1, 4)
        codes = self._values("u1", columns, rows)
        shares = np.clip((codes[:, :, None] - np.array([0, 64, 192])) / np.array([64, 128, 63]), 0, 1)
        return (knots[:, :1] + (shares @ np.diff(knots)[:, :, None])[..., 0]).T


@contextmanager
def open_kaldi(path: Path) -> Generator[KaldiReader]:
    """Map a file, so that one entry of a large archive costs only its own bytes."""
    try:
        file = path.open("rb")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}. Check the path.") from None
    with file:
        if not path.is_file() or not path.stat().st_size:
            raise InputError(f"{path} is empty or not a plain file. Check the step that wrote it.")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield KaldiReader(path, data)


def split_location(location: str) -> tuple[Path, int, str]:
    """The file, byte offset and ranges that an .scp entry such as `feats.ark:12[0:99,0:12]` names."""
    if location.endswith("|") or location.startswith("|"):
        raise InputError(f"{location[:200]!r} is a command, and is never run. Run it yourself into an .ark file.")
    path, offset, ranges = _LOCATION.findall(location)[0]
    return Path(path), int(offset or 0), ranges


def select_ranges(array: np.ndarray, ranges: str, name: object) -> np.ndarray:
    """The part of a vector or matrix that "first:last" or "rows,columns" names. Both ends count, and ":" is all."""
    for axis, text in enumerate(ranges.split(",") if ranges else []):
        match = _RANGE.fullmatch(text) if axis < array.ndim else None
        if match and not match[1]:
            continue
        first, last, size = (int(match[1]), int(match[2]), array.shape[axis]) if match else (0, 0, 0)
        if not (first <= last < size + (0 if axis else ROW_OVERSHOOT) and first < size):
            raise InputError(f"{name}: the range [{ranges}] does not fit its shape, {array.shape}. Correct the list.")
        array = array[:, first : last + 1] if axis else array[first : last + 1]
    return array


def read_matrix(location: str) -> np.ndarray:
    """The (frames, dim) matrix at `file.ark:offset`, as a feats.scp gives it. A vector becomes one row."""
    path, offset, ranges = split_location(location)
    with open_kaldi(path) as reader:
        reader.position = offset
        return np.array(select_ranges(reader.array(reader.is_binary()), ranges, location), order="C", ndmin=2)


def encode_array(array: np.ndarray) -> bytes:
    """A vector or matrix in Kaldi's binary form, without the mark: double if it is float64, else float."""
    dtype = "<f8" if array.dtype == np.float64 else "<f4"
    kind = next(kind for kind, form in _PLAIN.items() if form == (dtype, array.ndim))
    return kind + b" " + b"".join(struct.pack("<bi", 4, size) for size in array.shape) + array.astype(dtype).tobytes()
