"""Removes what is old and no longer needed. It touches no job, no provenance, and no file outside its own store."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Column, Connection, delete, func, select

from onnxmill_service.access.callers import column_within, results_root, uploads_root
from onnxmill_service.database.connections import Database
from onnxmill_service.database.tables import (
    callbacks,
    deliveries,
    idempotency_keys,
    jobs,
    pipeline_documents,
    provenance,
)
from onnxmill_service.settings import Settings
from onnxmill_service.stores.registry import store_for
from onnxmill_service.uris import Uri, canonical_file_uri

EXPIRING_ROWS: tuple[Column[datetime], ...] = (
    idempotency_keys.c.created_at,
    deliveries.c.received_at,
    callbacks.c.due_at,
)
"""The tables whose old rows go, each by the column that dates a row."""


@dataclass
class PruneTotals:
    count: int = 0
    bytes: int = 0


def prune(
    settings: Settings, database: Database, *, days: float, recorded_results: bool, dry_run: bool
) -> dict[str, PruneTotals]:
    """Return how much of each kind was removed."""
    cutoff = datetime.now(UTC) - timedelta(days=days)
    with database.read() as connection:
        needed = {
            *_needed_by_jobs(connection),
            *_second_models(connection),
            *_recorded(connection, settings, cutoff if recorded_results else None),
        }

    def is_needed(uri: Uri) -> bool:
        return any(Uri(uri.scheme, uri.segments[:length]) in needed for length in range(1, len(uri.segments) + 1))

    roots = {"uploads": uploads_root(settings), "results": results_root(settings)}
    removed = {kind: _prune_files(root, cutoff, is_needed, dry_run) for kind, root in roots.items()}
    return removed | {dated.table.name: _prune_rows(database, dated, cutoff, dry_run) for dated in EXPIRING_ROWS}


def _needed_by_jobs(connection: Connection) -> Iterator[Uri]:
    """A model's weights lie beside it, so its whole folder is kept. A saved pipeline may run at any time."""
    unfinished = select(jobs.c.source, jobs.c.destination).where(jobs.c.state.in_(["queued", "running"]))
    for row in connection.execute(unfinished):
        yield from (Uri.parse(uri).parent for uri in row)
    for samples in connection.scalars(select(pipeline_documents.c.document[("verify", "samples")])):
        yield from (Uri.parse(sample.strip()) for sample in samples or ())


def _second_models(connection: Connection) -> Iterator[Uri]:
    """Any option that holds a URI is taken for one, since a plug-in's step may not be installed here."""
    for document in connection.scalars(select(pipeline_documents.c.document)):
        steps = [step for steps in (document["steps"], *document.get("variants", {}).values()) for step in steps]
        for text in (option for step in steps for option in step.values() if isinstance(option, str)):
            with suppress(ValueError):
                yield Uri.parse(canonical_file_uri(text)).parent


def _recorded(connection: Connection, settings: Settings, since: datetime | None) -> Iterator[Uri]:
    results = select(provenance.c.result_uri).where(column_within(provenance.c.result_uri, [settings.store_uri]))
    if since:
        results = results.where(provenance.c.finished_at >= since)
    return (Uri.parse(uri).parent for uri in connection.scalars(results))


def _prune_files(root: Uri, cutoff: datetime, is_needed: Callable[[Uri], bool], dry_run: bool) -> PruneTotals:
    store, tally = store_for(root), PruneTotals()
    for file in store.list(root):
        if file.modified_at and file.modified_at < cutoff and not is_needed(file.uri):
            tally.count += 1
            tally.bytes += file.size
            if not dry_run:
                store.delete(file)
    return tally


def _prune_rows(database: Database, dated: Column[datetime], cutoff: datetime, dry_run: bool) -> PruneTotals:
    with database.write() as connection:
        if dry_run:
            return PruneTotals(connection.execute(select(func.count()).where(dated < cutoff)).scalar_one())
        return PruneTotals(connection.execute(delete(dated.table).where(dated < cutoff)).rowcount)
