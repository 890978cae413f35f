"""Writes that are noted in SQL while they last, so that what a killed writer leaves can be found and removed."""

import logging
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import delete, insert, select

from onnxmill_service.database.columns import Now, new_id
from onnxmill_service.database.connections import Database
from onnxmill_service.database.tables import unfinished_writes
from onnxmill_service.errors import StoreRefused, Unavailable
from onnxmill_service.stores.contract import ConditionFailed, FileContent, StoredFile
from onnxmill_service.stores.registry import store_for
from onnxmill_service.uris import Uri

UPLOADER = "upload"
"""The writer's name for an upload, which no lease covers."""
LONGEST_UPLOAD_SECONDS = 6 * 3600

log = logging.getLogger(__name__)


class UnfinishedWrite(NamedTuple):
    id: str
    uri: str
    writer: str
    is_recent: bool


def write(
    database: Database, writer: str, uri: Uri, content: FileContent, *, replacing: StoredFile | None = None
) -> None:
    """`Store.write`, for a writer that `discard_abandoned` will be told is alive or not."""
    store = store_for(uri)
    if not store.can_leave_partial_write(content):
        store.write(uri, content, replacing=replacing)
        return
    note_id = new_id()
    with database.write() as connection:
        connection.execute(insert(unfinished_writes).values(id=note_id, uri=str(uri), writer=writer, started_at=Now()))
    # After any other failure the store may not have been able to clean up, so the note stays.
    try:
        store.write(uri, content, replacing=replacing)
    except ConditionFailed:
        _forget(database, note_id)
        raise
    _forget(database, note_id)


def _forget(database: Database, note_id: str) -> None:
    with suppress(Unavailable), database.write() as connection:
        connection.execute(delete(unfinished_writes).where(unfinished_writes.c.id == note_id))


def unfinished(database: Database) -> list[UnfinishedWrite]:
    notes = unfinished_writes.c
    recent = notes.started_at > Now(-LONGEST_UPLOAD_SECONDS)
    with database.read() as connection:
        return [UnfinishedWrite(*row) for row in connection.execute(select(notes.id, notes.uri, notes.writer, recent))]


def discard_abandoned(database: Database, notes: Collection[UnfinishedWrite], alive: set[str]) -> None:
    """Clean up after the writers that are gone. `alive` must have been read after `notes`."""
    in_use = {note.uri for note in notes if note.writer in alive or (note.writer == UPLOADER and note.is_recent)}
    for note in notes:
        if note.uri not in in_use:
            uri = Uri.parse(note.uri)
            try:
                store_for(uri).discard_partial_writes(uri)
            except StoreRefused as error:
                log.warning("Cannot clean up after an unfinished write: %s", error)
            _forget(database, note.id)
