"""Unpacks a model that comes as a `.tar.gz`, as SageMaker's do, within limits."""

import gzip
import hashlib
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from onnxmill.core.errors import InvalidModel, LimitExceeded, listing
from onnxmill.core.manifest import ModelFile

MAX_MEMBERS = 10_000
MAX_DEPTH = 32
MAX_NAME_BYTES = 255
MAX_EXPANSION = 200
"""Weights barely compress. An archive may always unpack to `FREE_BYTES`."""
FREE_BYTES = 2**28
CHUNK_BYTES = 2**20


class _BoundedGzip(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        """tarfile reads a member's name whole, however long its header says that it is."""
        if size is None or not 0 <= size <= CHUNK_BYTES:
            raise tarfile.ReadError("a header is too long")
        return super().read(size)


def unpack_model(
    archive: Path, folder: Path, make_room: Callable[[int], None], checkpoint: Callable[[], None]
) -> list[ModelFile]:
    """Make `folder` the archive's folder that holds the model. Return the files in it, the graph file first."""
    unpacked = archive.with_name("unpacked")
    files = _unpack(archive, unpacked, make_room, checkpoint)
    graph = _graph_among(files)
    home = PurePosixPath(graph.name).parent
    (unpacked / home).rename(folder)
    beside = [file for file in files if file.name != graph.name and home in PurePosixPath(file.name).parents]
    return [
        file.model_copy(update={"name": str(PurePosixPath(file.name).relative_to(home))}) for file in (graph, *beside)
    ]


def _unpack(
    archive: Path, folder: Path, make_room: Callable[[int], None], checkpoint: Callable[[], None]
) -> list[ModelFile]:
    """Write the archive's plain files into `folder`. Links and devices are passed over."""
    files, room = [], max(FREE_BYTES, MAX_EXPANSION * archive.stat().st_size)
    try:
        with _BoundedGzip(archive) as stream, tarfile.TarFile(fileobj=stream) as members:
            for count, member in enumerate(members):
                room -= member.size
                if room < 0 or count >= MAX_MEMBERS:
                    raise LimitExceeded(
                        f"The archive has over {MAX_MEMBERS:,} members, or unpacks to over {MAX_EXPANSION} times "
                        "its size. Unpack it yourself, and name the model's file."
                    )
                if member.isreg():
                    make_room(member.size)
                    files.append(_write(members, member, folder, checkpoint))
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, UnicodeError) as error:
        raise InvalidModel(f"The source is not a whole .tar.gz archive: {error}. Pack it again.") from None
    except RecursionError:  # tarfile recurses for each header that extends the next
        raise InvalidModel("The archive has an endless chain of headers. Pack it again.") from None
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise InvalidModel("The archive cannot be unpacked: it has a file and a folder of one name.") from None
    return files


def _write(
    members: tarfile.TarFile, member: tarfile.TarInfo, folder: Path, checkpoint: Callable[[], None]
) -> ModelFile:
    name = PurePosixPath(member.name)
    if name.is_absolute() or ".." in name.parts:
        raise InvalidModel(f"The archive's member {member.name!r} leaves its folder. Pack the model again.")
    if len(name.parts) > MAX_DEPTH or any(len(part.encode()) > MAX_NAME_BYTES for part in name.parts):
        raise LimitExceeded(
            f"The archive's member {member.name[:100]!r} lies over {MAX_DEPTH} folders deep, or has a name of over "
            f"{MAX_NAME_BYTES} bytes. Pack only the model's own folder."
        )
    if "\0" in member.name:
        raise InvalidModel(f"The archive's member {member.name!r} has a name that no file can have. Pack it again.")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    hasher, content = hashlib.sha256(), members.extractfile(member)
    with (folder / name).open("wb") as target:
        while content and (chunk := content.read(CHUNK_BYTES)):
            checkpoint()
            hasher.update(chunk)
            target.write(chunk)
    return ModelFile(name=str(name), sha256=hasher.hexdigest(), size=member.size)


def _graph_among(files: list[ModelFile]) -> ModelFile:
    """Return the only ONNX file, or else the one at the top that is named `model.onnx`."""
    # Archives made on macOS hold a `._model.onnx` beside each `model.onnx`.
    models = {file.name: file for file in files if file.name.lower().endswith(".onnx") and "/._" not in f"/{file.name}"}
    if graph := next(iter(models.values())) if len(models) == 1 else models.get("model.onnx"):
        return graph
    found = f"these ONNX files: {listing(models)}" if models else "no ONNX file"
    raise InvalidModel(f"The archive holds {found}. Pack just one, or name one of them model.onnx.")
