"""`onnxmill inspect` and `onnxmill diff`."""

from typing import Annotated

import typer

from service.cli.activity import activity
from service.cli.parameters import LOCAL_PANEL, AsJson, Model
from service.cli.terminal import print_json, show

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
        from onnxmill.inspection import inspect_model
        from service.cli.views.inspections import inspection_blocks

        inspection = inspect_model(model, search)
    if as_json:
        print_json(inspection)
    else:
        show(*inspection_blocks(inspection))
