"""The list of jobs, and one job."""

from typing import TypeVar, get_args

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from onnxmill.core.options import describe_problems
from onnxmill.core.schemas.jobs import State
from onnxmill_service.api import jobs, lineage
from onnxmill_service.api.dependencies import TheService
from onnxmill_service.errors import InvalidRequest
from onnxmill_service.jobs.queries import JobFilter, Paging
from onnxmill_service.web import charts
from onnxmill_service.web.rendering import go_to, page_router, render
from onnxmill_service.web.sessions import Operator, Visitor

router = page_router()

Filter = TypeVar("Filter", bound=Paging)


def read_filter(request: Request, kind: type[Filter]) -> Filter:
    """A form sends its empty fields too."""
    given = {name: value.strip() for name, value in request.query_params.items() if name in kind.model_fields}
    fields = {name: value.split(",") if name == "label" else value for name, value in given.items() if value}
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InvalidRequest(describe_problems(error.errors())) from None


@router.get("/")
def jobs_page(request: Request, service: TheService, permissions: Visitor) -> Response:
    page = jobs.list_jobs(read_filter(request, JobFilter), service, permissions)
    return render(request, "jobs.html", page=page, states=get_args(State))


@router.get("/jobs/{job_id}")
def job_page(request: Request, job_id: str, service: TheService, permissions: Visitor) -> Response:
    job = jobs.read_job(service, permissions, job_id)
    operators = charts.operator_bars(job.result.report) if job.result else []
    return render(request, "job.html", job=job, timeline=charts.timeline_bars(job), operators=operators)


@router.post("/jobs/{job_id}/cancel")
def cancel(job_id: str, service: TheService, permissions: Operator) -> Response:
    return go_to(f"/jobs/{jobs.cancel_job(job_id, service, permissions).id}")


@router.post("/jobs/{job_id}/retry")
def retry(job_id: str, service: TheService, permissions: Operator) -> Response:
    return go_to(f"/jobs/{jobs.retry_job(job_id, service, permissions).id}")


@router.get("/jobs/{job_id}/result/{name:path}")
def download(job_id: str, name: str, service: TheService, permissions: Visitor) -> Response:
    return jobs.download_file(job_id, name, service, permissions)


@router.get("/jobs/{job_id}/provenance")
def provenance(job_id: str, service: TheService, permissions: Visitor) -> Response:
    return JSONResponse(lineage.get_provenance(job_id, service, permissions))
