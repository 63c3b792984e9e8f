"""Opening an audio file, including those that libsndfile refuses or misreads."""

import io
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import BinaryIO

from soundfile import SoundFile, SoundFileError

from ..errors import InputError

AudioSource = str | os.PathLike[str] | BinaryIO

UNKNOWN_FRAMES = 2**63 - 1
# Programs that write a WAV to a pipe put a size near 2**31 or 2**32 in its header.
PLACEHOLDER_SIZE = 0x7F000000
_SIZE_MISMATCH = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)


def name_of(source: AudioSource) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else str(getattr(source, "name", "audio stream"))


def open_audio(source: AudioSource) -> SoundFile:
    """Open a path or a binary file object for reading, whatever its suffix says."""
    name = name_of(source)
    if not isinstance(source, str | os.PathLike):
        return _open_bytes(source.read(), name)
    path = Path(source)
    if path.is_file():
        if sound := _try_open(name, name):
            return sound
    elif not path.is_fifo():
        raise InputError(f"{name}: {'not a file' if path.exists() else 'no such file'}. Check the path.")
    try:
        return _open_bytes(path.read_bytes(), name)
    except OSError as error:
        raise InputError(f"{name}: cannot be read ({error.strerror}). Check the file.") from error


def _try_open(file: str | io.BytesIO, name: str) -> SoundFile | None:
    """The open file, or None if libsndfile cannot say how many samples it holds."""
    try:
        sound = SoundFile(file)
    except (SoundFileError, TypeError, UnicodeError):  # TypeError: soundfile takes a .raw suffix at its word.
        return None
    if sound.frames in (0, UNKNOWN_FRAMES):
        sound.close()
        return None
    if sound.format == "NIST":
        promised, found = _sphere_frames(file), sound.frames
    elif sizes := _SIZE_MISMATCH.search(sound.extra_info):
        promised, found = map(int, sizes.groups())
    else:
        return sound
    if found * 1.01 < promised < PLACEHOLDER_SIZE:
        sound.close()
        raise InputError(
            f"{name}: cut off, with {found / promised:.0%} of the samples that it promises. Copy it again."
        )
    return sound


def _sphere_frames(file: str | io.BytesIO) -> int:
    """The length in a SPHERE header, which libsndfile ignores."""
    with Path(file).open("rb") if isinstance(file, str) else io.BytesIO(file.getvalue()) as stream:
        count = re.search(rb"sample_count -i (\d+)", stream.read(1024))
    return int(count[1]) if count else 0


def _open_bytes(content: bytes, name: str) -> SoundFile:
    head = content[:4096]
    if head.startswith(b"RIFF") and (at := head.find(b"data\0\0\0\0")) > 0:
        # Length 0 is a placeholder too, but libsndfile believes it.
        content = content[: at + 4] + b"\xff\xff\xff\xff" + content[at + 8 :]
    if sound := _try_open(io.BytesIO(content), name):
        return sound
    if head.startswith(b"NIST_1A") and b"embedded-shorten" in head:
        return _convert(content, name, "shorten-compressed SPHERE", "nistsphere", ("sph2pipe", "ffmpeg"))
    if head[4:8] == b"ftyp":
        return _convert(content, name, "MP4 audio", "mov", ("ffmpeg",))
    if head.startswith(b"fLaC"):
        return _convert(content, name, "FLAC without a length", "flac", ("ffmpeg",))
    try:
        if content:
            SoundFile(io.BytesIO(content)).close()
    except SoundFileError as error:
        raise InputError(f"{name}: damaged, or not audio in a known format. Convert it to WAV or FLAC.") from error
    raise InputError(f"{name}: has no samples. Replace it or leave it out.")


def _convert(content: bytes, name: str, kind: str, demuxer: str, programs: tuple[str, ...]) -> SoundFile:
    """Decode with the first of `programs` that is installed and succeeds."""
    with tempfile.TemporaryDirectory() as folder:
        # A copy under our own name and a fixed demuxer: neither a file's name nor its content can steer the program.
        copy = Path(folder, "audio")
        copy.write_bytes(content)
        arguments = {
            "sph2pipe": ["-f", "wav", "-p", copy],
            "ffmpeg": ["-v", "error", "-xerror", "-f", demuxer, "-i", copy, "-vn", "-f", "wav", "-"],
        }
        installed = {program: found for program in programs if (found := shutil.which(program))}
        for program, found in installed.items():
            done = subprocess.run([found, *arguments[program]], stdin=subprocess.DEVNULL, capture_output=True)
            if done.returncode == 0 and (sound := _try_open(io.BytesIO(done.stdout), name)):
                return sound
    missing = " or ".join(program for program in programs if program not in installed)
    cause = f"{' and '.join(installed)} could not decode this {kind}" if installed else f"{kind} needs a decoder"
    raise InputError(f"{name}: {cause}. {f'Install {missing}, or convert' if missing else 'Convert'} it to WAV.")
