"""`onnxmill batch` and `onnxmill batches`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import onnxmill
from onnxmill.core.schemas.batches import Batch
from onnxmill.core.schemas.jobs import State
from onnxmill_cli.activity import activity
from onnxmill_cli.following import exit_if_unsuccessful, fetch, follow
from onnxmill_cli.parameters import (
    CLIENT_PANEL,
    STATES,
    AsJson,
    Callback,
    Copy,
    Labels,
    Limit,
    NoCache,
    NoWait,
    Overwrite,
    PipelineName,
    Timeout,
    Url,
    at_most_one,
    check_actions,
    label_pairs,
    refuse_uri,
)
from onnxmill_cli.terminal import print_json, show, text
from onnxmill_cli.views.batches import batch_blocks, batch_table
from onnxmill_cli.views.parts import wrote

app = typer.Typer()

Download = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FOLDER", callback=refuse_uri, help="Download the results into this folder."
    ),
]


@app.command(
    rich_help_panel=CLIENT_PANEL, epilog="Example: onnxmill batch pipeline.yaml s3://zoo/ --destination s3://tidy/"
)
def batch(
    pipeline: PipelineName,
    prefix: Annotated[
        str, typer.Argument(metavar="PREFIX", help="A URI prefix, or a local folder, whose models are uploaded.")
    ],
    output: Download = None,
    destination: Annotated[
        str | None,
        typer.Option(
            metavar="URI", help="A prefix that mirrors the source, or a template such as s3://repo/{stem}/1/model.onnx."
        ),
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="The models, if not *.onnx. Repeat for more.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Models to leave out. Repeat for more.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the models and destinations; run nothing.")] = False,
    overwrite: Overwrite = False,
    copy: Copy = None,
    label: Labels = None,
    timeout: Timeout = None,
    callback_url: Callback = None,
    no_cache: NoCache = False,
    no_wait: NoWait = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Run a pipeline on every model under a prefix."""
    at_most_one({"--output": output, "--no-wait": no_wait})
    at_most_one({"--output": output, "--dry-run": dry_run})
    labels = label_pairs(label)
    with onnxmill.Client(url) as client:
        with activity("Submitting") as now:
            sent = client.batch(
                pipeline,
                prefix,
                include=include or [],
                exclude=exclude or [],
                dry_run=dry_run,
                destination=destination,
                overwrite=overwrite,
                copy=copy,
                labels=labels,
                timeout_seconds=timeout,
                callback_url=callback_url,
                cache=not no_cache,
                progress=now.uploading,
            )
        _conclude(client, sent if no_wait else follow(client, sent), output, as_json)


@app.command(rich_help_panel=CLIENT_PANEL, epilog="Example: onnxmill batches --state running")
def batches(
    batch_id: Annotated[
        str | None, typer.Argument(metavar="BATCH", help="A batch's id. Leave it out for a list.")
    ] = None,
    state: Annotated[State | None, typer.Option(metavar="NAME", help=f"List only batches that are {STATES}.")] = None,
    limit: Limit = 20,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for BATCH to end.")] = False,
    output: Download = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel BATCH.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Queue its failed and cancelled jobs again.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List batches, or show, download, cancel or retry one."""
    check_actions("BATCH", batch_id, has_filter=state, cancels=cancel, goes_on=retry or wait or output)
    with onnxmill.Client(url) as client:
        if batch_id is None:
            _list(list(islice(client.list_batches(state=state), limit)), as_json)
            return
        found = client.get_batch(batch_id)
        if cancel:
            _show(client, client.cancel(found), as_json)
        else:
            found = client.retry(found) if retry else found
            _conclude(client, follow(client, found) if wait or output else found, output, as_json)


def _conclude(client: "onnxmill.Client", batch: Batch, output: Path | None, as_json: bool) -> None:
    has_results = batch.counts.succeeded and batch.state != "cancelled"
    _show(client, batch, as_json, fetch(client, batch, output) if output and has_results else None)
    exit_if_unsuccessful(batch, as_json)


def _show(client: "onnxmill.Client", batch: Batch, as_json: bool, written: Path | None = None) -> None:
    report = client.report(batch)
    if as_json:
        print_json({**report.batch.model_dump(), "failures": report.failures, "rows": report.rows})
    else:
        show(*batch_blocks(report), wrote(written))


def _list(found: list[Batch], as_json: bool) -> None:
    if as_json:
        print_json({"items": found})
    else:
        show(batch_table(found) if found else text("No batches."))
