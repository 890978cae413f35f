"""Finds a batch's models under its prefix, and checks the whole plan before any of it runs."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, func, select

from onnxmill.core.errors import Error
from onnxmill_service.access.callers import Permissions, results_root
from onnxmill_service.batches.destinations import Destination, Naming
from onnxmill_service.batches.errors import NoModels, sharing_a_destination
from onnxmill_service.batches.selection import Selection
from onnxmill_service.batches.tables import planned_models
from onnxmill_service.stores.contract import StoredFile
from onnxmill_service.stores.registry import source_for
from onnxmill_service.stores.uris import Uri

FILES_IN_A_PAGE = 1000

BatchRecord = Row[*tuple[Any, ...]]


class ListedPage(NamedTuple):
    models: list[dict[str, object]]
    """Rows for `planned_models`."""
    listed_to: str | None
    """The last file seen, model or not. None on the last page."""


def list_pages(batch: BatchRecord, permissions: Permissions) -> Iterator[ListedPage]:
    """Go on from where the batch's listing has come to."""
    prefix, after = Uri.parse(batch.source), Uri.parse(batch.listed_to) if batch.listed_to else None
    permissions.check_read(prefix)
    files = source_for(prefix).list(prefix, after=after)
    while page := list(islice(files, FILES_IN_A_PAGE)):
        yield ListedPage(list(_models_among(page, batch, permissions)), str(page[-1].uri))
    yield ListedPage([], None)


def _models_among(files: list[StoredFile], batch: BatchRecord, permissions: Permissions) -> Iterator[dict[str, object]]:
    prefix, selection, naming = Uri.parse(batch.source), Selection.parse(batch.selection), Naming(**batch.naming)
    destination = Destination(Uri.parse(batch.destination_root), batch.destination_template)
    outputs = [destination, Destination(results_root(permissions.settings))]
    outputs = [place for place in outputs if place.root != prefix and place.root.within(prefix)]
    for file in files:
        path = file.uri.relative_to(prefix)
        if selection.selects(path) and not any(place.could_hold(file.uri) for place in outputs):
            place = destination.place(path, naming.completed_from(file.uri, file.version))
            yield {"batch_id": batch.id, "source": str(file.uri), "destination": str(place), "size": file.size}


def drop_own_output(connection: Connection, batch_id: str) -> int:
    """Unplan the files that are other models' destinations, as a run in the source's own folders leaves them."""
    models, others = planned_models.c, planned_models.alias().c
    destinations = select(others.destination).where(others.batch_id == batch_id, others.destination != others.source)
    dropping = delete(planned_models).where(models.batch_id == batch_id, models.source.in_(destinations))
    return connection.execute(dropping).rowcount


def fault_in_plan(connection: Connection, batch: BatchRecord, total: int) -> Error | None:
    if not total:
        wanted = " or ".join(batch.selection["include"] or ["*.onnx"])
        excluded = " and is not excluded" if batch.selection["exclude"] else ""
        return NoModels(
            f"There are no models under {batch.source}: no file there matches {wanted}{excluded}. "
            "Check the prefix, which names a whole folder, and the globs."
        )
    models = planned_models.c
    destinations = select(models.destination).where(models.batch_id == batch.id).group_by(models.destination)
    if shared := connection.scalar(destinations.having(func.count() > 1).order_by(models.destination).limit(1)):
        sources = select(models.source).where(models.batch_id == batch.id, models.destination == shared)
        return sharing_a_destination(connection.scalars(sources.order_by(models.number)).all(), shared)
    return None
