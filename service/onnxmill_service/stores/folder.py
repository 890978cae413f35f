"""`file://` URIs: a local or a mounted folder."""

import errno
import fcntl
import hashlib
import os
import secrets
import stat
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from onnxmill.core.errors import Error
from onnxmill_service.errors import SourceChanged, StoreFailed, StoreRefused, Unavailable
from onnxmill_service.stores.contract import CHUNK_BYTES, ConditionFailed, FileContent, Store, StoredFile
from onnxmill_service.uris import Uri

PARTIAL_SUFFIX = ".onnxmill-partial"
LOCK_NAME = f".lock{PARTIAL_SUFFIX}"
FULL_ERRNOS = {errno.ENOSPC, errno.EDQUOT}
TRANSIENT_ERRNOS = {*FULL_ERRNOS, errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE}


class FolderStore(Store):
    def resolve(self, uri: Uri) -> Uri:
        try:
            return Uri.of_path(Path(os.path.realpath(_path(uri))))
        except ValueError as error:
            raise StoreRefused(f"{uri} links to a place that cannot be used: {error}") from None

    def stat(self, uri: Uri, version: str | None = None) -> StoredFile | None:
        with translated_errors(uri), suppress(FileNotFoundError, NotADirectoryError):
            return _describe(uri, _path(uri).stat())
        return None

    def read(self, file: StoredFile) -> Generator[bytes, None, None]:
        with translated_errors(file.uri):
            try:
                stream = _path(file.uri).open("rb")
            except FileNotFoundError:
                raise SourceChanged(file.uri) from None
            with stream:
                while True:
                    chunk = stream.read(CHUNK_BYTES)
                    if _etag(os.fstat(stream.fileno())) != file.etag:
                        raise SourceChanged(file.uri)
                    if not chunk:
                        return
                    yield chunk

    def list(self, prefix: Uri, *, after: Uri | None = None, recursive: bool = True) -> Iterator[StoredFile]:
        with translated_errors(prefix):
            paths = sorted(_path(prefix).iterdir()) if _path(prefix).is_dir() else []
        for path in paths:
            try:
                uri = prefix / path.name
            except ValueError:
                continue  # no job could name it
            if after and uri.segments < after.segments[: len(uri.segments)]:
                continue
            # A link to a folder is not followed, since it may form a loop.
            if recursive and path.is_dir() and not path.is_symlink():
                yield from self.list(uri, after=after)
            elif uri != after and path.is_file() and path.suffix != PARTIAL_SUFFIX and (file := self.stat(uri)):
                yield file

    def write(self, uri: Uri, content: FileContent, *, replacing: StoredFile | None = None) -> None:
        path = _path(uri)
        partial = path.with_name(_partial_name(uri, secrets.token_hex(8)))
        with translated_errors(uri):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                _copy(content, partial)
                self._put_in_place(partial, uri, replacing)
            except FileNotFoundError:
                raise Unavailable(f"The unfinished file for {uri} was removed while it was being written.") from None
            finally:
                partial.unlink(missing_ok=True)

    def _put_in_place(self, partial: Path, uri: Uri, replacing: StoredFile | None) -> None:
        with _changing(partial.parent):
            if self.stat(uri) != replacing:
                raise ConditionFailed
            partial.replace(_path(uri))

    def delete(self, file: StoredFile) -> None:
        path = _path(file.uri)
        with translated_errors(file.uri), suppress(FileNotFoundError), _changing(path.parent):
            if self.stat(file.uri) == file:
                path.unlink()
        with suppress(OSError):  # as in S3, a folder goes with its last file
            path.parent.rmdir()

    def can_leave_partial_write(self, content: FileContent) -> bool:
        return True

    def discard_partial_writes(self, uri: Uri) -> None:
        with translated_errors(uri):
            for partial in _path(uri).parent.glob(_partial_name(uri, "*")):
                partial.unlink(missing_ok=True)

    def prepare(self, prefix: Uri) -> None:
        with translated_errors(prefix):
            _path(prefix).mkdir(parents=True, exist_ok=True)

    def ping(self, prefix: Uri) -> None:
        with translated_errors(prefix):
            _path(prefix).stat()


def _path(uri: Uri) -> Path:
    return Path("/", *uri.segments)


@contextmanager
def _changing(folder: Path) -> Iterator[None]:
    """Make one step of a check and a change, and make it last. Only the service's own writers respect the lock."""
    with _locked(folder / LOCK_NAME):
        yield
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """NFS shares a lock between hosts only if it is on a file that is open for writing. The holder removes the file."""
    while True:
        with path.open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if _still_names(path, lock.fileno()):
                try:
                    yield
                finally:
                    path.unlink()
                return


def _still_names(path: Path, descriptor: int) -> bool:
    """Unlike `stat`, opening a file makes NFS ask its server."""
    try:
        with path.open("rb") as current:
            return os.path.sameopenfile(current.fileno(), descriptor)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ESTALE):
            return False
        raise


def _partial_name(uri: Uri, token: str) -> str:
    return f".{hashlib.sha256(uri.name.encode()).hexdigest()[:16]}.{token}{PARTIAL_SUFFIX}"


def _describe(uri: Uri, status: os.stat_result) -> StoredFile | None:
    if not stat.S_ISREG(status.st_mode):
        return None
    return StoredFile(uri, status.st_size, _etag(status), modified_at=datetime.fromtimestamp(status.st_mtime, UTC))


def _etag(status: os.stat_result) -> str:
    # Unlike the time of modification, the time of change cannot be set back by a tool that copies files.
    return f"{status.st_ino:x}-{status.st_size:x}-{status.st_ctime_ns:x}"


def _copy(content: FileContent, path: Path) -> None:
    content.file.seek(0)
    with path.open("xb") as target:
        while chunk := content.file.read(CHUNK_BYTES):
            content.checkpoint()
            target.write(chunk)
        target.flush()
        os.fsync(target.fileno())


@contextmanager
def translated_errors(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind: type[Error] = Unavailable if error.errno in TRANSIENT_ERRNOS else StoreRefused
        if isinstance(place, Uri) and error.errno in FULL_ERRNOS:  # scratch space comes back as other jobs end
            kind = StoreFailed
        raise kind(f"Cannot use {place}: {error.strerror}.") from error
