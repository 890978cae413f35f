"""A batch as callers send it, and which of the files under its prefix are models."""

from typing import Self

from pydantic import Field, model_validator

from onnxmill.core.options import Options
from onnxmill.files.selection import is_selected
from onnxmill_service.batches.destinations import DestinationText
from onnxmill_service.jobs.schemas import JobOptions, ShortText
from onnxmill_service.pipelines import PipelineOrName
from onnxmill_service.uris import FileUri, Prefix

MAX_GLOBS = 64


class Selection(Options):
    include: list[ShortText] = Field([], max_length=MAX_GLOBS)
    """Globs over a file's name or its path from the prefix. By default, `*.onnx` in any letter case."""
    exclude: list[ShortText] = Field([], max_length=MAX_GLOBS)
    """Globs of files to leave out, though they are included."""

    def selects(self, path: str, *, named: bool = False) -> bool:
        return is_selected(path, self.include, self.exclude, named=named)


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
