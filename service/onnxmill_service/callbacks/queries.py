"""Finds the callbacks that a caller may see."""

from sqlalchemy import Connection, select

from onnxmill.core.schemas.base import Page
from onnxmill.core.schemas.triggers import Callback
from onnxmill_service.access.callers import Permissions
from onnxmill_service.batches.queries import get_batch
from onnxmill_service.callbacks.tables import callbacks
from onnxmill_service.errors import NotFound
from onnxmill_service.jobs.queries import Paging, get_job, read_page


def list_callbacks(connection: Connection, permissions: Permissions, subject_id: str, paging: Paging) -> Page[Callback]:
    try:
        subject_id = get_batch(connection, permissions, subject_id).id
    except NotFound:
        subject_id = get_job(connection, permissions, subject_id).id
    query = select(callbacks).where(callbacks.c.subject_id == subject_id)
    rows, cursor = read_page(connection, query, callbacks.c.number, paging)
    return Page(items=[Callback.model_validate(row._asdict()) for row in rows], next=cursor)
