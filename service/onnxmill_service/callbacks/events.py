"""What the callback of a job or a batch says."""

from typing import Any

from sqlalchemy import Connection, Row

from onnxmill_service.batches.queries import batch_by_id
from onnxmill_service.callbacks.outbox import add_callback
from onnxmill_service.provenance.records import Record

MAX_MESSAGE_CHARACTERS = 2000  # the standard asks for bodies under 20 kB


def announce_job(connection: Connection, job: Row[*tuple[Any, ...]], record: Record | None) -> None:
    """Queue the callback of a job that has just ended, if it has one. A batch has one for all its jobs."""
    if job.batch_id or not (url := job.options.get("callback_url")):
        return
    data = {"id": job.id, "state": job.state, "source": job.source, "labels": job.options["labels"]}
    data["error"] = _brief(job.error)
    data["result"] = record and {
        "uri": job.destination,
        "digest": record.result_digest,
        "cached": record.cached,
        "verification": record.report.verification.level,
    }
    add_callback(connection, url, "job", data)


def announce_batch(connection: Connection, batch_id: str) -> None:
    batch = batch_by_id(connection, batch_id)
    if batch.callback_url:
        data = batch.model_dump(include={"id", "state", "source", "destination", "labels", "total", "counts", "levels"})
        add_callback(connection, batch.callback_url, "batch", data | {"error": _brief(batch.model_dump()["error"])})


def _brief(error: dict[str, Any] | None) -> dict[str, Any] | None:
    return error and {
        "code": error["code"],
        "message": error["message"][:MAX_MESSAGE_CHARACTERS],
        "step": error["step"],
    }
