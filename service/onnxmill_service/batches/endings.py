"""Keeps a batch's counters in step with its jobs, and ends it with the last of them, in the same transaction."""

from collections import Counter
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, update

from onnxmill_service.batches.tables import ENDED_JOBS, IS_PLANNING, IS_UNFINISHED, batches
from onnxmill_service.callbacks.events import announce_batch
from onnxmill_service.database.columns import Now
from onnxmill_service.provenance.records import Record


def count_ended(connection: Connection, batch_ids: Iterable[str | None], state: str, outcome: object) -> None:
    """Count jobs that have just ended. `batch_ids` has one entry for each."""
    counters = [state]
    if isinstance(outcome, Record):
        counters += [outcome.report.verification.level, *["cached"] * outcome.cached]
    for batch_id, count in _by_batch(batch_ids):
        sums = {name: batches.c[name] + count for name in counters}
        counting = update(batches).where(batches.c.id == batch_id).values(sums)
        if connection.scalar(counting.returning(batches.c.jobs == ENDED_JOBS)):
            finish_if_done(connection, batch_id)


def count_reopened(connection: Connection, batch_ids: Iterable[str | None], state: str) -> None:
    """Count jobs that had ended in `state`, and are queued again."""
    for batch_id, count in _by_batch(batch_ids):
        values = {state: batches.c[state] - count, "finished_at": None}
        connection.execute(update(batches).where(batches.c.id == batch_id).values(values))


def finish_if_done(connection: Connection, batch_id: str) -> bool:
    """The one place where a batch ends: when planning is over and no job is left. Return whether it ended now."""
    planned = batches.c.stage.in_(("done", "stopped"))
    ending = update(batches).where(batches.c.id == batch_id, IS_UNFINISHED, planned, batches.c.jobs == ENDED_JOBS)
    if has_ended := bool(connection.execute(ending.values(finished_at=Now())).rowcount):
        announce_batch(connection, batch_id)
    return has_ended


def stop_planning(connection: Connection, batch_id: str) -> None:
    stopping = update(batches).where(batches.c.id == batch_id, IS_PLANNING)
    connection.execute(stopping.values(stage="stopped", pages=batches.c.pages + 1))
    finish_if_done(connection, batch_id)


def _by_batch(batch_ids: Iterable[str | None]) -> Sequence[tuple[str, int]]:
    """Sorted, so that every transaction locks batches in the same order."""
    return sorted(Counter(filter(None, batch_ids)).items())
