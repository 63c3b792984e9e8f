"""A PyTorch device: the transfers, and how much fits in its memory."""

# PyTorch is optional, and too large to install for a type check.
# pyright: reportMissingImports=false

from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np
import torch

from ..errors import InputError
from .threads import thread_map

MAX_WORKING_BYTES = 1 << 30
"""A batch of this size keeps any GPU busy."""

CPU_WORKING_BYTES = 1 << 26
MEMORY_SHARE = 1 / 16
"""Of the free memory, for one batch. Four may be under way, and the model and the accumulators need the rest."""


class TorchDevice:
    """On a GPU, all arithmetic is queued on the default stream, and every copy has a stream of its own.

    So while one thread waits for a copy, the GPU works on what another thread has queued.
    """

    def __init__(self, name: str) -> None:
        self.where, self.working_bytes = torch.device(name), CPU_WORKING_BYTES
        self.is_gpu = self.where.type == "cuda"
        if self.is_gpu:
            _require_gpu(self.where)
            self.where = torch.device("cuda", self.where.index or 0)
            self.uploads, self.downloads = _copy_streams(self.where)
            spare = torch.cuda.memory_reserved(self.where) - torch.cuda.memory_allocated(self.where)
            free = torch.cuda.mem_get_info(self.where)[0] + spare
            self.working_bytes = min(MAX_WORKING_BYTES, int(free * MEMORY_SHARE))

    def fitting(self, floats: int) -> int:
        """How many items to take at a time, if the work on each needs that many floats."""
        return max(1, self.working_bytes // (4 * floats))

    def put(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(np.require(array, np.float32, ["C", "W"]))
        if not self.is_gpu:
            return tensor.to(self.where)
        work = torch.cuda.current_stream(self.where)
        with torch.cuda.stream(self.uploads):
            tensor = tensor.pin_memory().to(self.where, non_blocking=True)
        work.wait_stream(self.uploads)
        tensor.record_stream(work)  # Or the next upload could reuse its memory while the work still reads it.
        return tensor

    def get(self, array: torch.Tensor) -> np.ndarray:
        array = array.contiguous()
        if not self.is_gpu:
            return array.numpy()
        self.downloads.wait_stream(torch.cuda.current_stream(self.where))
        with torch.cuda.stream(self.downloads):
            array = array.to("cpu")
        return array.numpy()

    def zeros(self, *shape: int) -> torch.Tensor:
        try:
            return torch.zeros(shape, dtype=torch.float32, device=self.where)
        except torch.cuda.OutOfMemoryError:
            raise InputError(
                f"The GPU {self.where} has no room for another {4 * np.prod(shape) / 1e9:.1f} GB of the model. "
                "Lower ivector.dim or ubm.components, free the GPU, or use the device cpu."
            ) from None

    def wait(self) -> None:
        """Return when the work queued so far is done."""
        if self.is_gpu:
            torch.cuda.current_stream(self.where).synchronize()

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return thread_map(function, items, 2 if self.is_gpu else 1)

    def overlap[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return self.map(function, items)


@cache
def _copy_streams(where: torch.device) -> tuple[torch.cuda.Stream, torch.cuda.Stream]:
    """One pair for the process, because PyTorch keeps a pool of memory for each stream."""
    return torch.cuda.Stream(where), torch.cuda.Stream(where)


def _require_gpu(where: torch.device) -> None:
    if not torch.backends.cuda.is_built():
        raise InputError(
            f"The device {where} needs a GPU, but this PyTorch ({torch.__version__}) was built without CUDA. "
            "Install a build with CUDA, or use the device cpu."
        )
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not 0 <= (where.index or 0) < count:
        raise InputError(
            f"There is no GPU {where}: PyTorch finds {count}, numbered from 0. "
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use the device cpu."
        )
