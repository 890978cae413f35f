"""The one way into a final state, and the one way out of it.

What must happen exactly once when a job ends happens here, in the same transaction. To avoid deadlocks, a
transaction locks jobs first, then whatever these functions touch after them.
"""

from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, update

from onnxmill.core.errors import Error
from onnxmill.core.schemas.jobs import Job, Span
from onnxmill_service.batches.endings import count_ended, count_reopened
from onnxmill_service.callbacks.events import announce_job
from onnxmill_service.database.columns import Now
from onnxmill_service.errors import Conflict
from onnxmill_service.jobs.tables import jobs
from onnxmill_service.jobs.totals import count_endings
from onnxmill_service.provenance.records import Record, add_provenance

JobRow = Row[*tuple[Any, ...]]


def end_jobs(
    connection: Connection,
    which: ColumnElement[bool],
    outcome: Record | Error | Literal["cancelled"],
    timeline: Sequence[Span] = (),
) -> Sequence[JobRow]:
    """End those of the jobs that have not ended, and return their new rows."""
    state = "succeeded" if isinstance(outcome, Record) else "failed" if isinstance(outcome, Error) else outcome
    ending = update(jobs).where(which, jobs.c.finished_at.is_(None))
    ending = ending.values(state=state, finished_at=Now(), lease_expires_at=None, intent=None, progress=None)
    if isinstance(outcome, Error):
        ending = ending.values(error=outcome.to_dict())
    if timeline:
        ending = ending.values(timeline=list(timeline))
    ended = connection.execute(ending.returning(jobs)).all()
    if ended:
        if isinstance(outcome, Record):
            add_provenance(connection, ended[0].id, outcome)
        for job in ended:
            announce_job(connection, job, outcome if isinstance(outcome, Record) else None)
        count_ended(connection, [job.batch_id for job in ended], state, outcome)
        count_endings(connection, state, len(ended), timeline)
    return ended


def cancel_jobs(connection: Connection, which: ColumnElement[bool]) -> Sequence[JobRow]:
    """Cancel those that have not begun to publish. A worker that runs one finds out when it next renews its lease."""
    return end_jobs(connection, which & jobs.c.intent.is_(None), "cancelled")


def reopen_jobs(connection: Connection, which: ColumnElement[bool], state: Literal["failed", "cancelled"]) -> int:
    """Queue again those of the jobs that ended in `state`, and return how many."""
    fresh = dict.fromkeys(("error", "timeline", "not_before", "started_at", "finished_at"))
    reopening = update(jobs).where(which, jobs.c.state == state).values(state="queued", crashes=0, outages=0, **fresh)
    reopened = connection.execute(reopening.returning(jobs.c.id, jobs.c.batch_id)).all()
    count_reopened(connection, [job.batch_id for job in reopened], state)
    return len(reopened)


def cancel_job(connection: Connection, job: Job) -> None:
    if job.state != "cancelled" and not cancel_jobs(connection, jobs.c.id == job.id):
        raise Conflict("It is too late to cancel the job: it has ended, or its result is being published.")


def retry_job(connection: Connection, job: Job) -> None:
    if job.state not in ("failed", "cancelled") or not reopen_jobs(connection, jobs.c.id == job.id, job.state):
        raise Conflict(f"Only a job that failed or was cancelled can be retried. This one's state is {job.state}.")
