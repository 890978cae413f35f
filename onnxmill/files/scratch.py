"""Scratch folders that are cleaned up, even after their owner was killed. Importing this module loads no engine."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_PREFIX = ".onnxmill-scratch-"
_OWNER = ".onnxmill-owner"
"""The owner locks this file, and then marks it. NFS shares a lock on a file between hosts, but not one on a folder."""
_UNLOCKED_LIFE_SECONDS = 24 * 3600


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a folder in `parent`, and hold a lock in it that the system drops if this process dies."""
    remove_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        with (folder / _OWNER).open("xb", buffering=0) as owner:
            with contextlib.suppress(OSError):  # some file systems have no locks
                if _lock(owner):
                    owner.write(b"locked")
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # it is in use, already gone, or another user's
            if _is_abandoned(folder):
                (folder / _OWNER).unlink(missing_ok=True)  # which Windows refuses while the owner has it open
                shutil.rmtree(folder)


def _is_abandoned(folder: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), (folder / _OWNER).open("r+b") as owner:
        if owner.read(1):
            return _lock(owner)
    newest = max(path.lstat().st_mtime for path in (folder, *folder.iterdir()))
    return time.time() - newest > _UNLOCKED_LIFE_SECONDS


def _lock(file: BinaryIO) -> bool:
    """Return False where there is no `fcntl`, as on Windows. Raise `OSError` if another process has the lock."""
    try:
        import fcntl
    except ImportError:
        return False
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return True
