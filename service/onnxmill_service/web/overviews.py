"""The pages of batches, triggers and lineage."""

from typing import get_args

from fastapi import Request, Response

from onnxmill.core.schemas.jobs import State
from onnxmill_service.api import batches, jobs, lineage, triggers
from onnxmill_service.api.dependencies import TheService
from onnxmill_service.batches.queries import BatchFilter
from onnxmill_service.batches.reports import build_report
from onnxmill_service.jobs.queries import JobFilter, Paging
from onnxmill_service.web.charts import draw_lineage
from onnxmill_service.web.jobs import read_filter
from onnxmill_service.web.rendering import go_to, page_router, render
from onnxmill_service.web.sessions import Operator, Visitor

DELIVERIES_SHOWN = 10
ROWS_SHOWN = 100

router = page_router()


@router.get("/batches")
def batches_page(request: Request, service: TheService, permissions: Visitor) -> Response:
    page = batches.list_batches(read_filter(request, BatchFilter), service, permissions)
    return render(request, "batches.html", page=page, states=get_args(State))


@router.get("/batches/{batch_id}")
def batch_page(request: Request, batch_id: str, service: TheService, permissions: Visitor) -> Response:
    batch = batches.read_batch(service, permissions, batch_id)
    with service.database.read() as connection:
        report = build_report(connection, batch, None if batch.dry_run else "failed")
    page = jobs.list_jobs(read_filter(request, JobFilter).model_copy(update={"batch": batch.id}), service, permissions)
    planned = report.rows[:ROWS_SHOWN] if batch.dry_run else []
    job_ids = {row.source: row.job_id for row in report.rows}
    return render(request, "batch.html", batch=batch, report=report, page=page, planned=planned, job_ids=job_ids)


@router.get("/batches/{batch_id}/report.csv")
def batch_report(batch_id: str, service: TheService, permissions: Visitor) -> object:
    return batches.get_batch_report(batch_id, service, permissions, format="csv")


@router.post("/batches/{batch_id}/cancel")
def cancel(batch_id: str, service: TheService, permissions: Operator) -> Response:
    return go_to(f"/batches/{batches.cancel_batch(batch_id, service, permissions).id}")


@router.post("/batches/{batch_id}/retry")
def retry(batch_id: str, service: TheService, permissions: Operator) -> Response:
    return go_to(f"/batches/{batches.retry_batch(batch_id, service, permissions).id}")


@router.get("/triggers")
def triggers_page(request: Request, service: TheService, permissions: Visitor) -> Response:
    page = triggers.list_triggers(read_filter(request, Paging), service, permissions)
    latest = {
        trigger.name: triggers.list_deliveries(trigger.name, Paging(limit=DELIVERIES_SHOWN), service, permissions).items
        for trigger in page.items
    }
    return render(request, "triggers.html", page=page, deliveries=latest)


@router.post("/triggers/{name}/rescan")
def rescan(name: str, service: TheService, permissions: Operator) -> Response:
    return go_to(f"/batches/{triggers.rescan_trigger(name, service, permissions, Response()).id}")


@router.get("/models/{digest}")
def lineage_page(request: Request, digest: lineage.Digest, service: TheService, permissions: Visitor) -> Response:
    found = lineage.get_lineage(digest, service, permissions)
    return render(request, "lineage.html", lineage=found, drawing=draw_lineage(found))
