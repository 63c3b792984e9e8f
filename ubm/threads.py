"""An ordered map over threads, with BLAS kept to one thread so that the two do not multiply."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import joblib
import scipy.linalg  # noqa: F401  Loads SciPy's BLAS before the controller lists the libraries.
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_limits = []
_limits_lock = threading.Lock()


@cache
def available_cores() -> int:
    """Cores that this process may use, within any container or affinity limit."""
    return joblib.cpu_count()


@contextmanager
def single_threaded_blas() -> Generator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so overlapping users restore it last in, first out."""
    with _limits_lock:
        _limits.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limits_lock:
            _limits.pop().restore_original_limits()


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` in the order of `items`, on `jobs` threads (default: every core).

    Only a few results wait at a time, so memory does not grow with `items`. Callers cut their work into pieces
    that do not depend on `jobs`, which makes every sum the same to the last bit for any number of threads.
    joblib's map is not used because it runs ahead of a slow consumer without limit, and polls every 10 ms.
    """
    jobs = jobs or available_cores()
    with single_threaded_blas():
        if jobs == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(jobs)
        waiting: deque[Future[Result]] = deque()
        try:
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > 2 * jobs:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
