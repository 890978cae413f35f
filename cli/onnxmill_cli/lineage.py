"""`onnxmill lineage`."""

from typing import Annotated

import typer

import onnxmill
from onnxmill_cli.activity import activity
from onnxmill_cli.parameters import CLIENT_PANEL, AsJson, Url
from onnxmill_cli.terminal import print_json, show
from onnxmill_cli.views.lineages import lineage_blocks

app = typer.Typer()


@app.command(rich_help_panel=CLIENT_PANEL, epilog="Example: onnxmill lineage model.onnx")
def lineage(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A local file, which is only hashed, or a digest (sha256:...).")
    ],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show where a model came from, and what was made from it."""
    with onnxmill.Client(url) as client, activity("Looking it up"):
        found = client.lineage(model)
    if as_json:
        print_json(found)
    else:
        show(*lineage_blocks(found))
