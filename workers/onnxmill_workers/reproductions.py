"""Keeps the reproduction of a failed verification in the service's store."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnxmill.core.errors import Error
from onnxmill.core.evidence import MAX_REPRODUCTION_BYTES, REPRODUCTION_NAME
from onnxmill.core.manifest import ModelFile
from onnxmill_service.context import Service
from onnxmill_service.jobs.reproductions import reproduction_uri
from onnxmill_service.scheduling import leases
from onnxmill_service.scheduling.claiming import ClaimedJob
from onnxmill_service.stores import writing
from onnxmill_service.stores.contract import ConditionFailed, FileContent
from onnxmill_service.stores.registry import store_for

_MOST_BYTES = 2 * MAX_REPRODUCTION_BYTES
"""The sandbox bounds the contents, and is not trusted to."""

log = logging.getLogger(__name__)


@contextmanager
def keeping_reproduction(service: Service, claim: ClaimedJob, folder: Path) -> Iterator[None]:
    """Store what the sandbox left in `folder` with its error, and describe the stored file in that error instead."""
    try:
        yield
    except Error as error:
        if error.details.pop("reproduction", None):
            try:
                error.details["reproduction"] = _store(service, claim, folder / REPRODUCTION_NAME).model_dump()
            except (Error, ConditionFailed, OSError) as problem:  # the job has failed, whatever the store does
                log.warning("Cannot store the failure's reproduction: %s", problem)
                error.details["no_reproduction"] = "It could not be stored. Retry the job to make it again."
        raise


def _store(service: Service, claim: ClaimedJob, path: Path) -> ModelFile:
    if path.is_symlink() or not path.is_file() or (size := path.stat().st_size) > _MOST_BYTES:
        raise OSError(f"{path.name} is not a plain file of at most {_MOST_BYTES:,} bytes.")
    uri = reproduction_uri(service.settings, claim.caller.name, claim.job_id)
    with path.open("rb") as file:
        content = FileContent(file, size, hashlib.file_digest(file, "sha256").hexdigest())
        file.seek(0)
        writer = leases.attempt_name(claim.job_id, claim.attempt)
        writing.write(service.database, writer, uri, content, replacing=store_for(uri).stat(uri))
    return ModelFile(name=REPRODUCTION_NAME, sha256=content.sha256, size=size)
