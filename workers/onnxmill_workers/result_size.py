"""Stops a job whose result is out of all proportion to what it read, before that fills the disk."""

from contextlib import suppress
from pathlib import Path

from onnxmill.core.errors import LimitExceeded

FREE_BYTES = 2**28
"""A result may always be this large."""


class ResultSizeLimit:
    def __init__(self, job_folder: Path, result_folder: Path, max_growth: float) -> None:
        """Make this when the job's folder holds all its inputs, and nothing else."""
        self._result_folder, self._input_bytes = result_folder, _bytes_in(job_folder)
        self._most_bytes = max(FREE_BYTES, int(max_growth * self._input_bytes))

    def check(self) -> None:
        if _bytes_in(self._result_folder) > self._most_bytes:
            raise LimitExceeded(
                f"The result passes its limit of {self._most_bytes:,} bytes, for inputs of {self._input_bytes:,}. "
                "Keep shared weights external, or fold less. The operator can raise ONNXMILL_MAX_RESULT_GROWTH."
            )


def _bytes_in(folder: Path) -> int:
    total = 0
    with suppress(FileNotFoundError):  # a file was renamed just now, and the next look will count it
        for path in folder.rglob("*"):
            total += path.lstat().st_size
    return total
