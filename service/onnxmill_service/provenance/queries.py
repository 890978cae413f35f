"""Reads the provenance that a caller may see: that of the jobs that it may see."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, select

from onnxmill.core.schemas.jobs import Job
from onnxmill_service.access.callers import Permissions
from onnxmill_service.errors import Conflict
from onnxmill_service.jobs.queries import visible_to
from onnxmill_service.jobs.tables import jobs
from onnxmill_service.provenance.records import Record
from onnxmill_service.provenance.tables import provenance


def select_visible(permissions: Permissions, *columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    return select(*columns).join_from(provenance, jobs).where(visible_to(permissions))


def read_record(connection: Connection, job_id: str) -> Record:
    row = connection.execute(select(provenance).where(provenance.c.job_id == job_id)).one()
    return Record.model_validate(row._asdict())


def record_of(connection: Connection, job: Job) -> Record:
    if job.result is None:
        raise Conflict(f"Only a job that succeeded has provenance. This one's state is {job.state}.")
    return read_record(connection, job.id)
