"""`onnxmill inspect`, `onnxmill diff` and `onnxmill compare`."""

from pathlib import Path
from typing import Annotated

import typer

from onnxmill_cli.activity import activity
from onnxmill_cli.parameters import (
    LOCAL_PANEL,
    AsJson,
    ClassAxis,
    JudgedOutputs,
    Limits,
    Model,
    SampleOptions,
    budget_of,
    refuse_uri,
)
from onnxmill_cli.terminal import present

app = typer.Typer()


@app.command(rich_help_panel=LOCAL_PANEL, epilog="Example: onnxmill inspect in.onnx --search layer.2/output")
def inspect(
    model: Model,
    search: Annotated[
        str | None,
        typer.Option(
            "--search",
            "-s",
            metavar="TEXT",
            help="List tensors, with shapes: by part of a name, a glob or an operator.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Describe a model, or search its tensors."""
    with activity("Reading"):
        from onnxmill.inspection.description import inspect_model
        from onnxmill_cli.views.models import inspection_blocks

        inspection = inspect_model(model, search)
    present(inspection, lambda: inspection_blocks(inspection), as_json)


@app.command(rich_help_panel=LOCAL_PANEL, epilog="Example: onnxmill diff in.onnx out.onnx")
def diff(
    before: Annotated[Path, typer.Argument(metavar="A", callback=refuse_uri, help="The model before.")],
    after: Annotated[Path, typer.Argument(metavar="B", callback=refuse_uri, help="The model after.")],
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Show about this many changes of each kind.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Show what changed in the interface, nodes and weights."""
    with activity("Comparing"):
        from onnxmill.inspection.difference import diff_models
        from onnxmill_cli.views.models import difference_blocks

        difference = diff_models(before, after)
    present(difference, lambda: difference_blocks(difference, limit), as_json)


@app.command(rich_help_panel=LOCAL_PANEL, epilog="Example: onnxmill compare in.onnx out.onnx --budget cosine=0.999")
def compare(
    reference: Annotated[Path, typer.Argument(metavar="A", callback=refuse_uri, help="The model that is right.")],
    other: Annotated[Path, typer.Argument(metavar="B", callback=refuse_uri, help="The model to judge.")],
    samples: SampleOptions = None,
    limits: Limits = None,
    judged: JudgedOutputs = None,
    axis: ClassAxis = None,
    as_json: AsJson = False,
) -> None:
    """Measure how far one model's outputs are from another's. Exits with 1 if that is past the budget."""
    budget = budget_of(limits, judged, axis)
    with activity("Running both models"):
        from onnxmill.inspection import comparing
        from onnxmill_cli.views.accuracy import comparison_blocks

        comparison = comparing.compare(reference, other, samples=samples or (), budget=budget)
    present(comparison, lambda: comparison_blocks(comparison), as_json)
    if not comparison.within_budget:
        raise typer.Exit(1)
