"""Long polls. A waiting request holds no thread and no connection: one query watches on behalf of them all."""

import asyncio
import time
from contextlib import suppress

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Table, bindparam, select

from onnxmill_service.database.connections import Database
from onnxmill_service.errors import Unavailable

LONGEST_PAUSE = 0.5
PAUSE_PER_QUERY_TIME = 20
"""With many waiters the watch slows down, so that it takes a twentieth of the process's time at most."""


class CompletionWatcher:
    """Watches a table that has the columns `id` and `finished_at`."""

    def __init__(self, database: Database, table: Table, shortest_pause: float) -> None:
        self._database, self._shortest_pause = database, shortest_pause
        self._query = select(table.c.id).where(
            table.c.id.in_(bindparam("ids", expanding=True)), table.c.finished_at.is_not(None)
        )
        self._waiters: dict[asyncio.Event, str] = {}
        self._watch: asyncio.Task[None] | None = None

    async def wait(self, row_id: str, seconds: float) -> None:
        """Return when the row has finished, or after `seconds`."""
        finished = asyncio.Event()
        self._waiters[finished] = row_id
        if self._watch is None or self._watch.done():
            self._watch = asyncio.create_task(self._keep_watch())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(finished.wait(), seconds)
        finally:
            del self._waiters[finished]

    async def _keep_watch(self) -> None:
        while self._waiters:
            try:
                finished_ids, seconds = await run_in_threadpool(self._finished_among, set(self._waiters.values()))
            except Unavailable:
                finished_ids, seconds = set(), LONGEST_PAUSE
            for finished, row_id in self._waiters.items():
                if row_id in finished_ids:
                    finished.set()
            await asyncio.sleep(min(max(seconds * PAUSE_PER_QUERY_TIME, self._shortest_pause), LONGEST_PAUSE))

    def _finished_among(self, ids: set[str]) -> tuple[set[str], float]:
        start = time.thread_time()
        with self._database.read() as connection:
            return set(connection.scalars(self._query, {"ids": list(ids)})), time.thread_time() - start
