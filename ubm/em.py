"""The one expectation-maximisation driver, for the UBM and the i-vector extractor."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

Sums = dict[str, np.ndarray]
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
            sums[name] = np.array(array)


def accumulate(model: Trainable, batches: Iterable[Any], jobs: int | None = None) -> Sums:
    """The E-step in this process, with one accumulator. A batch may be a function that loads it."""
    sums: Sums = {}
    for batch in batches:
        model.accumulate(batch() if callable(batch) else batch, sums, jobs)
    return sums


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
        model.update(e_step(model, batches) if e_step else accumulate(model, batches, jobs), jobs)
        if on_iteration:
            on_iteration()
