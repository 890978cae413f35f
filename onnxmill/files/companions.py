"""Which files beside a model a job's `copy` names. Importing this module loads no engine."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def reaches_sub_folders(globs: Iterable[str]) -> bool:
    return any("/" in glob for glob in globs)


def is_companion(name: str, globs: Iterable[str]) -> bool:
    """`name` is a path from the model's folder. A glob with no slash looks into no sub-folder."""
    return any(fnmatchcase(name, glob) and ("/" in glob or "/" not in name) for glob in globs)
