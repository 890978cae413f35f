"""Where a failed job's reproduction is kept, and how it is read back."""

from collections.abc import Iterator

from onnxmill.core.evidence import REPRODUCTION_NAME
from onnxmill.core.manifest import ModelFile
from onnxmill.core.schemas.jobs import Job
from onnxmill_service.access.callers import results_root
from onnxmill_service.errors import NotFound
from onnxmill_service.settings import Settings
from onnxmill_service.stores.registry import store_for
from onnxmill_service.uris import Uri


def reproduction_uri(settings: Settings, submitted_by: str, job_id: str) -> Uri:
    """It lies in the job's own folder, whatever its destination, so that no deployment ever picks it up."""
    return results_root(settings) / submitted_by / job_id / "failure" / REPRODUCTION_NAME


def open_reproduction(settings: Settings, job: Job) -> tuple[ModelFile, Iterator[bytes]]:
    if (file := job.reproduction) is None:
        raise NotFound(job.why_no_reproduction)
    uri = reproduction_uri(settings, job.submitted_by, job.id)
    store = store_for(uri)
    stored = store.stat(uri)
    if stored is None or not store.holds(stored, file):
        raise NotFound("The job's reproduction has been pruned or replaced. Retry the job to make it again.")
    return file, store.read(stored)
