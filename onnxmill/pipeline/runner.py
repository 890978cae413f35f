"""Runs a pipeline on a model's files: load, transform, save, verify."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import onnx_ir as ir

from onnxmill.core.manifest import SavedFiles
from onnxmill.core.report import Report, StepReport
from onnxmill.files.loading import load_with_size
from onnxmill.files.saving import move_into_place, staging_path
from onnxmill.files.summary import summarize
from onnxmill.files.writing import write_model
from onnxmill.pipeline.document import Pipeline, PipelineLike, as_pipeline
from onnxmill.runtimes.children import start_early
from onnxmill.steps.contract import StepContext, blame, perform
from onnxmill.verify.history import History
from onnxmill.verify.verifier import verify

Stage = Literal["load", "transform", "save", "verify"]
Progress = Callable[[Stage, int | None], object]


class Outcome(NamedTuple):
    report: Report
    files: SavedFiles


def run(
    pipeline: PipelineLike,
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    progress: Progress | None = None,
) -> Report:
    """Apply a pipeline (a `Pipeline`, a dict or a file's path) to the model at `source`.

    The result reaches `output` only once it is verified. `progress` is called as each stage begins, with the stage
    and, for `transform`, the index of the step.
    """
    pipeline = as_pipeline(pipeline)
    with staging_path(Path(output)) as staged:
        report, files = transform(pipeline, Path(source), staged, progress=progress)
        move_into_place(files, staged, Path(output))
    return report


def transform(
    pipeline: Pipeline,
    source: Path,
    output: Path,
    *,
    known_sha256: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Save the result at `output`, which is scratch space, and verify it there."""
    progress = progress or (lambda stage, step: None)
    if pipeline.verify.level not in ("none", "structure"):
        start_early()
    progress("load", None)
    model, source_size = load_with_size(source)
    before, history = summarize(model, source_size), History(model, pipeline.verify)
    steps = _apply_steps(pipeline, model, history, progress)
    progress("save", None)
    files = write_model(model, output, pipeline.save, known_sha256 or {})
    after = summarize(model, files.size)
    del model
    progress("verify", None)
    verification = verify(source, output, pipeline.verify, history)
    return Outcome(Report(steps=steps, verification=verification, before=before, after=after), files)


def _apply_steps(pipeline: Pipeline, model: ir.Model, history: History, progress: Progress) -> list[StepReport]:
    reports = []
    for index, step in enumerate(pipeline.steps):
        progress("transform", index)
        history.begin(model)
        report, claim = perform(step, model, StepContext(verify=pipeline.verify, claims=tuple(history.claims)))
        if pipeline.verify.level != "none":
            with blame(step):
                step.check(model, report)
        history.record(model, step.type, claim, changed=report.changed)
        reports.append(report)
    history.finish()
    return reports
