"""Which of the files under a prefix are models."""

from fnmatch import fnmatchcase

from pydantic import Field

from onnxmill.pipeline.options import Options
from service.jobs.schemas import ShortText

MAX_GLOBS = 64


class Selection(Options):
    include: list[ShortText] = Field([], max_length=MAX_GLOBS)
    """Globs over a file's name or its path from the prefix. By default, `*.onnx` in any letter case."""
    exclude: list[ShortText] = Field([], max_length=MAX_GLOBS)
    """Globs of files to leave out, though they are included."""

    def selects(self, path: str, *, named: bool = False) -> bool:
        """A file that the caller `named` is a model whatever its extension."""
        included = _matches(path, self.include) if self.include else named or _looks_like_a_model(path)
        return included and not _matches(path, self.exclude)


def _looks_like_a_model(path: str) -> bool:
    # On foreign disks and in archives, macOS keeps the attributes of `model.onnx` in `._model.onnx`.
    return path.lower().endswith(".onnx") and not path.rpartition("/")[2].startswith("._")


def _matches(path: str, globs: list[str]) -> bool:
    """`*` matches slashes too, so only the case where `**/` stands for no folder needs a second try."""
    name = path.rpartition("/")[2]
    return any(
        fnmatchcase(name, glob) or fnmatchcase(path, glob) or fnmatchcase(path, glob.replace("**/", ""))
        for glob in globs
    )
