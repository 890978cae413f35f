"""`onnxmill run` and `onnxmill schema`."""

from pathlib import Path
from typing import Annotated

import typer

from onnxmill.pipeline.document import Pipeline
from onnxmill_cli.activity import activity
from onnxmill_cli.parameters import LOCAL_PANEL, AsJson, Model, Output
from onnxmill_cli.terminal import present, print_json, wrote
from onnxmill_cli.views.reports import report_blocks

app = typer.Typer()


@app.command(rich_help_panel=LOCAL_PANEL, epilog="Example: onnxmill run pipeline.yaml in.onnx -o out.onnx")
def run(
    pipeline: Annotated[Path, typer.Argument(metavar="PIPELINE", help="A YAML or JSON file.")],
    model: Model,
    output: Output,
    as_json: AsJson = False,
) -> None:
    """Run a pipeline on a model, and verify the result."""
    run_pipeline(Pipeline.from_file(pipeline), model, output, as_json)


def run_pipeline(pipeline: Pipeline, source: Path, output: Path, as_json: bool) -> None:
    step_types = [step.type for step in pipeline.steps]
    with activity("Starting") as now:
        from onnxmill.pipeline import runner

        report = runner.run(
            pipeline,
            source,
            output,
            progress=lambda stage, step: now.stage(stage, step, step_types),
            activity=now.detail,
        )
    present(
        report,
        lambda: [*report_blocks(report), wrote(output, *(output.with_name(r.file) for r in report.results))],
        as_json,
    )


@app.command(rich_help_panel=LOCAL_PANEL, epilog="Example: onnxmill schema > pipeline.schema.json")
def schema(as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True) -> None:
    """Print the JSON Schema of a pipeline, for editors."""
    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **Pipeline.model_json_schema()})
