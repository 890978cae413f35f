"""`onnxmill inspect` and `onnxmill diff`."""

from pathlib import Path
from typing import Annotated

import typer

from onnxmill_cli.activity import activity
from onnxmill_cli.parameters import LOCAL_PANEL, AsJson, Model, refuse_uri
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
