"""Finding a network's ONNX file: on disk, or on the Hugging Face Hub."""

import hashlib
import importlib
import os
from pathlib import Path
from types import ModuleType

from ...errors import InputError
from .embedder import Unavailable

PRETRAINED = "pretrained"
PRETRAINED_ADDRESS = "hf://Wespeaker/wespeaker-voxceleb-resnet34-LM/voxceleb_resnet34_LM.onnx"
PRETRAINED_REVISION = "f0c48c298fd835726c27956a5d617bad7115627e"
PRETRAINED_SHA256 = "7bb2f06e9df17cdf1ef14ee8a15ab08ed28e8d0ef5054ee135741560df2ec068"
MIN_ONNXRUNTIME = (1, 29)  # Earlier releases average a last, partial pooling window wrongly, and CAM++ has one.


def names_network(model: str | Path) -> bool:
    """Whether MODEL is `pretrained`, an `hf://` address or an `.onnx` file, and so not a `model.npz`."""
    return str(model) == PRETRAINED or _is_address(model) or str(model).lower().endswith(".onnx")


def read_network(name: str | Path) -> bytes:
    """The ONNX file that `name` stands for. Downloads are kept in Hugging Face's own cache."""
    if str(name) == PRETRAINED:
        path = _download(PRETRAINED_ADDRESS, PRETRAINED_REVISION)
        graph = path.read_bytes()
        if hashlib.sha256(graph).hexdigest() != PRETRAINED_SHA256:
            raise InputError(
                f"{path.resolve()} is not the pinned network: its SHA-256 differs. Delete it, and run this again."
            )
        return graph
    path = _download(name, None) if _is_address(name) else Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"{name}: no such network. Give an .onnx file, hf://OWNER/NAME/FILE or {PRETRAINED}.")
    return path.read_bytes()


def import_onnxruntime() -> ModuleType:
    """onnxruntime, in a release that computes our networks rightly, with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read once, when the library starts.
    runtime = _import_extra("onnxruntime")
    runtime.disable_telemetry_events()  # All that can still be done if the user's program has started it already.
    if tuple(map(int, runtime.__version__.split(".")[:2])) < MIN_ONNXRUNTIME:
        needed = ".".join(map(str, MIN_ONNXRUNTIME))
        raise Unavailable(
            f"onnxruntime {runtime.__version__} gives wrong vectors for some networks, so {needed} or later is needed. "
            f'Run: pip install --upgrade "onnxruntime>={needed}"'
        )
    return runtime


def _import_hub() -> ModuleType:
    """huggingface_hub, with its telemetry off."""
    client = _import_extra("huggingface_hub")
    from huggingface_hub import constants

    # Its environment variable would come too late if the user's program has imported it already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    return client


def _import_extra(module: str) -> ModuleType:
    """A module of the extra `neural`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Unavailable(
            f'a neural network needs {module} ({error}). In a clone of ivkit, run: pip install ".[neural]"'
        ) from None


def _is_address(name: str | Path) -> bool:
    return Path(name).parts[:1] == ("hf:",)  # A Path has lost the second slash.


def _download(address: str | Path, revision: str | None) -> Path:
    parts = Path(address).parts[1:]
    if len(parts) < 3:
        raise InputError(f"{address} names no file. Write hf://OWNER/NAME/FILE, such as {PRETRAINED_ADDRESS}.")
    import_onnxruntime()  # Say that it is missing or too old before the download, not after.
    repository, file = "/".join(parts[:2]), "/".join(parts[2:])
    download = _import_hub().hf_hub_download
    try:
        return Path(download(repository, file, revision=revision))
    except Exception as error:  # The hub's errors come from whichever HTTP library its release uses.
        cause = " ".join(str(error.__cause__ or error).split()[:40])
        raise InputError(
            f"could not download {file} from {repository} on Hugging Face ({cause}). Check the name and your "
            "connection, or download the file elsewhere and give its path."
        ) from None
