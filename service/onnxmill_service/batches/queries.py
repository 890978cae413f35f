"""Finds the batches that a caller may see."""

from sqlalchemy import ColumnElement, Connection, bindparam, case, func, select

from onnxmill.core.schemas.base import Page
from onnxmill.core.schemas.batches import Batch
from onnxmill.core.schemas.jobs import State
from onnxmill_service.access.callers import Permissions
from onnxmill_service.database.columns import AnyRow
from onnxmill_service.database.paging import Paging, read_page
from onnxmill_service.database.tables import ENDED_JOBS, batches, jobs, pipeline_documents
from onnxmill_service.errors import NotFound

_batch = batches.c
# This is counted afresh, since there are never more than the workers can run.
_RUNNING = select(func.count()).where(jobs.c.batch_id == _batch.id, jobs.c.state == "running").scalar_subquery()
_STATE = case(
    (_batch.finished_at.is_(None), case((ENDED_JOBS + _RUNNING > 0, "running"), else_="queued")),
    (_batch.error.is_not(None) | (_batch.failed > 0), "failed"),
    ((_batch.stage == "stopped") | (_batch.cancelled > 0), "cancelled"),
    else_="succeeded",
)
_BATCHES = select(
    batches, _RUNNING.label("running"), _STATE.label("state"), pipeline_documents.c.document.label("pipeline")
).join_from(batches, pipeline_documents)
_BATCH_BY_ID = _BATCHES.where(_batch.id == bindparam("batch_id"))


class BatchFilter(Paging):
    state: State | None = None


def get_batch(connection: Connection, permissions: Permissions, batch_id: str) -> Batch:
    query = _BATCH_BY_ID if permissions.caller.prefixes is None else _BATCH_BY_ID.where(_visible_to(permissions))
    if batch_id.isalnum() and (row := connection.execute(query, {"batch_id": batch_id}).first()):
        return _as_batch(row)
    raise NotFound(f"There is no batch {batch_id!r} that this key may see.")


def batch_by_id(connection: Connection, batch_id: str) -> Batch:
    """For the service's own use: it asks for no permission."""
    return _as_batch(connection.execute(_BATCH_BY_ID, {"batch_id": batch_id}).one())


def list_batches(connection: Connection, permissions: Permissions, wanted: BatchFilter) -> Page[Batch]:
    """Return the newest first."""
    query = _BATCHES.where(_visible_to(permissions))
    if wanted.state:
        query = query.where(_STATE.in_([wanted.state]))
    return read_page(connection, query, _batch.number, wanted, _as_batch)


def _visible_to(permissions: Permissions) -> ColumnElement[bool]:
    return permissions.sees(_batch.source, _batch.destination_root) | (_batch.submitted_by == permissions.caller.name)


def _as_batch(row: AnyRow) -> Batch:
    fields = row._asdict()
    queued = row.jobs - row.running - row.succeeded - row.failed - row.cancelled
    derived = {"counts": {**fields, "queued": queued}, "levels": fields, "listing": row.stage in ("listing", "queuing")}
    return Batch.model_validate({**fields, **row.options, **row.selection, **derived})
