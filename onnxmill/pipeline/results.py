"""The results of one run: the pipeline's own, its variants, and the parts of either. They are saved as one set."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from onnxmill.core.errors import Error
from onnxmill.core.manifest import SavedFiles, name_beside
from onnxmill.core.options import SaveOptions
from onnxmill.core.report import FurtherResult, ModelSummary, StepReport
from onnxmill.files.summary import summarize
from onnxmill.files.writing import write_models
from onnxmill.shapes.declared import declared_shape
from onnxmill.verify.history import History


@dataclass
class Branch:
    """The shared steps, or those of one variant."""

    name: str | None
    model: ir.Model | None
    """None once it is saved, to free its memory."""
    history: History
    steps: list[StepReport]

    def path(self, output: Path, part: str | None = None) -> Path:
        name = self.result_name(part)
        return output.with_name(name_beside(output.name, name)) if name else output

    def result_name(self, part: str | None = None) -> str:
        return ".".join(filter(None, (self.name, part)))


@dataclass
class SavedSet:
    files: dict[str, SavedFiles]
    """By each result's name. The pipeline's own has the empty one."""
    summaries: dict[str, ModelSummary]

    def further_results(self, branches: Sequence[Branch]) -> list[FurtherResult]:
        variants = {branch.name: branch for branch in branches}
        return [
            FurtherResult(
                name=name,
                kind="variant" if name in variants else "part",
                file=files.graph.name,
                steps=variants[name].steps if name in variants else [],
                after=self.summaries[name],
            )
            for name, files in self.files.items()
            if name
        ]


def save_all(
    branches: Sequence[Branch], output: Path, options: SaveOptions, known_sha256: Mapping[str, str]
) -> SavedSet:
    models: dict[str, tuple[Path, ir.Model]] = {}
    for branch in branches:
        if branch.model is not None:
            models[branch.result_name()], branch.model = (branch.path(output), branch.model), None
        wiring = branch.history.claims[-1].wiring if branch.steps else None
        for member, part in wiring.parts() if wiring else ():
            member.model = path = branch.path(output, member.name)
            models[branch.result_name(member.name)] = path, part
    files = dict(zip(models, write_models(dict(models.values()), options, known_sha256), strict=True))
    return SavedSet(files, {name: summarize(model, files[name].size) for name, (_, model) in models.items()})


def input_names(model: ir.Model) -> Iterator[str]:
    """Yield the names by which `verify` may refer to the model's inputs and their axes."""
    for value in model.graph.inputs:
        yield value.name or ""
        sizes = enumerate(declared_shape(value) or ())
        yield from (size or f"{value.name}[{axis}]" for axis, size in sizes if not isinstance(size, int))


@contextlib.contextmanager
def in_variant(name: str | None) -> Iterator[None]:
    """Say in any error that is raised inside which variant it is about."""
    try:
        yield
    except Error as error:
        if name is not None:
            error.message, error.details["variant"] = f"In the variant {name!r}: {error.message}", name
            error.args = (error.message,)
        raise
