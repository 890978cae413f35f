"""The pipeline: its steps, and how the result is saved and verified."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator

from onnxmill.core.errors import InvalidPipeline, suggest
from onnxmill.core.options import Name, Options
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.pipeline.steps import AnyStep
from onnxmill.pipeline.text import MAX_BYTES, parse_document

if TYPE_CHECKING:
    import onnx_ir as ir

MAX_STEPS = 100
STEP_TYPES: tuple[str, ...] = tuple(step.model_fields["type"].default for step in get_args(AnyStep))

WeightsLayout = Literal["keep", "inline", "external"]


def _check_step_type(step: object) -> object:
    if isinstance(step, Options):
        return step
    if not isinstance(step, Mapping) or "type" not in step:
        raise ValueError("a step is a mapping with a `type`, such as `- type: infer_shapes`.")
    if step["type"] not in STEP_TYPES:
        hint = suggest(str(step["type"]), STEP_TYPES) or f" The types are: {', '.join(STEP_TYPES)}."
        raise ValueError(f"unknown step type {step['type']!r}.{hint}")
    return step


class SaveOptions(Options):
    weights: WeightsLayout = "keep"
    """Where the weights go: where the source had them, inside the model's file, or beside it."""
    weights_name: Name | None = None
    """One name for the weights file, in which `{name}` is the model's file name and `{stem}` that without its
    extension. By default a weights file is named by its content."""

    @field_validator("weights_name")
    @classmethod
    def _is_a_file_name(cls, template: str | None) -> str | None:
        if template is not None:
            name = template.replace("{name}", "name").replace("{stem}", "stem")
            if name in (".", "..") or any(character in name for character in "/\\{}\0"):
                raise ValueError("give a file name with no folder, and no placeholder but {name} and {stem}.")
        return template


class Pipeline(Options):
    """What to do to a model."""

    steps: list[Annotated[AnyStep, Field(discriminator="type"), BeforeValidator(_check_step_type)]] = Field(
        max_length=MAX_STEPS
    )
    verify: VerifyOptions = VerifyOptions()
    save: SaveOptions = SaveOptions()

    @classmethod
    def from_text(cls, text: bytes | str) -> Self:
        """Read a pipeline written in YAML or JSON."""
        fields = parse_document(text)
        if not isinstance(fields, Mapping):
            raise InvalidPipeline("A pipeline is a mapping that starts with `steps:`, followed by a list of steps.")
        return cls.parse(fields)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Read a pipeline file. Sample files that it names are found from its folder."""
        path = Path(path)
        try:
            with path.open("rb") as file:
                pipeline = cls.from_text(file.read(MAX_BYTES + 1))
        except OSError as error:
            raise InvalidPipeline(f"Cannot read the pipeline {str(path)!r}: {error.strerror}.") from None
        return pipeline._with_samples([s if "://" in s else str(path.parent / s) for s in pipeline.verify.samples])

    def _with_samples(self, samples: list[str]) -> Self:
        return self.model_copy(update={"verify": self.verify.model_copy(update={"samples": samples})})

    def as_pass(self) -> "ir.passes.InPlacePass":
        """Return the steps as an `onnx_ir` pass. A pass saves nothing, so it verifies nothing."""
        from onnxmill.steps.contract import StepsPass

        return StepsPass(self.steps)


PipelineLike = Pipeline | Mapping[str, Any] | str | os.PathLike[str]


def as_pipeline(pipeline: PipelineLike) -> Pipeline:
    return Pipeline.from_file(pipeline) if isinstance(pipeline, str | os.PathLike) else Pipeline.parse(pipeline)
