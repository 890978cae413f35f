"""`onnxmill submit` and `onnxmill jobs`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import onnxmill
from onnxmill.answers.jobs import FINAL_STATES, Job, State
from service.cli.activity import Activity, activity
from service.cli.parameters import (
    CLIENT_PANEL,
    AsJson,
    Copy,
    Labels,
    Overwrite,
    PipelineName,
    Timeout,
    Url,
    at_most_one,
    label_pairs,
    refuse_uri,
)
from service.cli.terminal import console, print_error, print_json, show, text
from service.cli.views.jobs import job_blocks, job_table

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
        str | None, typer.Option(show_default="the service's store", help="The URI to publish the result at.")
    ] = None,
    overwrite: Overwrite = False,
    copy: Copy = None,
    label: Labels = None,
    timeout: Timeout = None,
    source_version_id: Annotated[str | None, typer.Option(help="The S3 version of the source.")] = None,
    wait: Annotated[bool, typer.Option(help="Wait for the job to end.")] = True,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Send a job to the service, and wait for it."""
    at_most_one({"--output": output, "--no-wait": not wait})
    labels = label_pairs(label)
    with onnxmill.Client(url) as client:
        with activity("Submitting") as now:
            job = client.submit(
                pipeline,
                source,
                destination=destination,
                overwrite=overwrite,
                copy=copy or [],
                labels=labels,
                timeout_seconds=timeout,
                source_version_id=source_version_id,
                progress=now.uploading,
            )
        _conclude(client, follow(client, job) if wait else job, output, as_json)


@app.command(rich_help_panel=CLIENT_PANEL, epilog="Example: onnxmill jobs --state failed --label team=search")
def jobs(
    job_id: Annotated[str | None, typer.Argument(metavar="[JOB]", help="A job's id. Leave it out for a list.")] = None,
    state: Annotated[State | None, typer.Option(help="List only jobs in this state.")] = None,
    source: Annotated[str | None, typer.Option(help="List only jobs of this URI, or prefix ending in /.")] = None,
    label: Labels = None,
    batch: Annotated[str | None, typer.Option(help="List only this batch's jobs.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="List at most this many, the newest first.")] = 20,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for JOB to end.")] = False,
    output: Download = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel JOB.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Queue JOB again, if it failed or was cancelled.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List jobs, or show, download, cancel or retry one."""
    at_most_one({"JOB": job_id, "a filter": state or source or label or batch})
    at_most_one({"--cancel": cancel, "--retry, --wait or --output": retry or wait or output})
    if job_id is None and (wait or output or cancel or retry):
        raise typer.BadParameter("say which job, as in `onnxmill jobs JOB --wait`.")
    labels = label_pairs(label)
    with onnxmill.Client(url) as client:
        if job_id is None:
            found = client.jobs(state=state, source=source, labels=labels, batch=batch)
            _list(list(islice(found, limit)), as_json)
        elif cancel:
            _show(client.cancel(job_id), as_json)
        else:
            job = client.retry(job_id) if retry else client.job(job_id)
            _conclude(client, follow(client, job) if wait or output else job, output, as_json)


def follow(client: "onnxmill.Client", job: Job) -> Job:
    """Show a job's progress until it ends, well or not."""
    with activity("Waiting for a worker") as now:

        def update(latest: Job) -> None:
            nonlocal job
            job = latest
            _show_progress(now, job)

        try:
            client.wait(job, progress=update)
        except (onnxmill.Error, KeyboardInterrupt):
            if job.state not in FINAL_STATES:
                console(stderr=True).print(text(f"The job goes on. To follow it: onnxmill jobs {job.id} --wait"))
                raise
    return job


def _show_progress(now: Activity, job: Job) -> None:
    if job.progress and job.progress.stage != "waiting":
        now.stage(job.progress.stage, job.progress.step, [step["type"] for step in job.pipeline["steps"]])
    elif job.state == "queued":
        now.update((job.progress and job.progress.message) or "Waiting for a worker")


def _conclude(client: "onnxmill.Client", job: Job, output: Path | None, as_json: bool) -> None:
    written = None
    if output and job.result:
        with activity("Downloading") as now:
            written = client.download(job, output, progress=now.downloading)
    _show(job, as_json, written)
    if job.state in ("failed", "cancelled"):
        raise typer.Exit(1)


def _show(job: Job, as_json: bool, written: Path | None = None) -> None:
    if as_json:
        print_json(job)
        return
    show(*job_blocks(job), text("Wrote ", (str(written), "bold")) if written else None)
    if job.error:
        print_error(job.error.code, job.error.message, job.error.step)


def _list(found: list[Job], as_json: bool) -> None:
    if as_json:
        print_json({"items": found})
    else:
        show(job_table(found) if found else text("No jobs."))
