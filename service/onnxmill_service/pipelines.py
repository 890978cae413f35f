"""Pipelines in SQL: each is stored once, and may be saved under a name, in versions that never change.

Every key may read all the saved ones.
"""

import hashlib
import re
from functools import lru_cache
from typing import Annotated, NamedTuple

import pydantic_core
from pydantic import BeforeValidator, Field
from sqlalchemy import ColumnElement, Connection, exists, select

from onnxmill.core.errors import InvalidPipeline, suggest
from onnxmill.core.schemas.base import Page
from onnxmill.core.schemas.pipelines import SavedPipeline
from onnxmill.pipeline.document import Pipeline
from onnxmill_service.access.callers import Caller, Permissions
from onnxmill_service.database.columns import Now
from onnxmill_service.database.connections import upsert
from onnxmill_service.database.paging import Paging, read_page
from onnxmill_service.database.tables import pipeline_documents, saved_pipelines
from onnxmill_service.errors import Forbidden, NotFound
from onnxmill_service.uris import Uri, canonical_file_uri, canonical_prefix

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
NAME = rf"^{_NAME}$"
REFERENCE = rf"^{_NAME}(@[1-9][0-9]{{0,8}})?$"

MOST_NAMES_TO_SUGGEST_FROM = 1000

_saved = saved_pipelines.c
_VERSIONS = select(saved_pipelines, pipeline_documents.c.document.label("pipeline")).join(pipeline_documents)


def _as_one_form(pipeline: object) -> object:
    """Left to itself, a union would report the problems of both its members."""
    if not isinstance(pipeline, str):
        return Pipeline.model_validate(pipeline)
    if not re.fullmatch(REFERENCE, pipeline):
        raise ValueError("give a pipeline as an object with `steps`, or a saved one's name, such as edge or edge@3.")
    return pipeline


PipelineOrName = Annotated[
    Pipeline | Annotated[str, Field(pattern=REFERENCE)],
    BeforeValidator(_as_one_form),
    Field(description="A pipeline, or the name of a saved one: `edge` for its newest version, or `edge@3`."),
]


class ResolvedPipeline(NamedTuple):
    pipeline: Pipeline
    name: str | None
    """With the version, as in `edge@3`, if the pipeline is a saved one."""


def resolve_pipeline(connection: Connection, pipeline: Pipeline | str) -> ResolvedPipeline:
    """Return what a request's `pipeline` stands for at this moment."""
    if isinstance(pipeline, Pipeline):
        return ResolvedPipeline(pipeline, None)
    try:
        saved = get_pipeline(connection, pipeline)
    except NotFound as error:
        raise InvalidPipeline(error.message) from None
    return ResolvedPipeline(_parse_stored(pydantic_core.to_json(saved.pipeline)), f"{saved.name}@{saved.version}")


@lru_cache(maxsize=16)  # its rules are compiled as it is parsed, which a job that only names it should not pay for
def _parse_stored(document: bytes) -> Pipeline:
    return Pipeline.parse(pydantic_core.from_json(document))


def find_version(connection: Connection, name: str, version: int | None = None) -> SavedPipeline | None:
    """Return that version, or else the newest."""
    query = _VERSIONS.where(_saved.name == name).order_by(_saved.version.desc()).limit(1)
    row = connection.execute(query.where(_saved.version == version) if version else query).first()
    return SavedPipeline.model_validate(row._asdict()) if row else None


def get_pipeline(connection: Connection, reference: str) -> SavedPipeline:
    name, _, version = reference.partition("@")
    if saved := find_version(connection, name, int(version) if version else None):
        return saved
    if newest := find_version(connection, name):
        raise NotFound(f"The saved pipeline {name!r} has no version {version}. Its newest is {newest.version}.")
    names = connection.scalars(select(_saved.name).distinct().limit(MOST_NAMES_TO_SUGGEST_FROM))
    hint = suggest(name, names) or f" Save one with PUT /v1/pipelines/{name}."
    raise NotFound(f"There is no saved pipeline named {name!r}.{hint}")


def list_pipelines(connection: Connection, paging: Paging) -> Page[SavedPipeline]:
    """Return the newest version of each, the last saved first."""
    later = saved_pipelines.alias()
    return _page(connection, ~exists().where(later.c.name == _saved.name, later.c.version > _saved.version), paging)


def list_versions(connection: Connection, name: str, paging: Paging) -> Page[SavedPipeline]:
    get_pipeline(connection, name)
    return _page(connection, _saved.name == name, paging)


def _page(connection: Connection, which: ColumnElement[bool], paging: Paging) -> Page[SavedPipeline]:
    return read_page(
        connection,
        _VERSIONS.where(which),
        _saved.number,
        paging,
        lambda row: SavedPipeline.model_validate(row._asdict()),
    )


def save_pipeline(
    connection: Connection, permissions: Permissions, name: str, pipeline: Pipeline
) -> tuple[SavedPipeline, bool]:
    """Return the version that holds the pipeline, and whether it is new. The newest is not saved twice in a row."""
    check_readable(permissions, pipeline)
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


def check_readable(permissions: Permissions, pipeline: Pipeline) -> None:
    """Raise unless the caller may read every file that the pipeline names."""
    sample_uris(permissions, pipeline)
    resource_uris(permissions, pipeline)


def resource_uris(permissions: Permissions, pipeline: Pipeline) -> dict[str, Uri]:
    """Return the second models that steps read, by how the pipeline spells them. Each must be the caller's to read."""
    uris = {}
    for resource in pipeline.resources():
        try:
            uris[resource.location] = uri = Uri.parse(canonical_file_uri(resource.location))
        except ValueError as error:
            raise InvalidPipeline(f"A step's `{resource.option}` cannot be read by a job: {error}") from None
        permissions.check_read(uri)
    return uris


def sample_uris(permissions: Permissions, pipeline: Pipeline) -> list[Uri]:
    """Return the pipeline's sample files, prefixes and globs, which in a job must be URIs that the caller may read."""
    try:
        uris = [Uri.parse(canonical_prefix(sample)) for sample in pipeline.verify.samples]
    except ValueError as error:
        raise InvalidPipeline(f"verify.samples: {error}") from None
    for uri in uris:
        permissions.check_read(uri)
    return uris


def store_pipeline(connection: Connection, pipeline: Pipeline) -> str:
    """Store the pipeline as it was written, unless it is stored already, and return its digest."""
    text = pipeline.model_dump_json(exclude_unset=True).encode()
    digest = f"sha256:{hashlib.sha256(text).hexdigest()}"
    row = {"digest": digest, "document": pipeline.model_dump(mode="json", exclude_unset=True), "size": len(text)}
    connection.execute(upsert(connection, pipeline_documents).on_conflict_do_nothing(), row)
    return digest
