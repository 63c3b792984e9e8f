"""Where the dense steps run. The formulas use only operators that NumPy's arrays and PyTorch's tensors share."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..errors import InputError
from .threads import thread_map

Array = Any
"""A NumPy array or a PyTorch tensor, whichever the device works with."""


class Device(Protocol):
    """Moves arrays to and from the place where they are computed."""

    def put(self, array: np.ndarray) -> Array:
        """The array on the device, in float32. It may share memory with `array`."""
        ...

    def get(self, array: Array) -> np.ndarray:
        """The array in this machine's memory."""
        ...

    def zeros(self, *shape: int) -> Array:
        """Float32 zeros on the device."""
        ...

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` in order, with enough of them under way to keep the device busy."""
        ...

    def overlap[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """As `map`, for work that fills the device by itself, so that only its transfers should overlap."""
        ...


@dataclass(frozen=True)
class Cpu:
    """This machine's cores, through NumPy and numba, on `jobs` threads."""

    jobs: int | None = None

    def put(self, array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array, np.float32)

    def get(self, array: np.ndarray) -> np.ndarray:
        return array

    def zeros(self, *shape: int) -> np.ndarray:
        return np.zeros(shape, np.float32)

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return thread_map(function, items, self.jobs)

    def overlap[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return map(function, items)


def open_device(name: str, jobs: int | None = None) -> Device:
    """The device called `cpu`, `cuda`, `cuda:N` or `torch:cpu`. Raises InputError if it is not there."""
    if name == "cpu":
        return Cpu(jobs)
    if not re.fullmatch(r"cuda(:[1-9]?\d)?|torch:cpu", str(name)):
        raise InputError(f"The device is {name!r}. Choose cpu, cuda, cuda:N for GPU number N, or torch:cpu.")
    try:
        from .torch_device import TorchDevice
    except ImportError as error:
        raise InputError(
            f'The device {name} needs PyTorch ({error}). In a clone of ivkit, run: pip install ".[gpu]"'
        ) from None
    return TorchDevice(name.removeprefix("torch:"))
