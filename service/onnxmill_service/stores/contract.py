"""What every source and store offers.

Each raises `Unavailable` for what may pass, and `StoreRefused` for what will not.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from http import HTTPStatus
from typing import BinaryIO

from onnxmill.core.errors import Error, SourceNotFound
from onnxmill.core.manifest import ModelFile
from onnxmill_service.errors import StoreRefused, Unavailable
from onnxmill_service.uris import Uri

CHUNK_BYTES = 2**20
MAX_CUTS = 3
"""How often in a row a download may be cut before it counts as an outage."""


@dataclass(frozen=True)
class StoredFile:
    """One version of a file."""

    uri: Uri
    """Where a URI may move, such as to a branch's newest commit, this is the one that does not."""
    size: int
    etag: str
    """Changes whenever the bytes do. It is empty if the source cannot tell."""
    version: str | None = None
    sha256: str | None = None
    """What the service noted when it wrote the file. An edit may have kept it."""
    modified_at: datetime | None = None


@dataclass(frozen=True)
class FileContent:
    """The bytes to write."""

    file: BinaryIO
    size: int
    sha256: str
    copy_source: StoredFile | None = None
    """A stored file with the same bytes, which a store may copy instead of taking an upload."""
    checkpoint: Callable[[], None] = lambda: None
    """Called between parts. It raises to stop the transfer."""


class ConditionFailed(Exception):
    """The URI did not hold what the writer expected. Nothing was written."""


def http_error(server: str, uri: Uri, status: int) -> Error:
    if status == HTTPStatus.NOT_IMPLEMENTED:
        return StoreRefused(f"{server} does not implement what is needed to read {uri}.")
    if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or status >= 500:
        return Unavailable(f"{server} answered {status} for {uri}.")
    return StoreRefused(f"{server} answered {status} for {uri}. Check the service's credentials for it.")


class ModelSource(ABC):
    """Somewhere that models are read from."""

    @abstractmethod
    def stat(self, uri: Uri, version: str | None = None) -> StoredFile | None:
        """Describe the file, or return None if there is none."""

    @abstractmethod
    def read(self, file: StoredFile) -> Generator[bytes, None, None]:
        """Yield exactly that version's bytes, or raise `SourceChanged`."""

    @abstractmethod
    def list(self, prefix: Uri, *, after: Uri | None = None, recursive: bool = True) -> Iterator[StoredFile]:
        """Yield the files under a prefix, always in the same order, so that `after` resumes a listing."""

    def resolve(self, uri: Uri) -> Uri:
        """Return the place that a URI really names, which is what the allowed prefixes are checked against."""
        return uri

    def stored_at(self, uri: Uri) -> Uri | None:
        """Return where a registry keeps the file, if in one of the stores. That place must be allowed too."""
        return None

    def pin(self, uri: Uri, version: str | None = None) -> StoredFile:
        if file := self.stat(uri, version):
            return file
        which = f" with the version id {version!r}" if version else ""
        raise SourceNotFound(f"There is no file at {uri}{which}. Check its name, or put it there first.")

    def first_bytes(self, file: StoredFile, count: int) -> bytes:
        with closing(self.read(replace(file, size=min(file.size, count)))) as chunks:
            return next(chunks, b"")[:count]

    def holds(self, stored: StoredFile, file: ModelFile) -> bool:
        """Tell whether a stored file has exactly these bytes. Its metadata may have outlived an edit, so it is read."""
        if stored.size != file.size or stored.sha256 not in (None, file.sha256):
            return False
        hasher = hashlib.sha256()
        for chunk in self.read(stored):
            hasher.update(chunk)
        return hasher.hexdigest() == file.sha256


class Store(ModelSource):
    """Somewhere that results are written to as well."""

    @abstractmethod
    def write(self, uri: Uri, content: FileContent, *, replacing: StoredFile | None = None) -> None:
        """Write the whole file or nothing. Raise `ConditionFailed` unless `replacing`, or else nothing, is there."""

    @abstractmethod
    def delete(self, file: StoredFile) -> None:
        """Remove the file, unless another has taken its place."""

    @abstractmethod
    def can_leave_partial_write(self, content: FileContent) -> bool:
        """Tell whether a writer that is killed halfway would leave something for `discard_partial_writes`."""

    @abstractmethod
    def discard_partial_writes(self, uri: Uri) -> None:
        """Remove what unfinished writes to the URI have left."""

    @abstractmethod
    def prepare(self, prefix: Uri) -> None:
        """Make the bucket or the folder, if it is missing."""

    @abstractmethod
    def ping(self, prefix: Uri) -> None:
        """Raise unless the store answers."""
