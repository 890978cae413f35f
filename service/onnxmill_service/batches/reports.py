"""A batch's report: a row for each model, as objects or as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Connection, select

from onnxmill.core.schemas.batches import Batch, BatchReport, BatchRow
from onnxmill.core.schemas.jobs import JobError, State
from onnxmill_service.batches.causes import group_failures
from onnxmill_service.batches.tables import planned_models
from onnxmill_service.jobs.endings import JobRow
from onnxmill_service.jobs.tables import jobs
from onnxmill_service.provenance.tables import provenance

JOBS_AT_A_TIME = 500
"""Each comes with its run's whole report, of which a row keeps little."""

_job, _result = jobs.c, provenance.c
_JOBS = select(
    *_job["number", "id", "source", "destination", "state", "error", "started_at", "finished_at"],
    *_result["source_digest", "result_digest", "cached", "report"],
).outerjoin_from(jobs, provenance, _result.job_id == _job.id)
_NOT_TEXT_TO_A_SPREADSHEET = re.compile(r"[\s=+\-@]|\d+(e\d+)?$")


def build_report(connection: Connection, batch: Batch, state: State | None = None) -> BatchReport:
    """`state` narrows the rows, and not the failures."""
    failed = select(_job.source, _job.error).where(_job.batch_id == batch.id, _job.state == "failed")
    errors = connection.execute(failed.order_by(_job.number))
    failures = group_failures((source, JobError.model_validate(error)) for source, error in errors)
    # Plans are read first, so that a model that becomes a job meanwhile is not missed.
    planned = [] if state else _planned_rows(connection, batch)
    rows = {job.source: _as_row(job) for job in _read_jobs(connection, batch, state)}
    still_planned = [row for row in planned if row.source not in rows]
    return BatchReport(batch=batch, failures=failures, rows=[*rows.values(), *still_planned])


def _planned_rows(connection: Connection, batch: Batch) -> list[BatchRow]:
    models = planned_models.c
    query = select(models.source, models.destination).where(models.batch_id == batch.id).order_by(models.number)
    return [BatchRow(source=source, destination=place, state="planned") for source, place in connection.execute(query)]


def _read_jobs(connection: Connection, batch: Batch, state: State | None) -> Iterator[JobRow]:
    query = _JOBS.where(_job.batch_id == batch.id).order_by(_job.number).limit(JOBS_AT_A_TIME)
    if state:
        query = query.where(_job.state == state)
    after = 0
    while page := connection.execute(query.where(_job.number > after)).all():
        yield from page
        after = page[-1].number


def _as_row(job: JobRow) -> BatchRow:
    fields = {"job_id": job.id, "source": job.source, "destination": job.destination, "state": job.state}
    if job.started_at and job.finished_at:
        fields["seconds"] = round((job.finished_at - job.started_at).total_seconds(), 3)
    if job.error:
        fields |= {f"error_{name}": job.error[name] for name in ("code", "step", "message")}
    if job.report:
        fields |= {"cached": job.cached, "source_digest": job.source_digest, "digest": job.result_digest}
        fields |= _findings(job.report)
    return BatchRow.model_validate(fields)


def _findings(report: dict[str, Any]) -> dict[str, Any]:
    findings = {"level": report["verification"]["level"], "level_reason": report["verification"]["reason"]}
    for moment in ("before", "after"):
        model = report[moment]
        findings[f"opset_{moment}"] = model["opsets"].get("ai.onnx")
        findings[f"nodes_{moment}"], findings[f"bytes_{moment}"] = model["nodes"], model["bytes"]
    return findings


def as_csv(rows: Iterable[BatchRow]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(BatchRow.model_fields)
    writer.writerows([_cell(value) for _, value in row] for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel takes it for the system's own encoding


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT_TO_A_SPREADSHEET.match(value) else value
