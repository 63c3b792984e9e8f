"""Naming a job that memory cannot hold, before it starts."""

from contextlib import suppress
from pathlib import Path

from ...errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(needed: float, job: str, remedy: str) -> None:
    """Refuse `job` if its `needed` further bytes pass the machine's memory, a container's limit or `ulimit -v`."""
    import psutil  # Small files are read without it.

    used = psutil.Process().memory_info()
    rooms = [psutil.virtual_memory().total - used.rss]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            rooms.append(int(Path(path).read_text()) - used.rss)
    with suppress(ImportError):  # Windows has no such limit.
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            rooms.append(limit - used.vms)
    if needed > (room := max(0, min(rooms))):
        raise InputError(
            f"{job} needs about {needed / 1e9:.2f} GB of memory, and there is room for {room / 1e9:.2f} GB. {remedy}"
        )
