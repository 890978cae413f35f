"""Ties the service's store to its database, so that no other database decides what the store no longer needs."""

import hashlib
import json
from contextlib import suppress
from itertools import islice
from tempfile import TemporaryFile

from sqlalchemy import select

from onnxmill_service.database.connections import Database
from onnxmill_service.database.tables import deployment, jobs
from onnxmill_service.errors import InvalidSettings
from onnxmill_service.stores.contract import ConditionFailed, FileContent, StoredFile
from onnxmill_service.stores.registry import store_for
from onnxmill_service.uris import Uri

MARKER_NAME = "onnxmill-store.json"
FILES_TO_SAMPLE = 1000


def tie_store(database: Database, root: Uri, *, adopt: bool = False) -> None:
    """Mark a store that has no mark, if it is empty or this database's jobs filled it. `adopt` marks any."""
    found = store_for(root).stat(root / MARKER_NAME)
    if adopt or (found is None and _is_own(database, root)):
        with suppress(ConditionFailed):  # another host migrates at the same time
            _write_marker(root / MARKER_NAME, _marker(database), found)


def check_tie(database: Database, root: Uri) -> None:
    store, marker = store_for(root), _marker(database)
    found = store.stat(root / MARKER_NAME)
    if found is None or found.size != len(marker) or b"".join(store.read(found)) != marker:
        state = "belongs to another database" if found else "is not known to belong to this database"
        raise InvalidSettings(
            f"The store {root} {state}, so nothing in it is pruned. Check ONNXMILL_STORE and ONNXMILL_DATABASE_URL. "
            "If both are right, run `onnxmill migrate --adopt-store`."
        )


def _marker(database: Database) -> bytes:
    with database.read() as connection:
        return json.dumps({"deployment": connection.execute(select(deployment.c.id)).scalar_one()}).encode() + b"\n"


def _is_own(database: Database, root: Uri) -> bool:
    """A store from before the marks is known by its results, or else by its uploads."""
    for folder, column in (("results", jobs.c.destination), ("uploads", jobs.c.source)):
        if uris := [str(file.uri) for file in islice(store_for(root).list(root / folder), FILES_TO_SAMPLE)]:
            with database.read() as connection:
                return connection.scalar(select(jobs.c.id).where(column.in_(uris)).limit(1)) is not None
    return True


def _write_marker(uri: Uri, body: bytes, replacing: StoredFile | None) -> None:
    with TemporaryFile() as file:
        file.write(body)
        file.flush()
        store_for(uri).write(uri, FileContent(file, len(body), hashlib.sha256(body).hexdigest()), replacing=replacing)
