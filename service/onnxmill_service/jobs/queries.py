"""Finds the jobs that a caller may see."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, select, tuple_

from onnxmill.core.schemas.base import Page
from onnxmill.core.schemas.jobs import Job, State
from onnxmill_service.access.callers import Permissions
from onnxmill_service.errors import InvalidRequest, NotFound
from onnxmill_service.jobs.schemas import ONE_LINE, ShortText
from onnxmill_service.jobs.tables import job_folders, job_labels, jobs, pipeline_documents
from onnxmill_service.provenance.tables import provenance
from onnxmill_service.stores.uris import MAX_URI_BYTES, Uri

MAX_PAGE_SIZE = 500

_RESULT_COLUMNS = ("result_digest", "source_digest", "result_files", "copied_files", "cached", "same_bytes", "report")
_JOBS = select(
    jobs, pipeline_documents.c.document.label("pipeline"), *(provenance.c[name] for name in _RESULT_COLUMNS)
).select_from(jobs.join(pipeline_documents).outerjoin(provenance, provenance.c.job_id == jobs.c.id))


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    limit: int = Field(50, ge=1, le=MAX_PAGE_SIZE)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}$")
    """The `next` of the page before."""


class JobFilter(Paging):
    state: State | None = None
    source: str | None = Field(None, max_length=MAX_URI_BYTES)
    """A source's URI, or a prefix if it ends with a slash."""
    label: list[Annotated[str, Field(pattern=r"^[^=\x00-\x1f]+=" + ONE_LINE[1:])]] = Field([], max_length=8)
    """`name=value`. Given more than once, all must hold."""
    batch: ShortText | None = None
    """A batch's id."""


def visible_to(permissions: Permissions) -> ColumnElement[bool]:
    return permissions.sees(jobs.c.source, jobs.c.destination) | (jobs.c.submitted_by == permissions.caller.name)


@lru_cache(maxsize=1024)  # polling is the hot path, and building a statement costs more than running it
def _job_by_id(permissions: Permissions) -> Select[*tuple[Any, ...]]:
    return _JOBS.where(jobs.c.id == bindparam("job_id"), visible_to(permissions))


def get_job(connection: Connection, permissions: Permissions, job_id: str) -> Job:
    if job_id.isalnum() and (row := connection.execute(_job_by_id(permissions), {"job_id": job_id}).first()):
        return _as_job(row)
    raise NotFound(f"There is no job {job_id!r} that this key may see.")


class Match(NamedTuple):
    """A condition for which there is an index on the column and a job's number."""

    column: ColumnElement[str]
    value: str
    number: ColumnElement[int] = jobs.c.number


def list_jobs(connection: Connection, permissions: Permissions, wanted: JobFilter) -> Page[Job]:
    """Return the newest first."""
    matches = _matches(wanted)
    query = _JOBS.where(visible_to(permissions))
    query = query.where(*(match.number == jobs.c.number for match in matches if match.number is not jobs.c.number))
    if len(matches) == 1:
        # Given an equality, PostgreSQL may walk back through every job in the hope of meeting a page's worth soon.
        # Put as a range, only the match's own index has the order.
        column, value, number = matches[0]
        end = tuple_(column, number) < (value, int(wanted.cursor)) if wanted.cursor else column <= value
        query = query.where(column >= value, end).order_by(column.desc())
    else:
        number = matches[0].number if matches else jobs.c.number
        query = query.where(*(match.column == match.value for match in matches))
    rows, cursor = read_page(connection, query, number, wanted)
    return Page(items=[_as_job(row) for row in rows], next=cursor)


def read_page(
    connection: Connection, query: Select[*tuple[Any, ...]], number: ColumnElement[int], paging: Paging
) -> tuple[Sequence[Row[*tuple[Any, ...]]], str | None]:
    """Return rows from the highest `number` down, and the cursor of the next page."""
    if paging.cursor:
        query = query.where(number < int(paging.cursor))
    rows = connection.execute(query.order_by(number.desc()).limit(paging.limit + 1)).all()
    page = rows[: paging.limit]
    return page, str(page[-1].number) if len(rows) > len(page) else None


def _matches(wanted: JobFilter) -> list[Match]:
    matches = []
    for label in wanted.label:
        labelled = job_labels.alias()
        matches.append(Match(labelled.c.label, label, labelled.c.job_number))
    if wanted.source:
        matches.append(_source_match(wanted.source))
    own = [(jobs.c.state, wanted.state), (jobs.c.batch_id, wanted.batch)]
    return matches + [Match(column, value) for column, value in own if value]


def _source_match(source: str) -> Match:
    try:
        uri = str(Uri.parse(source))
    except ValueError as error:
        raise InvalidRequest(f"source: {error}") from None
    if source.endswith("/"):
        return Match(job_folders.c.folder, uri, job_folders.c.job_number)
    return Match(jobs.c.source, uri)


def _as_job(row: Row[*tuple[Any, ...]]) -> Job:
    fields = row._asdict()
    result = None
    if row.result_digest:
        files = row.result_files + row.copied_files
        result = {**fields, "uri": row.destination, "digest": row.result_digest, "files": files}
    return Job.model_validate({**fields, **row.options, "timeline": row.timeline or [], "result": result})
