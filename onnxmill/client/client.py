"""`onnxmill.Client`."""

import math
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from onnxmill.answers.base import Page
from onnxmill.answers.jobs import FINAL_STATES, Job, State
from onnxmill.client import transfers
from onnxmill.client.connection import Connection
from onnxmill.client.errors import Cancelled, StillRunning
from onnxmill.client.local_files import describe, files_beside, model_files
from onnxmill.client.transfers import TransferProgress
from onnxmill.errors import Error
from onnxmill.pipeline.document import PipelineLike, as_pipeline

LONG_POLL_SECONDS = 30
PROGRESS_POLL_SECONDS = 0.5

_URI = re.compile(r"\s*[A-Za-z][A-Za-z0-9+.-]+:/")
_SAVED_PIPELINE = re.compile(r"(?!.*\.(ya?ml|json)$)[\w.-]+(@\d+)?", re.IGNORECASE)


class Client:
    """Sends jobs to a service. Every failure is an `onnxmill.Error`. Threads may share a client.

    `url` and `key` default to `ONNXMILL_URL` and `ONNXMILL_API_KEY`, and then to those of `onnxmill up` in the current
    folder. A request is tried again for up to `retry_seconds` while the service is down or busy.
    """

    def __init__(self, url: str | None = None, key: str | None = None, *, retry_seconds: float = 60) -> None:
        self._connection = Connection(url, key, retry_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def submit(
        self,
        pipeline: PipelineLike,
        source: str | os.PathLike[str],
        *,
        destination: str | None = None,
        overwrite: bool = False,
        copy: Sequence[str] = (),
        labels: Mapping[str, str] | None = None,
        timeout_seconds: float | None = None,
        source_version_id: str | None = None,
        idempotency_key: str | None = None,
        progress: TransferProgress | None = None,
    ) -> Job:
        """Queue a job, and return it at once.

        `pipeline` is a `Pipeline`, a dict, a file's path or a saved pipeline's name. `source` is a URI or a local path,
        which is uploaded with its weights and the files that `copy` matches. Local sample files are uploaded too.
        """
        key = idempotency_key or uuid.uuid4().hex
        document = self._document(pipeline, key, progress)
        copy = _globs(copy)
        if not _is_uri(source):
            files = model_files(Path(source)) + files_beside(Path(source), copy)
            source = transfers.upload(self._connection, files, key, progress)
        request = _given(
            source=source,
            pipeline=document,
            destination=destination,
            overwrite=overwrite,
            copy=copy,
            labels=dict(labels or {}),
            timeout_seconds=timeout_seconds,
            source_version_id=source_version_id,
        )
        return self._connection.ask(Job, "POST", "jobs", json=request, headers={"Idempotency-Key": quote(key)})

    def wait(
        self, job: Job | str, *, timeout: float | None = None, progress: Callable[[Job], object] | None = None
    ) -> Job:
        """Return the job once it has succeeded, or raise its error. `progress` sees it about twice a second."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            seconds = min(PROGRESS_POLL_SECONDS if progress else LONG_POLL_SECONDS, deadline - time.monotonic())
            job = self._connection.ask(Job, "GET", _route(job), params={"wait": max(seconds, 0)})
            if progress:
                progress(job)
            if job.state in FINAL_STATES:
                break
            if time.monotonic() >= deadline:
                raise StillRunning(f"The job {job.id} is still {job.state} after {timeout:g} s. Wait for it again.")
        if job.state == "cancelled":
            raise Cancelled(f"The job {job.id} was cancelled.")
        if job.error:
            raise Error.from_dict(job.error.model_dump())
        return job

    def download(
        self, job: Job | str, output: str | os.PathLike[str], *, progress: TransferProgress | None = None
    ) -> Path:
        """Wait for a job, fetch its result, and return the path of the graph file.

        `output` is that path if it ends in `.onnx`, and otherwise a folder. The other files go beside the graph file.
        """
        job = self.wait(job)
        files = job.result.files if job.result else []
        return transfers.download(self._connection, job.id, files, Path(output), progress)

    def job(self, job_id: str) -> Job:
        """Return a job as it stands."""
        return self._connection.ask(Job, "GET", _route(job_id))

    def jobs(
        self,
        *,
        state: State | None = None,
        source: str | None = None,
        labels: Mapping[str, str] | None = None,
        batch: str | None = None,
    ) -> Iterator[Job]:
        """Yield jobs, the newest first. A `source` that ends with a slash is a prefix."""
        wanted = [f"{name}={value}" for name, value in (labels or {}).items()]
        cursor = None
        while True:
            query = _given(state=state, source=source, label=wanted, batch=batch, cursor=cursor)
            page = self._connection.ask(Page[Job], "GET", "jobs", params=query)
            yield from page.items
            if (cursor := page.next) is None:
                return

    def cancel(self, job: Job | str) -> Job:
        return self._connection.ask(Job, "POST", f"{_route(job)}/cancel")

    def retry(self, job: Job | str) -> Job:
        """Queue again a job that failed or was cancelled."""
        return self._connection.ask(Job, "POST", f"{_route(job)}/retry")

    def _document(self, pipeline: PipelineLike, key: str, progress: TransferProgress | None) -> str | dict[str, Any]:
        """Return what a request says for a pipeline. It is checked here, before a model is uploaded for nothing."""
        if isinstance(pipeline, str) and _SAVED_PIPELINE.fullmatch(pipeline) and not Path(pipeline).is_file():
            return pipeline
        pipeline = as_pipeline(pipeline)
        document = pipeline.model_dump(mode="json", exclude_unset=True)
        for index, sample in enumerate(pipeline.verify.samples):
            if not _is_uri(sample):
                file = describe(Path(sample).parent, Path(sample).name)
                document["verify"]["samples"][index] = transfers.upload(self._connection, [file], key, progress)
        return document


def _is_uri(source: str | os.PathLike[str]) -> bool:
    return isinstance(source, str) and _URI.match(source) is not None


def _globs(globs: Sequence[str]) -> list[str]:
    return [globs] if isinstance(globs, str) else list(globs)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _route(job: Job | str) -> str:
    return f"jobs/{quote(job if isinstance(job, str) else job.id, safe='')}"
