"""Moves files to and from the service, and checks each against its hash."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote

import httpx

from onnxmill.client.connection import Connection
from onnxmill.client.errors import InvalidRequest, TransferCorrupted
from onnxmill.client.local_files import LocalFile
from onnxmill.core.manifest import ModelFile
from onnxmill.core.schemas.base import Answer

CHUNK_BYTES = 2**20
# The service answers an upload only once it has passed the file on to its store.
UPLOAD_TIMEOUT = httpx.Timeout(60, connect=10, read=3600)

TransferProgress = Callable[[str, int, int], object]
"""Called with a file's name, the bytes of it that have been moved, and its size."""


class _Upload(Answer):
    uri: str
    sha256: str


def upload(connection: Connection, files: Sequence[LocalFile], salt: str, progress: TransferProgress | None) -> str:
    """Put the files in one folder, and return the first one's URI. The same files and salt give the same folder."""
    if bad := next((file for file in files if re.search(r"[\ud800-\udfff]", file.record.name)), None):
        raise InvalidRequest(f"The name of {str(bad.path)!r} is not UTF-8 text, as a URI's must be. Rename the file.")
    listing = "".join(file.record.model_dump_json() for file in files)
    folder = hashlib.sha256(f"{salt}{listing}".encode()).hexdigest()[:24]
    uris = [connection.retrying(partial(_put, connection, folder, file, progress)) for file in files]
    return uris[0]


def _put(connection: Connection, folder: str, file: LocalFile, progress: TransferProgress | None) -> str:
    with file.path.open("rb") as stream:
        chunks = _reporting(iter(partial(stream.read, CHUNK_BYTES), b""), file.record, progress)
        route, headers = f"uploads/{folder}/{quote(file.record.name)}", {"Content-Length": str(file.record.size)}
        stored = connection.ask_once(_Upload, "PUT", route, content=chunks, headers=headers, timeout=UPLOAD_TIMEOUT)
    if stored.sha256 != file.record.sha256:
        raise TransferCorrupted(f"{str(file.path)!r} changed while it was being uploaded. Submit it again.")
    return stored.uri


def download(
    connection: Connection, job_id: str, file: ModelFile, path: Path, progress: TransferProgress | None
) -> None:
    connection.retrying(partial(_get, connection, job_id, file, path, progress))


def _get(connection: Connection, job_id: str, file: ModelFile, path: Path, progress: TransferProgress | None) -> None:
    hasher = hashlib.sha256()
    with connection.stream("GET", f"jobs/{job_id}/files/{quote(file.name)}") as response, path.open("wb") as stream:
        for chunk in _reporting(response.iter_bytes(CHUNK_BYTES), file, progress):
            hasher.update(chunk)
            stream.write(chunk)
    if hasher.hexdigest() != file.sha256:
        raise TransferCorrupted(f"{file.name!r} arrived with other bytes than the job published. Download it again.")


def _reporting(chunks: Iterable[bytes], file: ModelFile, progress: TransferProgress | None) -> Iterator[bytes]:
    done = 0
    for chunk in chunks:
        done += len(chunk)
        if done > file.size:
            raise TransferCorrupted(f"{file.name!r} should have {file.size:,} bytes, but has more. Try again.")
        yield chunk
        if progress:
            progress(file.name, done, file.size)
    if done < file.size:
        raise TransferCorrupted(f"{file.name!r} should have {file.size:,} bytes, but has {done:,}. Try again.")
