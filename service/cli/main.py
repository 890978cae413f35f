"""The entry point. A command imports what it needs when it runs, so that `--help` loads no engine."""

import sys

import typer

from onnxmill.errors import Error
from service.cli import keys, serving

app = typer.Typer(
    help="Transform ONNX models, verify each result against its source, and record where it came from.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(serving.app)
app.add_typer(keys.app, name="keys")


def main() -> None:
    try:
        app()
    except Error as error:
        sys.exit(f"{error.code}: {error.message}")
