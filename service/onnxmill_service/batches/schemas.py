"""A batch as callers send it."""

from typing import Self

from pydantic import Field, model_validator

from onnxmill_service.batches.destinations import DestinationText
from onnxmill_service.batches.selection import Selection
from onnxmill_service.jobs.schemas import JobOptions
from onnxmill_service.pipelines.schemas import PipelineOrName
from onnxmill_service.stores.uris import FileUri, Prefix


class BatchRequest(JobOptions, Selection):
    source: Prefix | None = None
    """A prefix, a folder or a hub repository. With `sources` it is not listed, and only says what is mirrored."""
    sources: list[FileUri] | None = Field(None, min_length=1)
    """The models' graph files, one by one."""
    pipeline: PipelineOrName
    destination: DestinationText | None = None
    """A prefix that mirrors the source, or a template over `{path}`, `{stem}`, `{model}` and `{version}`. By default,
    a prefix in the service's store."""
    dry_run: bool = False
    """Find the models and their destinations for the report, and run nothing."""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not self.source and not self.sources:
            raise ValueError("give a prefix as `source`, or a list of files as `sources`.")
        return self
