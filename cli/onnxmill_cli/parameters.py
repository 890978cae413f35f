"""The arguments and options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

LOCAL_PANEL = "Work on local files"
CLIENT_PANEL = "Use a service"
STATES = "queued, running, succeeded, failed or cancelled"


def refuse_uri(path: Path | None) -> Path | None:
    """A `Path` would take `s3://zoo/a.onnx` for a file in a folder named `s3:`."""
    if path and len(path.parts) > 1 and path.parts[0].endswith(":"):
        raise typer.BadParameter("give a path on this machine. For URIs, use `onnxmill submit` and its --destination.")
    return path


Model = Annotated[
    Path, typer.Argument(metavar="MODEL", callback=refuse_uri, help="An ONNX file, with its weights beside it.")
]
Output = Annotated[
    Path, typer.Option("--output", "-o", callback=refuse_uri, help="Where the result goes, once it is verified.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else.")]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="The service. By default ONNXMILL_URL, or that of `up`."),
]
PipelineName = Annotated[
    str, typer.Argument(metavar="PIPELINE", help="A YAML or JSON file, or a saved pipeline's name, such as edge@3.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace other bytes at the destination.")]
Copy = Annotated[
    list[str] | None, typer.Option(metavar="GLOB", help="Carry along files beside the model. Repeat for more.")
]
Labels = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A job's label. Repeat for more.")]
Timeout = Annotated[float | None, typer.Option(metavar="SECONDS", help="How long the worker may spend on a job.")]
Callback = Annotated[str | None, typer.Option(metavar="URL", help="Where the service reports the end.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Do the work even if it has been done before.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Print the id and return, without waiting for the end.")]
Limit = Annotated[int, typer.Option(min=1, metavar="N", help="List at most this many, the newest first.")]


def pairs(items: list[str] | None, flag: str, example: str) -> dict[str, str]:
    """Read the values of a repeated `NAME=VALUE` option."""
    found: dict[str, str] = {}
    for item in items or []:
        name, equals, value = item.partition("=")
        if not (name and equals):
            raise typer.BadParameter(f"{item!r} should look like {example}.", param_hint=flag)
        if found.setdefault(name, value) != value:
            raise typer.BadParameter(f"{name!r} is given twice.", param_hint=flag)
    return found


def label_pairs(labels: list[str] | None) -> dict[str, str]:
    return pairs(labels, "--label", "team=search")


def at_most_one(given: Mapping[str, object]) -> None:
    if len(names := [name for name, value in given.items() if value]) > 1:
        raise typer.BadParameter(f"{names[0]} cannot be used with {names[1]}.")


def check_actions(argument: str, work_id: str | None, *, has_filter: object, cancels: object, goes_on: object) -> None:
    """For the commands that either list, or act on the one job or batch whose id is given."""
    at_most_one({argument: work_id, "a filter": has_filter})
    at_most_one({"--cancel": cancels, "--retry, --wait or --output": goes_on})
    if work_id is None and (cancels or goes_on):
        raise typer.BadParameter(f"say which {argument.lower()}, by its id.")
