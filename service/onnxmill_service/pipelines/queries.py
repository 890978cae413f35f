"""Finds saved pipelines. Every key may read them all."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, select

from onnxmill.core.errors import InvalidPipeline, suggest
from onnxmill.core.schemas.base import Page
from onnxmill.core.schemas.pipelines import SavedPipeline
from onnxmill.pipeline.document import Pipeline
from onnxmill_service.errors import NotFound
from onnxmill_service.jobs.queries import Paging, read_page
from onnxmill_service.jobs.tables import pipeline_documents
from onnxmill_service.pipelines.tables import saved_pipelines

MOST_NAMES_TO_SUGGEST_FROM = 1000

_saved = saved_pipelines.c
_VERSIONS = select(saved_pipelines, pipeline_documents.c.document.label("pipeline")).join(pipeline_documents)


class Chosen(NamedTuple):
    pipeline: Pipeline
    name: str | None
    """With the version, as in `edge@3`, if the pipeline is a saved one."""


def choose_pipeline(connection: Connection, pipeline: Pipeline | str) -> Chosen:
    """Return what a request's `pipeline` stands for at this moment."""
    if isinstance(pipeline, Pipeline):
        return Chosen(pipeline, None)
    try:
        saved = get_pipeline(connection, pipeline)
    except NotFound as error:
        raise InvalidPipeline(error.message) from None
    return Chosen(Pipeline.parse(saved.pipeline), f"{saved.name}@{saved.version}")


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
    rows, cursor = read_page(connection, _VERSIONS.where(which), _saved.number, paging)
    return Page(items=[SavedPipeline.model_validate(row._asdict()) for row in rows], next=cursor)
