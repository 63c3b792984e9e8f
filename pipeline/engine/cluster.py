"""Running shard functions on a Dask cluster whose workers see the same folders."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...ubm.em import Sums, Trainable, accumulate
from ...ubm.threads import single_threaded_blas
from .workers import Workers

try:
    from distributed import Client, Future, KilledWorker, get_worker
except ImportError:
    raise InputError('--scheduler needs Dask. In a clone of ivkit, run: pip install ".[dask]"') from None


class Cluster(Workers):
    """The workers of the scheduler at `address`. Work that a lost worker held is done again by the others."""

    def __init__(self, address: str, shared_file: Path, jobs: int | None = None) -> None:
        super().__init__(jobs)
        try:
            self.client = Client(address, timeout="10s", set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}. Start `dask scheduler`.") from None
        if not self.client.nthreads():
            print(f"waiting for a worker to join {address}", file=sys.stderr)
            self.client.wait_for_workers(1)
        answers: Any = self.client.run(shared_file.exists)
        if not all(answers.values()):
            self.close()
            raise InputError(f"Not every worker sees {shared_file.parent}. Put --exp-dir on a shared file system.")

    def _ship(self, shared: Any) -> Future:
        """Send a model once. As a task's result, unlike scattered data, it outlives the worker that holds it."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(_Parcel.open, _Parcel(shared), pure=False)

    def map[Result](
        self, function: Callable[..., Result], shards: Sequence[Any], shared: Any, *, large: bool = False
    ) -> Iterator[Result]:
        shipped = self._ship(shared)
        futures = [self.client.submit(_run, function, _Parcel(shard), shipped, pure=False) for shard in shards]
        return (_result(future) for future in futures)

    def e_step(self, model: Trainable, batches: Iterable[Any]) -> Sums:
        """Each worker folds a run of batches into one accumulator, and the accumulators add in pairs on the workers."""
        batches, shipped = list(batches), self._ship(model)
        workers = list(self.client.nthreads()) or [None]  # pyright: ignore[reportArgumentType]
        size = -(-len(batches) // len(workers))
        parts = [
            self.client.submit(
                _fold,
                shipped,
                _Parcel(batches[start : start + size]),
                workers=worker,
                allow_other_workers=bool(worker),
                pure=False,
            )
            for start, worker in zip(range(0, len(batches), size), workers, strict=False)
        ]
        while len(parts) > 1:
            parts = [*parts[2:], self.client.submit(_add, parts[0], parts[1], pure=False)]
        return {name: array if array.flags.writeable else array.copy() for name, array in _result(parts[0]).items()}

    def close(self) -> None:
        self.client.close()


def _result(future: Future) -> Any:
    try:
        return future.result()
    except (KilledWorker, CancelledError) as error:
        raise InputError(
            f"The cluster could not finish a task: {error}. Check the scheduler and the workers' memory, "
            "and run again to go on from the finished work."
        ) from None


class _Parcel:
    """Keeps Dask from searching a value for tasks and rebuilding its tuples."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def open(self) -> Any:
        return self.content


def _run[Result](function: Callable[..., Result], shard: _Parcel, shared: Any) -> Result:
    with single_threaded_blas():
        return function(shard.open(), shared, 1)


def _fold(model: Trainable, batches: _Parcel) -> Sums:
    with single_threaded_blas():
        return accumulate(model, batches.open(), get_worker().state.nthreads)


def _add(first: Sums, second: Sums) -> Sums:
    """Not in place: Dask may need either input again after a worker is lost."""
    return {name: first[name] + second[name] for name in first}
