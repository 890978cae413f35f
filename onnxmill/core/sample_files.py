"""Finds the samples that a file, a folder or a glob stands for. Importing this module loads no engine."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from onnxmill.core.errors import InvalidPipeline, LimitExceeded

MAX_SAMPLE_FILES = 100_000
SAMPLE_FORMS = "A sample is an .npz file, an .npy file, or a folder of input_0.pb, input_1.pb and so on."

SamplePaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_TENSOR_FILE = re.compile(r"input_(\d+)\.pb")
_WILDCARD = re.compile(r"[*?\[]")


class SampleFile(NamedTuple):
    name: str
    """Its path from the folder that the user named."""
    path: Path
    """A file, or a folder of `input_N.pb` files."""


def entries_of(samples: SamplePaths) -> list[str]:
    return [str(path) for path in ([samples] if isinstance(samples, str | os.PathLike) else samples)]


def has_wildcard(text: str) -> bool:
    return _WILDCARD.search(text) is not None


def is_sample_file(name: str) -> bool:
    """Say whether a file that was found under a folder, at this path from there, is a sample or a part of one."""
    path = PurePosixPath(name)
    is_hidden = any(part.startswith(".") for part in path.parts)  # such as the `._a.npz` that macOS puts beside a.npz
    return not is_hidden and (path.suffix.lower() in (".npz", ".npy") or tensor_position(path.name) is not None)


def tensor_position(file_name: str) -> int | None:
    """Return the N of `input_N.pb`."""
    return int(found[1]) if (found := _TENSOR_FILE.fullmatch(file_name)) else None


def files_of(entry: str) -> tuple[Path, list[Path]]:
    """Return the files that one entry of `samples` stands for, and the folder from which they are named."""
    path = Path(entry).expanduser()
    if not path.is_dir() and (path.exists() or not has_wildcard(entry)):
        return path.parent, [path]
    if any("**" in part and part != "**" for part in path.parts):
        raise InvalidPipeline(f"In {entry!r}, `**` must stand for whole folders, as in `samples/**/*.npz`.")
    root = next(folder for folder in (path, *path.parents) if folder.is_dir())
    pattern = "" if root == path else os.path.relpath(path, root)
    matches = root.glob(pattern) if pattern else [root]
    files: set[Path] = set()
    for match in matches:
        within = match.rglob("*") if match.is_dir() else [match]
        files.update(file for file in within if is_sample_file(file.relative_to(root).as_posix()) and file.is_file())
        refuse_too_many(len(files))
    if not files:
        raise InvalidPipeline(f"verify.samples finds no sample in {entry!r}. {SAMPLE_FORMS}")
    return root, sorted(files)


def find_samples(entries: Iterable[str]) -> list[SampleFile]:
    found: dict[Path, SampleFile] = {}
    for entry in entries:
        root, files = files_of(entry)
        for file in files:
            path = file if tensor_position(file.name) is None else file.parent
            name = path.resolve().name if path == root else path.relative_to(root).as_posix()
            found.setdefault(path, SampleFile(name, path))
        refuse_too_many(len(found))
    return list(found.values())


def spread(samples: list[SampleFile], most: int) -> list[SampleFile]:
    """Return at most so many, evenly spaced."""
    return samples if len(samples) <= most else [samples[index * len(samples) // most] for index in range(most)]


def refuse_too_many(files: int) -> None:
    if files > MAX_SAMPLE_FILES:
        raise LimitExceeded(f"verify.samples finds over {MAX_SAMPLE_FILES:,} files. Name a part of them, as by a glob.")
