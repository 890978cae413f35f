"""Finds and hashes the files on this machine that a request names."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from onnxmill.errors import SourceNotFound
from onnxmill.files.companions import is_companion, reaches_sub_folders
from onnxmill.files.manifest import ModelFile, SavedFiles


class LocalFile(NamedTuple):
    path: Path
    record: ModelFile


def describe(folder: Path, name: str) -> LocalFile:
    path = folder / name
    try:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            return LocalFile(path, ModelFile(name=name, sha256=sha256, size=file.tell()))
    except OSError as error:
        raise SourceNotFound(f"Cannot read {str(path)!r}: {error.strerror}.") from None


def model_files(path: Path) -> list[LocalFile]:
    """Return the graph file, then the weights files."""
    from onnxmill.files.loading import load, weights_files

    load(path)  # refuses a model whose weights are missing, or are links to files that are none of its business
    return [describe(path.parent, name) for name in (path.name, *weights_files(path))]


def digest_of(path: Path) -> str:
    graph, *weights = (file.record for file in model_files(path))
    return SavedFiles(graph=graph, weights=weights).digest


def files_beside(path: Path, globs: Sequence[str]) -> list[LocalFile]:
    folder = path.parent
    found = folder.glob("**/*" if reaches_sub_folders(globs) else "*") if globs else ()
    names = sorted(file.relative_to(folder).as_posix() for file in found if file.is_file())
    return [describe(folder, name) for name in names if is_companion(name, globs)]
