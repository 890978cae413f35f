"""Which files are a batch's models, and which a job's `copy` names. Importing this module loads no engine."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


def is_selected(path: str, include: Sequence[str], exclude: Sequence[str], *, named: bool = False) -> bool:
    """A file that the caller `named` is a model whatever its extension."""
    included = _matches(path, include) if include else named or _looks_like_a_model(path)
    return included and not _matches(path, exclude)


def _looks_like_a_model(path: str) -> bool:
    # On foreign disks and in archives, macOS keeps the attributes of `model.onnx` in `._model.onnx`.
    return path.lower().endswith(".onnx") and not path.rpartition("/")[2].startswith("._")


def _matches(path: str, globs: Sequence[str]) -> bool:
    """`*` matches slashes too, so only the case where `**/` stands for no folder needs a second try."""
    name = path.rpartition("/")[2]
    return any(
        fnmatchcase(name, glob) or fnmatchcase(path, glob) or fnmatchcase(path, glob.replace("**/", ""))
        for glob in globs
    )


def reaches_sub_folders(globs: Iterable[str]) -> bool:
    return any("/" in glob for glob in globs)


def is_companion(name: str, globs: Iterable[str]) -> bool:
    """`name` is a path from the model's folder. A glob with no slash looks into no sub-folder."""
    return any(fnmatchcase(name, glob) and ("/" in glob or "/" not in name) for glob in globs)
