"""Reads the provenance that a caller may see: that of the jobs that it may see.

The cache is the provenance read by source and by key, and a lineage is a walk through it from digest to digest.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, Text, cast, func, null, select, union_all

from onnxmill.core.schemas.jobs import Job
from onnxmill.core.schemas.lineage import Derivation, Lineage
from onnxmill_service.access.callers import Permissions
from onnxmill_service.database.columns import AnyRow
from onnxmill_service.database.tables import further_derivations, jobs, pipeline_documents, provenance
from onnxmill_service.errors import Conflict, NotFound
from onnxmill_service.jobs.queries import visible_to
from onnxmill_service.provenance.records import FetchedFile, ProvenanceRecord
from onnxmill_service.uris import Uri

RECORDS_TO_TRY = 5


MAX_JOBS_EACH_WAY = 1000
MAX_REPEATS = 20
"""Of jobs between the same two models, so that a nightly batch does not crowd out what lies further on."""


_record = provenance.c
_ENDS = ("job_id", "source_uri", "source_digest", "result_uri", "result_digest")
_LINKS = union_all(
    select(*_record[_ENDS], cast(null(), Text).label("result_name")),
    select(*further_derivations.c[*_ENDS, "result_name"]),
).subquery("links")
_link = _LINKS.c


def select_visible(permissions: Permissions, *columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    return select(*columns).join_from(provenance, jobs).where(visible_to(permissions))


def read_record(connection: Connection, job_id: str) -> ProvenanceRecord:
    row = connection.execute(select(provenance).where(provenance.c.job_id == job_id)).one()
    return ProvenanceRecord.model_validate(row._asdict())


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


def find_lineage(connection: Connection, permissions: Permissions, digest: str) -> Lineage:
    ancestors, more_above = _walk(connection, permissions, digest, "result_digest", "source_digest")
    descendants, more_below = _walk(connection, permissions, digest, "source_digest", "result_digest")
    if not ancestors and not descendants:
        raise NotFound(f"No job that this key may see has read or made a model with the digest {digest}.")
    return Lineage(digest=digest, ancestors=ancestors, descendants=descendants, truncated=more_above or more_below)


def _walk(
    connection: Connection, permissions: Permissions, digest: str, near: str, far: str
) -> tuple[list[Derivation], bool]:
    """Return the jobs, and whether any were left out. Models can form cycles: a job may change nothing, or undo one."""
    found: list[Derivation] = []
    seen, frontier, depth, has_repeats = {digest}, {digest}, 1, False
    while frontier and len(found) <= MAX_JOBS_EACH_WAY:
        rows = _jobs_next_to(connection, permissions, near, frontier, MAX_JOBS_EACH_WAY + 1 - len(found))
        found += [_as_derivation(row, depth) for row in rows]
        has_repeats |= any(row.repeats > MAX_REPEATS for row in rows)
        frontier = {row._mapping[far] for row in rows} - seen
        seen |= frontier
        depth += 1
    return found[:MAX_JOBS_EACH_WAY], has_repeats or len(found) > MAX_JOBS_EACH_WAY


def _jobs_next_to(
    connection: Connection, permissions: Permissions, near: str, digests: Collection[str], most: int
) -> Sequence[AnyRow]:
    pair, oldest_first = (_link.source_digest, _link.result_digest), (_record.finished_at, _record.job_id)
    turn = func.row_number().over(partition_by=pair, order_by=oldest_first).label("turn")
    repeats = func.count().over(partition_by=pair).label("repeats")
    ranked = select_visible(permissions, *_link, jobs.c.pipeline_name, turn, repeats)
    ranks = ranked.join(_LINKS, _link.job_id == _record.job_id).where(_link[near].in_(digests)).subquery()
    about = _record["report", "cached", "tools", "submitted_by", "finished_at"]
    query = select(*about, ranks, pipeline_documents.c.document.label("pipeline"))
    query = query.join_from(provenance, ranks, ranks.c.job_id == _record.job_id).join(pipeline_documents)
    query = query.order_by(*oldest_first, ranks.c.result_uri, ranks.c.source_uri)
    return connection.execute(query.where(ranks.c.turn <= MAX_REPEATS).limit(most)).all()


def _as_derivation(row: AnyRow, depth: int) -> Derivation:
    variants = {result["name"]: result["verification"] for result in row.report.get("results", ())}
    verification = variants.get((row.result_name or "").partition(".")[0]) or row.report["verification"]
    evidence = {name: verification[name] for name in verification.keys() & {"level", "fidelity", "caveats"}}
    return Derivation.model_validate({**row._asdict(), "depth": depth, **evidence})
