"""Running shard functions on this machine's cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ...ubm.devices import open_device
from ...ubm.em import Sums, Trainable, accumulate
from ...ubm.threads import available_cores, thread_map


def split[Thing](things: Sequence[Thing], costs: Iterable[float]) -> list[Sequence[Thing]]:
    """Consecutive runs of about equal cost, each costing at most about 1; an even number, for two threads."""
    ends = np.cumsum(list(costs))
    if not len(things) or ends[-1] <= 1:
        return [things] if len(things) else []
    count = 2 * int(np.ceil(ends[-1] / 2))
    cuts = np.unique([0, *np.searchsorted(ends, ends[-1] * np.arange(1, count) / count, "right"), len(things)])
    return [things[start:end] for start, end in pairwise(cuts)]


class Workers:
    """Threads of this process. `cluster.Cluster` does the same on Dask. Models do their dense steps on `device`."""

    def __init__(self, jobs: int | None = None, device: str = "cpu") -> None:
        open_device(device)
        self.jobs, self.device = jobs or available_cores(), device

    def map[Result](
        self, function: Callable[..., Result], shards: Sequence[Any], shared: Any, *, large: bool = False
    ) -> Iterator[Result]:
        """Yield `function(shard, shared, jobs)` in order.

        `large` shards take much memory and can use several threads each, so only two run at a time: enough for one
        to compute while the other reads or writes.
        """
        outer = min(self.jobs, len(shards), 2 if large else self.jobs) or 1
        return thread_map(lambda shard: function(shard, shared, -(-self.jobs // outer)), shards, outer)

    def e_step(self, model: Trainable, batches: Iterable[Any]) -> Sums:
        """The sum of `model`'s statistics over the batches."""
        return accumulate(model, batches, self.jobs)

    def close(self) -> None:
        """Let go of whatever the workers hold."""
