"""Fetching LibriSpeech from OpenSLR. Not with pooch, which cannot resume: an archive has up to 30 GB."""

import hashlib
import shutil
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import requests

from ...errors import InputError
from ..formats.locks import holding
from .librispeech import subsets_with

OPENSLR = "https://www.openslr.org/resources"
WORK_FOLDER = ".ivkit-download"
TIMEOUT_S = 60
ATTEMPTS = 5

Progress = Callable[[str, int, int | None], None]


class Archive(NamedTuple):
    resource: int
    algorithm: str
    checksum: str


# The SHA-256 sums are those in torchaudio's LibriSpeech reader; the MD5 sum is the one that OpenSLR publishes.
ARCHIVES = {
    "dev-clean": Archive(12, "sha256", "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3"),
    "dev-other": Archive(12, "sha256", "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365"),
    "test-clean": Archive(12, "sha256", "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23"),
    "test-other": Archive(12, "sha256", "d09c181bba5cf717b3dee7d4d592af11a3ee3a09e08ae025c5506f6ebe961c29"),
    "train-clean-100": Archive(12, "sha256", "d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2"),
    "train-clean-360": Archive(12, "sha256", "146a56496217e96c14334a160df97fffedd6e0a04e66b9c5af0d40be3c792ecf"),
    "train-other-500": Archive(12, "sha256", "ddb22f27f96ec163645d53215559df6aa36515f26e01dd70798188350adcb6d2"),
    "train-clean-5": Archive(31, "md5", "5df7d4e78065366204ca6845bb08f490"),
}


def download_librispeech(
    root: Path, train_subsets: Sequence[str] = (), *, mirror: str = OPENSLR, progress: Progress = lambda *_: None
) -> list[str]:
    """Make `root` a LibriSpeech root, and return the subsets that had to be fetched.

    A subset's folder appears only when it is whole, and one that exists is left alone.
    `progress` is called with the subset, the bytes received and the bytes expected.
    """
    subsets, work = subsets_with(train_subsets), root / WORK_FOLDER
    with holding(root, WORK_FOLDER, f"another download into {root} is running. Wait for it to end."):
        missing = [subset for subset in subsets if not (root / subset).exists()]
        for subset in missing:
            work.mkdir(exist_ok=True)
            archive = work / f"{subset}.tar.gz"
            url = f"{mirror.rstrip('/')}/{ARCHIVES[subset].resource}/{archive.name}"
            _fetch(url, archive, subset, progress)
            _verify(url, archive, ARCHIVES[subset])
            _unpack(archive, subset, root)
            archive.unlink()
        if work.is_dir() and not any(work.iterdir()):
            work.rmdir()
    return missing


def _fetch(url: str, archive: Path, subset: str, progress: Progress) -> None:
    """Go on from the bytes that `archive` already has, also after a broken connection."""
    for attempt in range(1, ATTEMPTS + 1):
        have = archive.stat().st_size if archive.exists() else 0
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
        try:
            with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
                if response.status_code == 416 and have:  # Nothing is left to send.
                    return
                response.raise_for_status()
                have = have if response.status_code == 206 else 0
                length = response.headers.get("Content-Length", "")
                total = have + int(length) if length.isdecimal() else None
                if total:
                    _require_space(archive.parent, 2 * total - have, subset)
                with archive.open("ab" if have else "wb") as file:
                    for chunk in response.iter_content(1 << 16):
                        have += file.write(chunk)
                        progress(subset, have, total)
                return
        except requests.RequestException as error:
            broke_off = isinstance(error, requests.ConnectionError | requests.exceptions.ChunkedEncodingError)
            if attempt == ATTEMPTS or not (broke_off and have):
                raise InputError(
                    f"could not fetch {url} ({error}). Run the command again to resume, or try another --mirror."
                ) from None


def _require_space(folder: Path, size: int, subset: str) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        raise InputError(
            f"fetching and unpacking {subset} needs {size / 1e9:.1f} GB, but {folder.parent} has {free / 1e9:.1f} GB "
            "free. Make room, or choose another folder."
        )


def _verify(url: str, archive: Path, expected: Archive) -> None:
    with archive.open("rb") as file:
        checksum = hashlib.file_digest(file, expected.algorithm).hexdigest()
    if checksum != expected.checksum:
        archive.unlink()
        raise InputError(
            f"{url} arrived with the {expected.algorithm} checksum {checksum}, not {expected.checksum}, and was "
            "discarded. Run the command again, or try another --mirror."
        )


def _unpack(archive: Path, subset: str, root: Path) -> None:
    """Only plain files below `LibriSpeech/` are written, and nothing in `root` is replaced."""
    staging = archive.with_name(subset)
    shutil.rmtree(staging, ignore_errors=True)
    try:
        with tarfile.open(archive, "r|gz") as members:
            for member in members:
                if member.isdir():
                    continue
                parts = PureWindowsPath(member.name).parts  # Splits at both kinds of slash.
                content = members.extractfile(member) if member.isfile() else None
                if (
                    content is None
                    or len(parts) < 2
                    or parts[0] != "LibriSpeech"
                    or ".." in parts
                    or ":" in member.name
                ):
                    raise tarfile.TarError(f"'{member.name}' is not a plain file below LibriSpeech/")
                path = staging.joinpath(*parts[1:])
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
        if not (staging / subset).is_dir():
            raise tarfile.TarError(f"it holds no {subset}/")
        # The subset's folder marks the work as done, so it moves last.
        for path in [*staging.glob("*.TXT"), staging / subset]:
            if not (root / path.name).exists():
                path.rename(root / path.name)
    except tarfile.TarError as error:
        raise InputError(f"{archive} cannot be unpacked: {error}. Remove it and try another --mirror.") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)
