"""Follows a job or a batch to its end."""

from pathlib import Path
from typing import TypeVar

import typer

import onnxmill
from onnxmill.core.schemas.batches import Batch
from onnxmill.core.schemas.jobs import FINAL_STATES, Job
from onnxmill_cli.activity import Activity, activity
from onnxmill_cli.terminal import console, print_error, text
from onnxmill_cli.views.batches import tally

WAITING = "Waiting for a worker"

Work = TypeVar("Work", Job, Batch)


def follow(client: "onnxmill.Client", work: Work) -> Work:
    """Show the progress, and return the job or batch once it has ended, well or not."""
    with activity(WAITING) as now:

        def update(latest: Work) -> None:
            nonlocal work
            work = latest
            _show_progress(now, work)

        try:
            client.wait(work, progress=update)
        except (onnxmill.Error, KeyboardInterrupt):
            if work.state not in FINAL_STATES:
                command = f"onnxmill {'jobs' if isinstance(work, Job) else 'batches'} {work.id} --wait"
                console(stderr=True).print(text(f"The work goes on. To follow it: {command}"))
                raise
    return work


def _show_progress(now: Activity, work: Job | Batch) -> None:
    if isinstance(work, Batch):
        ended = work.counts.succeeded + work.counts.failed + work.counts.cancelled
        now.update(f"Listing: {work.total:,} found" if work.listing else tally(work).plain, ended, work.total or 1)
    elif work.progress and work.progress.stage != "waiting":
        now.stage(work.progress.stage, work.progress.step, [step["type"] for step in work.pipeline["steps"]])
    elif work.state == "queued":
        now.update((work.progress and work.progress.message) or WAITING)


def fetch(client: "onnxmill.Client", work: Job | Batch, output: Path) -> Path:
    with activity("Downloading") as now:
        return client.download(work, output, progress=now.downloading)


def exit_if_unsuccessful(work: Job | Batch, as_json: bool) -> None:
    if work.error and not as_json:
        print_error(work.error.code, work.error.message, work.error.step)
    if work.state in ("failed", "cancelled"):
        raise typer.Exit(1)
