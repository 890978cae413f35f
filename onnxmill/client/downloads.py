"""Puts results on this machine: whole or not at all, inside the folder that was asked for."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from onnxmill.client import transfers
from onnxmill.client.connection import Connection
from onnxmill.client.errors import UnexpectedAnswer
from onnxmill.client.local_files import describe
from onnxmill.client.transfers import TransferProgress
from onnxmill.core.errors import WriteFailed
from onnxmill.core.manifest import ModelFile
from onnxmill.core.schemas.batches import Batch
from onnxmill.core.schemas.jobs import Job
from onnxmill.files.scratch import scratch_folder


def of_job(connection: Connection, job: Job, output: Path, progress: TransferProgress | None) -> Path:
    names_the_file = output.suffix.lower() == ".onnx" and not output.is_dir()
    graph_path = output if names_the_file else _inside(output, _files(job)[0].name)
    _save(connection, job, graph_path, progress)
    return graph_path


def of_batch(
    connection: Connection, batch: Batch, jobs: Iterable[Job], folder: Path, progress: TransferProgress | None
) -> Path:
    root = _unescaped(batch.destination).partition("{")[0]
    depth = root.count("/") if "{" in batch.destination else root.rstrip("/").count("/") + 1
    for job in jobs:
        _save(connection, job, _inside(folder, _unescaped(job.destination).split("/", depth)[-1]), progress)
    return folder


def _unescaped(uri: str) -> str:
    return unquote(uri) if uri.startswith("file:") else uri


def _files(job: Job) -> list[ModelFile]:
    if job.result is None or not job.result.files:
        raise UnexpectedAnswer(f"The job {job.id} has succeeded, but lists no files.")
    return job.result.files


def _save(connection: Connection, job: Job, graph_path: Path, progress: TransferProgress | None) -> None:
    folder, (graph, *others) = graph_path.parent, _files(job)
    try:
        targets = [(file, _inside(folder, file.name)) for file in others if not _is_there(folder, file)]
        targets.append((graph, graph_path))  # last, so that no reader sees a graph without its weights
        folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder) as scratch:
            for number, (file, _) in enumerate(targets):
                transfers.download(connection, job.id, file, scratch / str(number), progress)
            for number, (_, target) in enumerate(targets):
                target.parent.mkdir(parents=True, exist_ok=True)
                (scratch / str(number)).replace(target)
    except OSError as error:
        raise WriteFailed(f"Cannot write in {str(folder)!r}: {error.strerror}.") from None


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if "\0" in name or ".." in Path(name).parts or not path.parent.resolve().is_relative_to(folder.resolve()):
        raise UnexpectedAnswer(f"The result's file {name!r} would lie outside {str(folder)!r}. It was not written.")
    return path


def _is_there(folder: Path, file: ModelFile) -> bool:
    """Other bytes under the same name may be another model's only copy, so they are an error."""
    path = _inside(folder, file.name)
    if path.exists() and describe(path, path.parent).record.sha256 != file.sha256:
        raise WriteFailed(f"{str(path)!r} exists, with other contents. Remove it, or download to another folder.")
    return path.exists()
