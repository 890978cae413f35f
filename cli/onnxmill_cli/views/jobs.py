"""One job in full, and many in a table."""

from datetime import datetime

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from onnxmill.core.phrases import duration
from onnxmill.core.schemas.jobs import Job
from onnxmill_cli.terminal import table, text, unbroken_fields, whole
from onnxmill_cli.views.reports import level, report_blocks

STATE_STYLES = {"queued": "dim", "running": "cyan", "succeeded": "green", "failed": "red", "cancelled": "yellow"}


def state(name: str) -> Text:
    return text((name, STATE_STYLES[name]))


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def job_blocks(job: Job) -> list[RenderableType | None]:
    about = [
        ("Job", text(job.id, " ") + job_state(job)),
        ("Batch", job.batch_id),
        ("Pipeline", job.pipeline_name),
        ("Labels", ", ".join(f"{name}={value}" for name, value in job.labels.items())),
        ("Source", job.source),
        ("Result", job.result.uri if job.result else None),
        ("Digest", job.result.digest if job.result else None),
    ]
    return [*(report_blocks(job.result.report) if job.result else []), unbroken_fields(about)]


def job_state(job: Job) -> Text:
    return state(job.state) + text(_circumstances(job))


def _circumstances(job: Job) -> str:
    if job.started_at and job.finished_at:
        cached = ", from the cache" if job.result and job.result.cached else ""
        return f" after {duration((job.finished_at - job.started_at).total_seconds())}{cached}"
    return f": {job.progress.message or job.progress.stage}" if job.progress else ""


def job_table(jobs: list[Job]) -> Table:
    rows = [(job.id, local_time(job.created_at), job.source.rpartition("/")[2], _outcome(job)) for job in jobs]
    return table([whole("Job"), whole("Sent"), "Model", whole("Outcome")], rows)


def _outcome(job: Job) -> Text:
    if job.result:
        return level(job.result.report.verification.level)
    return text((job.error.code, "red")) if job.state == "failed" and job.error else state(job.state)
