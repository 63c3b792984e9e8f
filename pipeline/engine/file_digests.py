"""The record that remembers the digests of files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..formats.digests import digest_file
from ..formats.records import read_record, write_record


class FileDigests:
    """Digests of users' files, remembered by size and by the times of the last write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.known = read_record(path)
        self.changed = False

    def of(self, paths: Iterable[Path | str]) -> tuple[dict[Any, str], dict[Any, str]]:
        """The digest of each readable file, and what is wrong with each other one."""
        digests, faults, new = {}, {}, []
        for path in paths:
            try:
                status = os.stat(path)  # noqa: PTH116  A Path would cost more than the call.
                # The change time also gives away a file that was replaced with its modification time put back.
                stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
                earlier, digests[path] = self.known.get(str(path), (None, ""))
                if earlier != stamp:
                    new.append((path, stamp))
            except OSError as error:
                faults[path] = f"{path}: {error.strerror}"

        def read(start: int) -> None:
            for path, stamp in new[start : start + 64]:
                try:
                    digests[path] = digest_file(path)
                    self.known[str(path)], self.changed = [stamp, digests[path]], True
                except OSError as error:
                    faults[path] = f"{path}: {error.strerror}"
                    del digests[path]

        if new:
            from ...ubm.threads import thread_map  # Late, so that `ivkit status` does not load numba.

            list(thread_map(read, range(0, len(new), 64)))
        return digests, faults

    def save(self) -> None:
        """Keep the digests for the next run."""
        if self.changed:
            write_record(self.path, self.known)
            self.changed = False
