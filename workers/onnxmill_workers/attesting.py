"""Puts a result's in-toto statement beside it, in the place of any earlier one."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from onnxmill_service.access.callers import Permissions
from onnxmill_service.database.connections import Database
from onnxmill_service.errors import InvalidRequest, Unavailable
from onnxmill_service.jobs import leases
from onnxmill_service.jobs.claiming import Claim
from onnxmill_service.provenance.records import Record
from onnxmill_service.provenance.statements import STATEMENT_SUFFIX
from onnxmill_service.stores import writing
from onnxmill_service.stores.contract import ConditionFailed, Content
from onnxmill_service.stores.folder import translated_errors
from onnxmill_service.stores.registry import store_for
from onnxmill_service.stores.uris import Uri
from onnxmill_workers.fetching import SCRATCH


@contextmanager
def attesting(
    database: Database, permissions: Permissions, claim: Claim, record: Record, scratch: Path
) -> Iterator[None]:
    """Write the statement once the block has published the result, or found it published.

    Its place is looked at first, so that a worker that wakes late cannot replace the statement of a later job.
    """
    uri = _place_beside(claim.destination)
    permissions.check_write(uri)
    found = store_for(uri).stat(uri)
    yield
    body = json.dumps(record.statement, indent=2).encode() + b"\n"
    with translated_errors(SCRATCH), TemporaryFile(dir=scratch) as file:
        file.write(body)
        file.flush()
        content = Content(file, len(body), hashlib.sha256(body).hexdigest())
        try:
            writing.write(database, leases.attempt_name(claim.job_id, claim.attempt), uri, content, replacing=found)
        except ConditionFailed:
            raise Unavailable(f"Another job wrote {uri} while this one was publishing.") from None


def _place_beside(destination: Uri) -> Uri:
    try:
        return destination.parent / f"{destination.name}{STATEMENT_SUFFIX}"
    except ValueError as error:
        raise InvalidRequest(f"The destination leaves no room to add {STATEMENT_SUFFIX} to it: {error}") from None
