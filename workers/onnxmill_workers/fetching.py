"""Brings files into scratch space, each checked against the prefixes, pinned to one version and hashed on the way."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from onnxmill.core.errors import InvalidModel, LimitExceeded
from onnxmill.core.sample_files import refuse_too_many
from onnxmill_service.access.callers import Permissions
from onnxmill_service.errors import SourceChanged, Unavailable
from onnxmill_service.provenance.records import FetchedFile
from onnxmill_service.stores.contract import StoredFile
from onnxmill_service.stores.folder import translated_errors
from onnxmill_service.stores.registry import source_for
from onnxmill_service.stores.samples import sample_files
from onnxmill_service.uris import Uri
from onnxmill_workers.archives import unpack_model
from onnxmill_workers.lease import Lease

SCRATCH = "the worker's scratch folder"


@dataclass
class Fetcher:
    permissions: Permissions
    lease: Lease
    versions: dict[str, str] = field(default_factory=dict)
    """The versions to read instead of the newest, by URI."""
    fetched: dict[str, StoredFile] = field(default_factory=dict)
    """Where the bytes with each SHA-256 came from."""

    def pin(self, uri: Uri, version: str | None = None) -> StoredFile:
        self.permissions.check_read(uri)
        return source_for(uri).pin(uri, version or self.versions.get(str(uri)))

    def find_samples(self, entries: Sequence[Uri]) -> dict[str, Uri]:
        """Name each file by the index of its entry, and its path from there."""
        found = {}
        for index, entry in enumerate(entries):
            for name, uri in sample_files(entry, self.permissions.check_read):
                self.lease.check()
                found[f"{index}/{name}"] = uri
                refuse_too_many(len(found))
        return found

    def pin_all(self, uris: Mapping[str, Uri]) -> dict[str, StoredFile]:
        pinned = {}
        for name, uri in uris.items():
            self.lease.check()
            pinned[name] = self.pin(uri)
        return pinned

    def pin_weights(self, graph: StoredFile, names: Iterable[str], asked_version: str | None) -> dict[str, StoredFile]:
        weights = {name: self._pin_weights_file(graph, name) for name in names}
        if weights and not asked_version:
            _check_unchanged(graph)
        return weights

    def _pin_weights_file(self, graph: StoredFile, name: str) -> StoredFile:
        self.lease.check()
        try:
            uri = graph.uri.parent / name
        except ValueError as error:
            raise InvalidModel(f"The weights path {name!r} cannot be used: {error}") from None
        self.permissions.check_read(uri)
        if file := source_for(uri).stat(uri, self.versions.get(str(uri))):
            return file
        raise InvalidModel(
            f"The weights file {name!r} is missing. Put it beside the model, at {uri}, and submit the job again.",
            details={"missing_weights": str(uri)},
        )

    def fetch(self, files: dict[str, StoredFile], folder: Path) -> list[FetchedFile]:
        """Save each file under its name in `folder`."""
        with translated_errors(SCRATCH):
            folder.mkdir(exist_ok=True)
            _check_space(folder, sum(file.size for file in files.values()))
            return [self._fetch_one(file, folder, name) for name, file in files.items()]

    def fetch_archive(self, archive: StoredFile, folder: Path) -> list[FetchedFile]:
        """Unpack a model into `folder`. Return its graph file first, then the other files beside or below it."""
        staging = folder.with_name("archive")
        (packed,) = self.fetch({"packed": archive}, staging)
        with translated_errors(SCRATCH):
            files = unpack_model(staging / "packed", folder, partial(_check_space, staging), self.lease.check)
            shutil.rmtree(staging)
        return [packed.model_copy(update=dict(file)) for file in files]

    def _fetch_one(self, file: StoredFile, folder: Path, name: str) -> FetchedFile:
        if place := source_for(file.uri).stored_at(file.uri):
            self.permissions.check_read(place)
        path, hasher = folder / name, hashlib.sha256()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as target, closing(source_for(file.uri).read(file)) as chunks:
            for chunk in chunks:
                self.lease.check()
                hasher.update(chunk)
                target.write(chunk)
        if path.stat().st_size != file.size:
            raise SourceChanged(file.uri)
        self.fetched[hasher.hexdigest()] = file
        return FetchedFile(
            name=name,
            sha256=hasher.hexdigest(),
            size=file.size,
            uri=str(file.uri),
            etag=file.etag,
            version=file.version,
        )


def _check_unchanged(graph: StoredFile) -> None:
    """Weights that were pinned after their graph file was replaced may be those of the new model."""
    now = source_for(graph.uri).stat(graph.uri)
    if now is None or now.etag != graph.etag:
        raise SourceChanged(graph.uri)


def _check_space(folder: Path, size: int) -> None:
    needed = 2 * size  # the result lies beside its source
    disk = shutil.disk_usage(folder)
    if needed > disk.total:
        raise LimitExceeded(
            f"The job needs {needed:,} bytes of scratch space, and the worker's whole disk has {disk.total:,}. "
            "The operator can point ONNXMILL_SCRATCH at a larger one."
        )
    if needed > disk.free:
        raise Unavailable(f"The job needs {needed:,} bytes of scratch space, and the worker has {disk.free:,} free.")
