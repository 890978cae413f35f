"""Moves a file in parts, a few at a time, so that memory does not follow the file's size."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

PART_BYTES = 8 * 2**20
PARALLEL_PARTS = 4
MAX_PARTS = 10_000  # S3's limit

Item = TypeVar("Item")
Result = TypeVar("Result")


def split(size: int, part_bytes: int = PART_BYTES) -> list[range]:
    part_bytes = max(part_bytes, -(-size // MAX_PARTS))
    return [range(start, min(start + part_bytes, size)) for start in range(0, size, part_bytes)]


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """Like `Executor.map`, but never more than a few items ahead of the consumer."""
    with ThreadPoolExecutor(PARALLEL_PARTS) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == PARALLEL_PARTS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
