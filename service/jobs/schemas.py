"""A job as callers send it and see it."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from onnxmill.files.manifest import ModelFile
from onnxmill.pipeline.document import Pipeline
from onnxmill.pipeline.options import Options
from onnxmill.report import Report
from service.stores.uris import FileUri

MAX_LABELS = 32
MAX_COPY_GLOBS = 32
MAX_TIMEOUT_SECONDS = 7 * 24 * 3600
ONE_LINE = r"^[^\x00-\x1f]*$"

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
FINAL_STATES = ("succeeded", "failed", "cancelled")
Queue = Literal["default", "large"]
Stage = Literal["fetch", "load", "transform", "save", "verify", "publish"]

ShortText = Annotated[str, Field(min_length=1, max_length=256, pattern=ONE_LINE)]
LabelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_./-]{1,64}$")]
LabelValue = Annotated[str, Field(max_length=256, pattern=ONE_LINE)]

Item = TypeVar("Item")


class JobOptions(Options):
    """What single jobs, batches and triggers all take. A job keeps these in its `options` column."""

    overwrite: bool = False
    """Replace other bytes at the destination. Finding the same bytes there is never a conflict."""
    labels: dict[LabelName, LabelValue] = Field({}, max_length=MAX_LABELS)
    """Your own names and values, by which jobs can be listed."""
    timeout_seconds: float | None = Field(None, gt=0, le=MAX_TIMEOUT_SECONDS)
    """How long one attempt may run. The operator's limit is the default, and the most."""
    copy_globs: list[ShortText] = Field([], alias="copy", max_length=MAX_COPY_GLOBS)
    """Globs of files beside the model to carry along, such as `tokenizer*`."""

    model_config = ConfigDict(serialize_by_alias=True)

    def job_options(self) -> dict[str, Any]:
        """Return these fields alone, without those of a subclass."""
        return self.model_dump(mode="json", include=set(JobOptions.model_fields))


class JobRequest(JobOptions):
    source: FileUri
    """The model's graph file. Its weights files are found beside it."""
    pipeline: Pipeline
    destination: FileUri | None = None
    """Where the result's graph file goes. By default, a place in the service's store."""
    source_version_id: Annotated[str, Field(pattern=r"^[!-~]{1,1024}$")] | None = None
    """The S3 version of the graph file. By default, the newest when the job starts."""


class Answer(BaseModel):
    """The base of what the API returns."""

    model_config = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True, serialize_by_alias=True
    )


class Progress(Answer):
    stage: Stage | Literal["waiting"]
    step: int | None = None
    """The index of the pipeline's step, during `transform`."""
    message: str | None = None
    """Why the job waits, if it was put back in the queue."""


class Span(Answer):
    stage: Stage
    step: int | None
    started_at: datetime
    seconds: float


class JobError(Answer):
    code: str
    message: str
    step: str | None = None
    """The type of the step at fault, if one is."""
    details: dict[str, Any] = {}


class JobResult(Answer):
    uri: str
    digest: str
    """Covers the graph file and all its weights files."""
    source_digest: str
    files: list[ModelFile]
    """The graph file, then the weights files, then those that were copied along."""
    cached: bool
    report: Report


class Job(Answer):
    id: str
    state: State
    attempt: int
    """How many times a worker has taken the job."""
    progress: Progress | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    source: str
    source_version_id: str | None
    destination: str
    pipeline: dict[str, Any]
    overwrite: bool
    labels: dict[str, str]
    timeout_seconds: float | None
    copy_globs: list[str] = Field(alias="copy")
    batch_id: str | None
    submitted_by: str
    """The name of the key that sent the job."""
    queue: Queue
    timeline: list[Span]
    """The stages of the latest attempt."""
    result: JobResult | None
    error: JobError | None


class Page(Answer, Generic[Item]):
    items: list[Item]
    next: str | None
    """Pass this as `cursor` for the next page. It is null on the last."""
