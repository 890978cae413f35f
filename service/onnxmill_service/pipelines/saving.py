"""Adds a version to a saved pipeline."""

from sqlalchemy import Connection

from onnxmill.core.schemas.pipelines import SavedPipeline
from onnxmill.pipeline.document import Pipeline
from onnxmill_service.access.callers import Caller, Permissions
from onnxmill_service.database.columns import Now
from onnxmill_service.database.connections import upsert
from onnxmill_service.errors import Forbidden
from onnxmill_service.jobs.accepting import sample_uris, store_pipeline
from onnxmill_service.pipelines.queries import find_version, get_pipeline
from onnxmill_service.pipelines.tables import saved_pipelines


def save_pipeline(
    connection: Connection, permissions: Permissions, name: str, pipeline: Pipeline
) -> tuple[SavedPipeline, bool]:
    """Return the version that holds the pipeline, and whether it is new. The newest is not saved twice in a row."""
    sample_uris(permissions, pipeline)
    digest = store_pipeline(connection, pipeline)
    while True:  # again if another request takes the version number first
        newest = find_version(connection, name)
        if newest and newest.digest == digest:
            return newest, False
        if newest:
            _check_owner(connection, permissions.caller, name)
        version = newest.version + 1 if newest else 1
        adding = upsert(connection, saved_pipelines).values(
            name=name, version=version, digest=digest, saved_by=permissions.caller.name, saved_at=Now()
        )
        if connection.scalar(adding.on_conflict_do_nothing().returning(saved_pipelines.c.number)):
            return get_pipeline(connection, f"{name}@{version}"), True


def _check_owner(connection: Connection, caller: Caller, name: str) -> None:
    """A new version changes what other keys' jobs and triggers run."""
    owner = get_pipeline(connection, f"{name}@1").saved_by
    if caller.role != "admin" and caller.name != owner:
        raise Forbidden(f"Only the key {owner!r} or an admin key may change the pipeline {name!r}. Use another name.")
