"""The cache has no table of its own: it is the provenance, read by source and by key."""

from typing import NamedTuple

from sqlalchemy import Connection, select

from onnxmill_service.access.callers import Permissions
from onnxmill_service.provenance.queries import select_visible
from onnxmill_service.provenance.records import FetchedFile, Record
from onnxmill_service.provenance.tables import provenance
from onnxmill_service.stores.uris import Uri

RECORDS_TO_TRY = 5

_record = provenance.c


class Earlier(NamedTuple):
    job_id: str
    result_uri: Uri
    record: Record


def earlier_readings(connection: Connection, source: Uri) -> list[list[FetchedFile]]:
    """Return the model's files, as each of the last jobs on this source found them."""
    query = select(_record.source_files).where(_record.source_uri == str(source))
    readings = connection.scalars(query.order_by(_record.finished_at.desc()).limit(RECORDS_TO_TRY))
    return [[FetchedFile.model_validate(file) for file in files] for files in readings]


def earlier_results(connection: Connection, permissions: Permissions, key: str) -> list[Earlier]:
    """Return the last results of the same work that the caller may see. Their files may be gone."""
    query = select_visible(permissions, *provenance.c).where(_record.cache_key == key)
    rows = connection.execute(query.order_by(_record.finished_at.desc()).limit(RECORDS_TO_TRY))
    return [Earlier(row.job_id, Uri.parse(row.result_uri), Record.model_validate(row._asdict())) for row in rows]
