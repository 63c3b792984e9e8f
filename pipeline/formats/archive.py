"""Arrays in .npz and .npy files. Reading never unpickles, and allocates only what the file really holds."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from ...errors import InputError
from .atomic import replacing
from .memory import require_memory

# The newest version that this release reads. It reads all earlier ones too.
FORMAT_VERSION = 3
MAX_ARRAYS = 2_000_000
# Real numbers hardly compress, so a file that unpacks to this many times its size is not vectors or a model.
MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 64 << 20
_TOO_LARGE = "Split it, or use a machine with more memory."

# What zipfile and NumPy's header parser raise on damaged bytes.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def save_npz(file: Path | IO[bytes], arrays: Mapping[str, ArrayLike]) -> None:
    """Write an uncompressed .npz. Equal arrays give equal bytes."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array), allow_pickle=False)


def read_npz(path: str | Path) -> dict[str, np.ndarray]:
    """Every array of an .npz from any source."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                size, claimed = Path(path).stat().st_size, sum(member.file_size for member in members)
                if len(members) > MAX_ARRAYS or claimed > max(MAX_EXPANSION * size, ALWAYS_ALLOWED_BYTES):
                    raise InputError(
                        f"it claims {len(members):,} arrays and {claimed:,} bytes, but has {size:,} bytes. "
                        "Save it again with numpy.savez."
                    )
                if claimed > ALWAYS_ALLOWED_BYTES:
                    require_memory(claimed, "reading it", _TOO_LARGE)
                return {member.filename.removesuffix(".npy"): _read_member(archive, member) for member in members}
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except _DAMAGE as error:
            raise InputError(
                f"{path}: cut off, damaged or not an .npz file ({error}). Copy it or make it again."
            ) from None


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    name = member.filename.removesuffix(".npy")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name!r} has a compression that NumPy does not write")
    with archive.open(member) as stream:
        return _read_array(stream, member.file_size, name)


def read_npy(path: Path) -> np.ndarray:
    """The array of an .npy from any source."""
    with path.open("rb") as file:
        try:
            if (size := path.stat().st_size) > ALWAYS_ALLOWED_BYTES:
                require_memory(size, "reading it", _TOO_LARGE)
            return _read_array(file, size, path.stem)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except _DAMAGE as error:
            raise InputError(f"{path}: cut off, damaged or not an .npy file ({error}). Save it again.") from None


def _read_array(stream: IO[bytes], size: int, name: str) -> np.ndarray:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(
            f"the array {name!r} holds pickled Python objects, which could run code and are never loaded. "
            "Save numbers as a float array and text as numpy.array(..., dtype=str)."
        )
    held = size - stream.tell()
    if math.prod(shape) * max(dtype.itemsize, 1) != held:
        raise InputError(
            f"the array {name!r} claims the shape {shape}, but holds {held:,} bytes. Copy it or make it again."
        )
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def write_arrays(path: str | Path, kind: str, arrays: Mapping[str, ArrayLike], version: int = 1) -> None:
    """Store arrays with their kind ("model", "backend", ...) and the oldest format `version` that reads them right."""
    with replacing(Path(path)) as partial:
        save_npz(partial, {"ivkit_kind": kind, "ivkit_version": version, **arrays})


def read_kind(path: str | Path) -> str:
    """The kind that `write_arrays` stored, or "" for any other file. Nothing else is read."""
    try:
        with zipfile.ZipFile(path) as archive:
            member = archive.getinfo("ivkit_kind.npy")
            return str(_read_member(archive, member)) if member.file_size < 1024 else ""
    except (InputError, KeyError, *_DAMAGE):
        return ""


def read_arrays(path: str | Path, kind: str | tuple[str, ...]) -> dict[str, np.ndarray]:
    """What `write_arrays` stored, if it is of this kind, or of one of these kinds."""
    kinds = (kind,) if isinstance(kind, str) else kind
    wanted = " or ".join(map(repr, kinds))
    arrays = read_npz(path)
    if "ivkit_kind" not in arrays:
        raise InputError(f"{path}: ivkit did not write this file as a {wanted}. Check the order of the arguments.")
    found, version = str(arrays.pop("ivkit_kind")), str(arrays.pop("ivkit_version", "none"))
    if found not in kinds:
        raise InputError(f"{path}: this is a {found!r} file, where a {wanted} file is needed.")
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(
            f"{path}: the file has format version {version}, and this ivkit reads up to {FORMAT_VERSION}. "
            "Use the ivkit that wrote it, or make it again."
        )
    return arrays


def nest(prefix: str, state: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Name a part's arrays `prefix/key`, so that several parts share a file."""
    return {f"{prefix}/{key}": array for key, array in state.items()}


def unnest(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The part that `nest` stored under `prefix`; empty if there is none."""
    return {key.removeprefix(f"{prefix}/"): array for key, array in arrays.items() if key.startswith(f"{prefix}/")}
