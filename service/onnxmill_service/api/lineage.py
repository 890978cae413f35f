"""The routes that read the provenance."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response

from onnxmill.core.schemas.jobs import Job
from onnxmill.core.schemas.lineage import Lineage
from onnxmill_service.api.dependencies import IdempotencyKey, Reader, Submitter, TheService
from onnxmill_service.api.jobs import read_job
from onnxmill_service.api.problems import problems
from onnxmill_service.jobs.queries import get_job
from onnxmill_service.provenance.lineage import find_lineage
from onnxmill_service.provenance.queries import record_of
from onnxmill_service.provenance.replays import submit_replay

router = APIRouter(tags=["Lineage"])

Digest = Annotated[
    str, Path(pattern=r"^(sha256:)?[0-9a-fA-F]{64}$", description="A model's digest, with or without `sha256:`.")
]


@router.get("/models/{digest}/lineage", responses=problems(404))
def get_lineage(digest: Digest, service: TheService, permissions: Reader) -> Lineage:
    """Return the jobs that led to a model, and those that started from it."""
    with service.database.read() as connection:
        return find_lineage(connection, permissions, f"sha256:{digest.removeprefix('sha256:').lower()}")


@router.get("/jobs/{job_id}/provenance", responses=problems(404, 409))
def get_provenance(job_id: str, service: TheService, permissions: Reader) -> dict[str, Any]:
    """Return the in-toto Statement, with a SLSA v1 predicate, that the job wrote beside its result."""
    with service.database.read() as connection:
        return record_of(connection, get_job(connection, permissions, job_id)).statement


@router.post("/jobs/{job_id}/replay", status_code=202, responses=problems(404, 409, 429))
def replay_job(
    job_id: str, service: TheService, permissions: Submitter, response: Response, idempotency_key: IdempotencyKey = None
) -> Job:
    """Run a job again from its record, without the cache. The new job's `result.same_bytes` says how they compare."""
    replay_id = submit_replay(service, permissions, job_id, idempotency_key)
    response.headers["Location"] = f"/v1/jobs/{replay_id}"
    return read_job(service, permissions, replay_id)
