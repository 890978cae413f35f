"""Which of the files under a prefix are models."""

from pydantic import Field

from onnxmill.core.options import Options
from onnxmill.files.selection import is_selected
from onnxmill_service.jobs.schemas import ShortText

MAX_GLOBS = 64


class Selection(Options):
    include: list[ShortText] = Field([], max_length=MAX_GLOBS)
    """Globs over a file's name or its path from the prefix. By default, `*.onnx` in any letter case."""
    exclude: list[ShortText] = Field([], max_length=MAX_GLOBS)
    """Globs of files to leave out, though they are included."""

    def selects(self, path: str, *, named: bool = False) -> bool:
        return is_selected(path, self.include, self.exclude, named=named)
