"""The pipeline: its steps, and how the result is saved and verified."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from onnxmill.core.errors import InvalidPipeline
from onnxmill.core.options import Options, SaveOptions
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.pipeline.text import MAX_BYTES, parse_document
from onnxmill.steps.contract import perform
from onnxmill.steps.registry import AnyStep

if TYPE_CHECKING:
    import onnx_ir as ir

MAX_STEPS = 100


class Pipeline(Options):
    """What to do to a model."""

    steps: list[AnyStep] = Field(max_length=MAX_STEPS)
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
        import onnx_ir as ir

        steps = self.steps

        class StepsPass(ir.passes.InPlacePass):
            def call(self, model: ir.Model) -> ir.passes.PassResult:
                reports = [perform(step, model)[0] for step in steps]
                return ir.passes.PassResult(model, modified=any(report.changed for report in reports))

        return StepsPass()


PipelineLike = Pipeline | Mapping[str, Any] | str | os.PathLike[str]


def as_pipeline(pipeline: PipelineLike) -> Pipeline:
    return Pipeline.from_file(pipeline) if isinstance(pipeline, str | os.PathLike) else Pipeline.parse(pipeline)
