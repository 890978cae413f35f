"""Reads the provenance that a caller may see: that of the jobs that it may see.

The cache has no table of its own: it is the provenance, read by source and by key.
"""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, select

from onnxmill.core.schemas.jobs import Job
from onnxmill_service.access.callers import Permissions
from onnxmill_service.database.tables import jobs, pipeline_documents, provenance
from onnxmill_service.errors import Conflict
from onnxmill_service.jobs.queries import visible_to
from onnxmill_service.provenance.records import FetchedFile, ProvenanceRecord, with_pipeline
from onnxmill_service.uris import Uri

RECORDS_TO_TRY = 5

_record = provenance.c


def select_visible(permissions: Permissions, *columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    return select(*columns).join_from(provenance, jobs).where(visible_to(permissions))


def read_record(connection: Connection, job_id: str) -> ProvenanceRecord:
    query = select(provenance, pipeline_documents.c.document).join(pipeline_documents).where(_record.job_id == job_id)
    row = connection.execute(query).one()
    return ProvenanceRecord.model_validate({**row._asdict(), "statement": with_pipeline(row.statement, row.document)})


def record_of(connection: Connection, job: Job) -> ProvenanceRecord:
    if job.result is None:
        raise Conflict(f"Only a job that succeeded has provenance. This one's state is {job.state}.")
    return read_record(connection, job.id)


class CacheEntry(NamedTuple):
    job_id: str
    result_uri: Uri
    record: ProvenanceRecord


def recorded_source_files(connection: Connection, source: Uri) -> list[list[FetchedFile]]:
    """Return the model's files, as each of the last jobs on this source found them."""
    query = select(_record.source_files).where(_record.source_uri == str(source))
    readings = connection.scalars(query.order_by(_record.finished_at.desc()).limit(RECORDS_TO_TRY))
    return [[FetchedFile.model_validate(file) for file in files] for files in readings]


def cache_entries(connection: Connection, permissions: Permissions, key: str) -> list[CacheEntry]:
    """Return the last results of the same work that the caller may see. Their files may be gone."""
    query = select_visible(permissions, *provenance.c).where(_record.cache_key == key)
    rows = connection.execute(query.order_by(_record.finished_at.desc()).limit(RECORDS_TO_TRY))
    return [
        CacheEntry(row.job_id, Uri.parse(row.result_uri), ProvenanceRecord.model_validate(row._asdict()))
        for row in rows
    ]
