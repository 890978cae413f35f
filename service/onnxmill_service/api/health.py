"""The routes for probes and scrapers. They need no key, and tell nothing of any one job."""

from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import select

from onnxmill.core.errors import Error
from onnxmill.core.schemas.base import Answer
from onnxmill_service.api.dependencies import ServiceDep
from onnxmill_service.api.problems import problems
from onnxmill_service.scheduling.metrics import JobMetrics
from onnxmill_service.stores.registry import store_for

router = APIRouter(tags=["Operation"])


class Health(Answer):
    status: Literal["ok"] = "ok"


class Readiness(Health):
    broker: Literal["ok", "unavailable"]
    store: Literal["ok", "unavailable"]


@router.get("/healthz")
async def health() -> Health:
    """Answer as long as the process runs."""
    return Health()


@router.get("/readyz", responses=problems(503))
def readiness(service: ServiceDep) -> Readiness:
    """Answer 200 if jobs can be accepted, which takes only the database. Without the rest they wait."""
    with service.database.read() as connection:
        connection.execute(select(1))
    store = service.settings.store_uri
    return Readiness(broker=_probe(service.broker.ping), store=_probe(lambda: store_for(store).ping(store)))


def _probe(ping: Callable[[], None]) -> Literal["ok", "unavailable"]:
    try:
        ping()
    except Error:
        return "unavailable"
    return "ok"


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}, **problems(503)})
def metrics(service: ServiceDep) -> Response:
    """Report on the whole deployment, in Prometheus's format."""
    return Response(generate_latest(JobMetrics(service.database)), media_type=CONTENT_TYPE_LATEST)
