"""The one expectation-maximisation driver, for the UBM and the i-vector extractor."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from .devices import Array
from .threads import single_threaded_blas

Sums = dict[str, Array]
"""Sufficient statistics by name. Those of separate batches add."""


class Trainable(Protocol):
    """A model that counts its own iterations, so that a stored copy goes on where it stopped."""

    @property
    def iterations_left(self) -> int: ...

    def accumulate(self, batch: Any, sums: Sums, jobs: int | None = None) -> None:
        """E-step: add one batch to `sums`, in place. `sums` starts empty."""
        ...

    def update(self, sums: Sums, jobs: int | None = None) -> None:
        """M-step. It may overwrite `sums`."""
        ...


EStep = Callable[[Trainable, Iterable[Any]], Sums]


def add_sums(sums: Sums, more: Sums) -> None:
    """Add `more` to `sums` in place."""
    for name, array in more.items():
        if name in sums:
            sums[name] += array
        else:
            sums[name] = array + 0  # A copy, on any device.


def accumulate(model: Trainable, batches: Iterable[Any], jobs: int | None = None) -> Sums:
    """The E-step in this process, with one accumulator. A batch may be a function that loads it."""
    sums: Sums = {}
    for batch in _read_ahead(batches):
        model.accumulate(batch, sums, jobs)
    return sums


def _read_ahead(batches: Iterable[Any]) -> Iterator[Any]:
    """Yield the batches, loading each on another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as reader:
        loading = None
        for batch in batches:
            loaded, loading = loading, reader.submit(batch if callable(batch) else lambda ready=batch: ready)
            if loaded:
                yield loaded.result()
        if loading:
            yield loading.result()


def run_em(
    model: Trainable,
    batches: Iterable[Any],
    *,
    jobs: int | None = None,
    e_step: EStep | None = None,
    on_iteration: Callable[[], None] | None = None,
) -> None:
    """Run the iterations that `model` has left over the re-iterable `batches`.

    `e_step` replaces the local map over batches, for example with one on a cluster.
    """
    while model.iterations_left:
        with single_threaded_blas():  # BLAS's own threads would spin after each small product, and slow ours.
            model.update(e_step(model, batches) if e_step else accumulate(model, batches, jobs), jobs)
        if on_iteration:
            on_iteration()
