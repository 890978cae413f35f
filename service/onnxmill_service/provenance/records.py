"""What a worker knows of a result when it publishes it."""

from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, insert, select

from onnxmill.core.manifest import ModelFile
from onnxmill.core.report import Report
from onnxmill.pipeline.document import Pipeline
from onnxmill.steps.registry import plugin_versions
from onnxmill_service.database.tables import jobs, provenance

STATEMENT_SUFFIX = ".intoto.json"

TOOLS = ("onnxmill", "onnx", "onnx-ir", "onnxruntime", "numpy")


class FetchedFile(ModelFile):
    """A file that a job read, with what pinned it."""

    uri: str
    etag: str
    version: str | None


class ProvenanceRecord(BaseModel):
    source_uri: str
    source_digest: str
    source_files: list[FetchedFile]
    """The graph file, then the weights files."""
    samples: list[FetchedFile]
    result_digest: str
    result_files: list[ModelFile]
    """The graph file, then the weights files."""
    copied_files: list[ModelFile]
    report: Report
    tools: dict[str, str]
    cached: bool = False
    cached_from: str | None = None
    cache_key: str | None = None
    """None if no later job should take this result."""
    same_bytes: bool | None = None
    statement: dict[str, Any] = {}


def tool_versions(pipeline: Pipeline) -> dict[str, str]:
    return own_versions() | plugin_versions(step.type for step in pipeline.all_steps)


@cache
def own_versions() -> dict[str, str]:
    return {tool: version(tool) for tool in TOOLS}


def add_provenance(connection: Connection, job_id: str, record: ProvenanceRecord) -> None:
    """Store the record, with the rest taken from the job, which has just ended in this transaction."""
    job = connection.execute(select(jobs).where(jobs.c.id == job_id)).one()
    of_job = ("pipeline_digest", "worker", "submitted_by", "started_at", "finished_at")
    row = record.model_dump(mode="json") | {name: getattr(job, name) for name in of_job}
    connection.execute(insert(provenance), {**row, "job_id": job_id, "result_uri": job.destination})
