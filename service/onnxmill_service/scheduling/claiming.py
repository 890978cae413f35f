"""Workers take jobs from SQL: single jobs first, the oldest first, and then one from each batch in turn."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Update, bindparam, select, update

from onnxmill.core.schemas.jobs import Queue
from onnxmill.pipeline.document import Pipeline
from onnxmill_service.access.callers import Caller
from onnxmill_service.database.columns import AnyRow, Now
from onnxmill_service.database.tables import IS_QUEUED, jobs, pipeline_documents
from onnxmill_service.jobs.schemas import JobOptions
from onnxmill_service.provenance.records import ProvenanceRecord
from onnxmill_service.uris import Uri


@dataclass(frozen=True)
class ClaimedJob:
    """One attempt at a job.

    Its documents are parsed on first use, within the attempt, so that one which cannot be read fails its job alone.
    """

    job_id: str
    number: int
    attempt: int
    queue: Queue
    batch_id: str | None
    caller: Caller
    source: Uri
    source_version_id: str | None
    destination: Uri
    pipeline_name: str | None
    replay_of: str | None
    timeout_seconds: float | None
    created_at: datetime
    started_at: datetime
    pipeline_document: dict[str, Any]
    """The pipeline as it was written."""
    options_document: dict[str, Any]
    intent_document: dict[str, Any] | None

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline.parse(self.pipeline_document)

    @cached_property
    def options(self) -> JobOptions:
        return JobOptions.parse(self.options_document)

    @cached_property
    def intent(self) -> ProvenanceRecord | None:
        """What an earlier attempt was about to publish."""
        return ProvenanceRecord.model_validate(self.intent_document["record"]) if self.intent_document else None

    @property
    def owned_names(self) -> Sequence[str]:
        """The files that an earlier attempt was cleared to write. It may have deleted the graph that showed why."""
        names: Sequence[str] = (self.intent_document or {}).get("owned_names", ())
        return names


def _due(lane: ColumnElement[bool]) -> Select[int]:
    due = jobs.c.not_before.is_(None) | (jobs.c.not_before <= Now())
    waiting = select(jobs.c.number).where(IS_QUEUED, jobs.c.queue == bindparam("from_queue"), lane, due)
    return waiting.order_by(jobs.c.batch_id, jobs.c.number).limit(1)  # the order of the index `jobs_to_claim`


_DUE_SINGLE = _due(jobs.c.batch_id.is_(None))
_DUE_IN_BATCH = _due(jobs.c.batch_id > bindparam("after_batch"))


def has_due_jobs(connection: Connection, queue: Queue) -> bool:
    parameters = {"from_queue": queue, "after_batch": ""}
    return any(connection.scalar(query, parameters) for query in (_DUE_SINGLE, _DUE_IN_BATCH))


class JobClaimer:
    """Remembers whose turn it is, for one worker. Workers need not agree on that to be fair together."""

    def __init__(self, worker: str, queues: Sequence[Queue], lease_seconds: float) -> None:
        self._queues = deque(queues)
        self._last_batch = dict.fromkeys(queues, "")
        take = update(jobs).values(
            state="running",
            attempt=jobs.c.attempt + 1,
            worker=worker,
            lease_expires_at=Now(lease_seconds),
            started_at=Now(),
            progress={"stage": "fetch"},
            timeline=None,
        )
        self._take_single, self._take_from_batch = (
            take.where(jobs.c.number == due.with_for_update(skip_locked=True).scalar_subquery()).returning(jobs)
            for due in (_DUE_SINGLE, _DUE_IN_BATCH)
        )

    def claim(self, connection: Connection) -> ClaimedJob | None:
        for statement, queue, after_batch in self._places_to_look():
            if row := connection.execute(statement, {"from_queue": queue, "after_batch": after_batch}).first():
                self._last_batch[queue] = row.batch_id or self._last_batch[queue]
                self._queues.rotate()
                return _as_claim(connection, row)
        return None

    def _places_to_look(self) -> Iterator[tuple[Update, Queue, str]]:
        queues = list(self._queues)
        for queue in queues:
            yield self._take_single, queue, ""
        for queue in queues:
            for after_batch in dict.fromkeys((self._last_batch[queue], "")):
                yield self._take_from_batch, queue, after_batch


def _as_claim(connection: Connection, row: AnyRow) -> ClaimedJob:
    document = select(pipeline_documents.c.document).where(pipeline_documents.c.digest == row.pipeline_digest)
    return ClaimedJob(
        job_id=row.id,
        number=row.number,
        attempt=row.attempt,
        queue=row.queue,
        batch_id=row.batch_id,
        caller=Caller(row.submitted_by, "submit", row.submitter_prefixes),
        source=Uri.parse(row.source),
        source_version_id=row.source_version_id,
        destination=Uri.parse(row.destination),
        pipeline_document=connection.execute(document).scalar_one(),
        pipeline_name=row.pipeline_name,
        options_document=row.options,
        timeout_seconds=row.options["timeout_seconds"],
        replay_of=row.replay_of,
        created_at=row.created_at,
        started_at=row.started_at,
        intent_document=row.intent,
    )
