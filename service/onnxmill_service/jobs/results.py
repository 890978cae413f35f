"""Reads a result's files back from where they were published."""

from collections.abc import Iterator

from onnxmill.core.errors import listing
from onnxmill.core.manifest import ModelFile
from onnxmill.core.schemas.jobs import Job
from onnxmill_service.errors import Conflict, NotFound
from onnxmill_service.stores.registry import source_for
from onnxmill_service.stores.uris import Uri


def open_result_file(job: Job, name: str) -> tuple[ModelFile, Iterator[bytes]]:
    """Return the file's record and its bytes, if they are still the ones that the job published."""
    if job.result is None:
        raise Conflict(f"The job has no result: its state is {job.state}.")
    files = {file.name: file for file in job.result.files}
    if name not in files:
        raise NotFound(f"The result has no file {name!r}. Its files are: {listing(files)}.")
    uri = Uri.parse(job.result.uri).parent / name
    source = source_for(uri)
    stored = source.stat(uri)
    if stored is None or not source.holds(stored, files[name]):
        raise NotFound(f"{uri} has been deleted or replaced since the job published it. Submit the job again.")
    return files[name], source.read(stored)
