"""Walks the provenance from digest to digest, through the jobs that the caller may see and no others."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Column, Connection, func, select

from onnxmill.core.schemas.lineage import Derivation, Lineage
from onnxmill_service.access.callers import Permissions
from onnxmill_service.errors import NotFound
from onnxmill_service.jobs.endings import JobRow
from onnxmill_service.jobs.tables import jobs, pipeline_documents
from onnxmill_service.provenance.queries import select_visible
from onnxmill_service.provenance.tables import provenance

MAX_JOBS_EACH_WAY = 1000
MAX_REPEATS = 20
"""Of jobs between the same two models, so that a nightly batch does not crowd out what lies further on."""

_record = provenance.c


def find_lineage(connection: Connection, permissions: Permissions, digest: str) -> Lineage:
    ancestors, more_above = _walk(connection, permissions, digest, _record.result_digest, _record.source_digest)
    descendants, more_below = _walk(connection, permissions, digest, _record.source_digest, _record.result_digest)
    if not ancestors and not descendants:
        raise NotFound(f"No job that this key may see has read or made a model with the digest {digest}.")
    return Lineage(digest=digest, ancestors=ancestors, descendants=descendants, truncated=more_above or more_below)


def _walk(
    connection: Connection, permissions: Permissions, digest: str, near: Column[Any], far: Column[Any]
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
    connection: Connection, permissions: Permissions, near: Column[Any], digests: Collection[str], most: int
) -> Sequence[JobRow]:
    pair, oldest_first = (_record.source_digest, _record.result_digest), (_record.finished_at, _record.job_id)
    turn = func.row_number().over(partition_by=pair, order_by=oldest_first).label("turn")
    repeats = func.count().over(partition_by=pair).label("repeats")
    ranked = select_visible(permissions, _record.job_id, jobs.c.pipeline_name, turn, repeats)
    ranks = ranked.where(near.in_(digests)).subquery()
    query = select(provenance, ranks.c.pipeline_name, ranks.c.repeats, pipeline_documents.c.document.label("pipeline"))
    query = query.join_from(provenance, ranks, ranks.c.job_id == _record.job_id).join(pipeline_documents)
    return connection.execute(query.where(ranks.c.turn <= MAX_REPEATS).order_by(*oldest_first).limit(most)).all()


def _as_derivation(row: JobRow, depth: int) -> Derivation:
    return Derivation.model_validate({**row._asdict(), "depth": depth, "level": row.report["verification"]["level"]})
