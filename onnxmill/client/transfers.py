"""Moves files to and from the service, and checks each against its hash."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote

import httpx

from onnxmill.answers.base import Answer
from onnxmill.client.connection import Connection
from onnxmill.client.errors import TransferCorrupted, UnexpectedAnswer
from onnxmill.client.local_files import LocalFile, describe
from onnxmill.errors import WriteFailed
from onnxmill.files.manifest import ModelFile
from onnxmill.files.scratch import scratch_folder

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
    by_name = {file.record.name: file for file in files}
    listing = "".join(file.record.model_dump_json() for file in by_name.values())
    folder = hashlib.sha256(f"{salt}{listing}".encode()).hexdigest()[:24]
    uris = [connection.retrying(partial(_put, connection, folder, file, progress)) for file in by_name.values()]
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
    connection: Connection, job_id: str, files: Sequence[ModelFile], output: Path, progress: TransferProgress | None
) -> Path:
    """Fetch a result's files, of which the first is the graph, and return the graph's path."""
    graph, *others = files
    names_a_file = output.suffix.lower() == ".onnx" and not output.is_dir()
    folder = output.parent if names_a_file else output
    graph_path = output if names_a_file else _inside(folder, graph.name)
    targets = [(file, _inside(folder, file.name)) for file in others if not _is_there(folder, file)]
    targets.append((graph, graph_path))  # last, so that no reader sees a graph without its weights
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder) as scratch:
            for number, (file, _) in enumerate(targets):
                connection.retrying(partial(_get, connection, job_id, file, scratch / str(number), progress))
            for number, (_, target) in enumerate(targets):
                target.parent.mkdir(parents=True, exist_ok=True)
                (scratch / str(number)).replace(target)
    except OSError as error:
        raise WriteFailed(f"Cannot write in {str(folder)!r}: {error.strerror}.") from None
    return graph_path


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if "\0" in name or ".." in Path(name).parts or not path.parent.resolve().is_relative_to(folder.resolve()):
        raise UnexpectedAnswer(f"The result's file {name!r} would lie outside {str(folder)!r}. Nothing was written.")
    return path


def _is_there(folder: Path, file: ModelFile) -> bool:
    """Other bytes under the same name may be another model's only copy, so they are an error."""
    path = _inside(folder, file.name)
    if path.exists() and describe(folder, file.name).record != file:
        raise WriteFailed(f"{str(path)!r} exists, with other contents. Remove it, or download to another folder.")
    return path.exists()


def _get(connection: Connection, job_id: str, file: ModelFile, path: Path, progress: TransferProgress | None) -> None:
    hasher = hashlib.sha256()
    with connection.stream("GET", f"jobs/{job_id}/files/{quote(file.name)}") as response, path.open("wb") as stream:
        for chunk in _reporting(response.iter_bytes(CHUNK_BYTES), file, progress):
            hasher.update(chunk)
            stream.write(chunk)
    if hasher.hexdigest() != file.sha256:
        raise TransferCorrupted(f"{file.name!r} arrived with other bytes than the job published. Nothing was written.")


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
