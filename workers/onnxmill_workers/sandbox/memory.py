"""Keeps a job's process, and the child in which it runs models, under one cap between them."""

import contextlib
import resource
import sys
from collections.abc import Iterator
from pathlib import Path


class SharedCap:
    """Only one of the two works at a time, and it may take what the other does not hold."""

    def __init__(self, memory_bytes: int) -> None:
        # RLIMIT_AS would also count weights that are only mapped. The call fails under a lower cap, and on macOS.
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
        self._cap = resource.getrlimit(resource.RLIMIT_DATA)[1]
        self._in_common = _data_bytes("self")  # the pages that the child inherits count once

    @contextlib.contextmanager
    def lent_to(self, pid: int) -> Iterator[None]:
        if sys.platform != "linux":
            yield
            return
        resource.prlimit(pid, resource.RLIMIT_DATA, (self._left_by("self"), self._cap))
        resource.setrlimit(resource.RLIMIT_DATA, (self._cap, self._cap))  # for the reply, which the child then frees
        yield
        resource.setrlimit(resource.RLIMIT_DATA, (self._left_by(pid), self._cap))

    def _left_by(self, process: int | str) -> int:
        return max(self._cap - max(_data_bytes(process) - self._in_common, 0), 1)  # Linux takes 0 for no soft limit


def _data_bytes(process: int | str) -> int:
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{process}/statm").read_bytes().split()[5]) * resource.getpagesize()
    return 0
