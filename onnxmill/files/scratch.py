"""Scratch folders that are cleaned up, even after their owner was killed. Importing this module loads no engine."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = ".onnxmill-scratch-"


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a folder in `parent`, and hold a lock on it that the system drops if this process dies."""
    remove_abandoned(parent)
    with contextlib.ExitStack() as cleanup:
        with _locked(parent, fcntl.LOCK_SH):  # or another process could find the folder before it is locked
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            cleanup.enter_context(_locked(folder, fcntl.LOCK_SH))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        # A folder that cannot be locked is in use, already gone, or another user's.
        with (
            contextlib.suppress(OSError),
            _locked(parent, fcntl.LOCK_EX | fcntl.LOCK_NB),
            _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB),
        ):
            shutil.rmtree(folder)


@contextlib.contextmanager
def _locked(folder: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
