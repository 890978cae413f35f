"""The entry point. A command imports what it needs when it runs, so that `--help` loads no engine."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from onnxmill.core.errors import Error
from onnxmill_cli import editing, models, pipelines, profiles, remote, serving, steps
from onnxmill_cli.terminal import console, how_to_reproduce, print_error, print_json

FAILED, INTERRUPTED = 1, 130

app = typer.Typer(
    help="Transform ONNX models, verify each result against its source, and record where it came from.",
    epilog="Example: onnxmill convert in.onnx --opset 13 -o out.onnx",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.add_typer(pipelines.app)
app.add_typer(steps.app)
app.add_typer(editing.app)
app.add_typer(models.app)
app.add_typer(profiles.app)
app.add_typer(remote.app)
app.add_typer(serving.app)
app.add_typer(serving.keys_app, name="keys", rich_help_panel=serving.PANEL)


class InvalidUsage(Error):
    code = "invalid_usage"


class Interrupted(Error):
    code = "interrupted"


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        typer.echo(f"onnxmill {version('onnxmill')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """Run a command and return its exit status."""
    # A command line that cannot be parsed must answer in JSON too, so this does not wait for the parser.
    as_json = "--json" in arguments
    try:
        status: int = app(arguments, prog_name="onnxmill", standalone_mode=False) or 0
    except typer.TyperException as mistake:
        if message := mistake.format_message():  # there is none when the help has been shown in its place
            command = getattr(getattr(mistake, "ctx", None), "command_path", "onnxmill")
            _report(InvalidUsage(f"{message}\nSee `{command} --help`."), as_json)
        return mistake.exit_code
    except Error as error:
        _report(error, as_json)
        return FAILED
    except Exception as fault:
        _report(Error(f"onnxmill met a fault of its own: {fault!r}. Please report it, with the traceback."), as_json)
        raise
    if status == INTERRUPTED and as_json:
        _report(Interrupted("The command was interrupted."), as_json)
    return status


def _report(error: Error, as_json: bool) -> None:
    if as_json:
        print_json({"error": error.to_dict()})
    else:
        print_error(error.code, error.message, error.step)
        if path := error.details.get("reproduction", {}).get("path"):
            console(stderr=True).print(how_to_reproduce(Path(path)), soft_wrap=True)
