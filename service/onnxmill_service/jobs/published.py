"""Which job last published each file, as what, and under which ETag."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, case, exists, select

from onnxmill.core.manifest import ModelFile
from onnxmill.files.ownership import FileRole
from onnxmill_service.database.columns import AnyRow
from onnxmill_service.database.connections import upsert
from onnxmill_service.database.tables import jobs, planned_models, provenance, published_files, reservations
from onnxmill_service.stores.contract import StoredFile
from onnxmill_service.stores.registry import source_for
from onnxmill_service.uris import Uri

URIS_AT_A_TIME = 1000

_file = published_files.c
_WITH_JOBS = published_files.join(jobs).join(provenance, provenance.c.job_id == jobs.c.id)
_PUBLISHED = select(
    *(_file[name] for name in ("uri", "role", "sha256", "size", "etag", "job_number")),
    *(jobs.c[name] for name in ("id", "source", "source_version_id", "destination")),
    *(provenance.c[name] for name in ("source_uri", "finished_at")),
).select_from(_WITH_JOBS)


class PublishedFile(NamedTuple):
    uri: Uri
    role: FileRole
    sha256: str
    size: int
    etag: str | None
    """None for a file from before ETags were kept."""
    job_number: int
    job_id: str
    source: str
    source_version_id: str | None
    destination: str
    source_uri: str
    """What `source` stood for when the job ran."""
    finished_at: datetime

    @property
    def file(self) -> ModelFile:
        return ModelFile(name=self.uri.name, sha256=self.sha256, size=self.size)

    def has_etag_of(self, stored: StoredFile | None) -> bool:
        """An ETag follows the bytes, whereas an edit can keep a file's size and the hash in its metadata."""
        return stored is not None and bool(self.etag) and stored.etag == self.etag

    def is_intact(self, stored: StoredFile) -> bool:
        return self.has_etag_of(stored) or source_for(stored.uri).holds(stored, self.file)


def published_at(connection: Connection, uris: Sequence[Uri]) -> dict[Uri, PublishedFile]:
    found = {}
    for start in range(0, len(uris), URIS_AT_A_TIME):
        some = {str(uri): uri for uri in uris[start : start + URIS_AT_A_TIME]}
        for text, *fields in connection.execute(_PUBLISHED.where(_file.uri.in_(some))):
            found[some[text]] = PublishedFile(some[text], *fields)
    return found


def add_published(
    connection: Connection, job: AnyRow, files: Iterable[tuple[ModelFile, FileRole]], etags: Mapping[str, str]
) -> None:
    """A job that finds a later job's bytes in place does not make them older, nor a result a mere copy."""
    folder = Uri.parse(job.destination).parent
    rows = [
        {"uri": str(uri), "folder": str(uri.parent), "role": role, "etag": etags.get(file.name)}
        | {"sha256": file.sha256, "size": file.size, "job_number": job.number}
        for file, role in files
        for uri in [folder / file.name]
    ]
    adding = upsert(connection, published_files)
    new = adding.excluded
    is_copy_of_result = (new.role == "companion") & (_file.role != "companion")
    stays = (new.sha256 == _file.sha256) & (is_copy_of_result | (_file.job_number > new.job_number))
    changes = {name: case((stays, _file[name]), else_=new[name]) for name in ("role", "job_number")}
    updating = adding.on_conflict_do_update(
        index_elements=["uri"], set_={**changes, "sha256": new.sha256, "size": new.size, "etag": new.etag}
    )
    connection.execute(updating, sorted(rows, key=lambda row: str(row["uri"])))  # in one order, against deadlocks


def is_published_graph(connection: Connection, uri: Uri) -> bool:
    """Tell whether a job is writing the file now, or has published it as one of its graphs."""
    reserved = exists().where(reservations.c.uri == str(uri))
    return bool(connection.scalar(select(reserved | exists().where(_file.uri == str(uri), _file.role == "graph"))))


class NeighbouringModel(NamedTuple):
    uri: Uri
    destination: str
    source_uri: str
    copy_globs: list[str]
    copied_files: list[ModelFile]


def models_from_elsewhere(connection: Connection, folder: Uri, origin: Uri) -> list[NeighbouringModel]:
    """Return the graphs that were published into a folder with `copy`, from any folder but `origin`."""
    columns = (_file.uri, jobs.c.destination, provenance.c.source_uri, jobs.c.options, provenance.c.copied_files)
    query = select(*columns).select_from(_WITH_JOBS).where(_file.folder == str(folder), _file.role == "graph")
    return [
        NeighbouringModel(Uri.parse(uri), destination, source, options["copy"], [ModelFile(**file) for file in copied])
        for uri, destination, source, options, copied in connection.execute(query.order_by(_file.uri))
        if options.get("copy") and Uri.parse(source).parent != origin
    ]


def awaited_from(connection: Connection, destination: Uri, batch_id: str | None) -> list[Uri]:
    """Return the sources of the unfinished jobs to a destination, and of those that a batch has yet to queue."""
    queued = select(jobs.c.source).where(jobs.c.destination == str(destination), jobs.c.finished_at.is_(None))
    models = planned_models.c
    planned = select(models.source).where(models.batch_id == (batch_id or ""), models.destination == str(destination))
    return [Uri.parse(source) for source in connection.scalars(queued.union_all(planned))]
