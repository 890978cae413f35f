"""`onnxmill submit` and `onnxmill jobs`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import onnxmill
from onnxmill.core.schemas.jobs import Job, State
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
from onnxmill_cli.views.jobs import job_blocks, job_table
from onnxmill_cli.views.parts import wrote

app = typer.Typer()

Download = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", callback=refuse_uri, help="Download the result to this .onnx file, or into this folder."
    ),
]


@app.command(rich_help_panel=CLIENT_PANEL, epilog="Example: onnxmill submit pipeline.yaml in.onnx -o out.onnx")
def submit(
    pipeline: PipelineName,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A URI, or a local file, which is uploaded.")],
    output: Download = None,
    destination: Annotated[
        str | None, typer.Option(metavar="URI", help="Where to publish, if not in the service's store.")
    ] = None,
    source_version_id: Annotated[str | None, typer.Option(metavar="ID", help="The S3 version of the source.")] = None,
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
    """Send a job to the service, and wait for it."""
    at_most_one({"--output": output, "--no-wait": no_wait})
    labels = label_pairs(label)
    with onnxmill.Client(url) as client:
        with activity("Submitting") as now:
            job = client.submit(
                pipeline,
                source,
                source_version_id=source_version_id,
                destination=destination,
                overwrite=overwrite,
                copy=copy,
                labels=labels,
                timeout_seconds=timeout,
                callback_url=callback_url,
                cache=not no_cache,
                progress=now.uploading,
            )
        _conclude(client, job if no_wait else follow(client, job), output, as_json)


@app.command(rich_help_panel=CLIENT_PANEL, epilog="Example: onnxmill jobs --state failed --label team=search")
def jobs(
    job_id: Annotated[str | None, typer.Argument(metavar="JOB", help="A job's id. Leave it out for a list.")] = None,
    state: Annotated[State | None, typer.Option(metavar="NAME", help=f"List only jobs that are {STATES}.")] = None,
    source: Annotated[
        str | None, typer.Option(metavar="URI", help="List only jobs of this source, or prefix if it ends in /.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="List only jobs with this label.")
    ] = None,
    batch: Annotated[str | None, typer.Option(metavar="ID", help="List only this batch's jobs.")] = None,
    limit: Limit = 20,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for JOB to end.")] = False,
    output: Download = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel JOB.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Queue JOB again, if it failed or was cancelled.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List jobs, or show, download, cancel or retry one."""
    has_filter = state or source or label or batch
    check_actions("JOB", job_id, has_filter=has_filter, cancels=cancel, goes_on=retry or wait or output)
    labels = label_pairs(label)
    with onnxmill.Client(url) as client:
        if job_id is None:
            found = client.list_jobs(state=state, source=source, labels=labels, batch=batch)
            _list(list(islice(found, limit)), as_json)
        elif cancel:
            _show(client.cancel(job_id), as_json)
        else:
            job = client.retry(job_id) if retry else client.get_job(job_id)
            _conclude(client, follow(client, job) if wait or output else job, output, as_json)


def _conclude(client: "onnxmill.Client", job: Job, output: Path | None, as_json: bool) -> None:
    _show(job, as_json, fetch(client, job, output) if output and job.result else None)
    exit_if_unsuccessful(job, as_json)


def _show(job: Job, as_json: bool, written: Path | None = None) -> None:
    if as_json:
        print_json(job)
    else:
        show(*job_blocks(job), wrote(written))


def _list(found: list[Job], as_json: bool) -> None:
    if as_json:
        print_json({"items": found})
    else:
        show(job_table(found) if found else text("No jobs."))
