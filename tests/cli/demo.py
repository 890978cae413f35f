"""Runs `onnxmill up --demo` as a user would."""

import json
import signal
import subprocess
from contextlib import contextmanager

import psutil

from tests.support.servers import Process, clean_environment, eventually, free_port


@contextmanager
def demo(program, folder, **variables):
    """Yield the process once it serves. Afterwards, check that Ctrl-C ends it and all that it started."""
    command = [*program, "up", "--demo", "--workers", 1, "--port", port := free_port()]
    up = Process(command, folder / f"up-{port}.log", cwd=folder, env=clean_environment() | variables)
    up.is_ready = lambda: up.has_logged(f"serving at http://127.0.0.1:{port}")
    with up:
        yield up
        started = up.descendants()
        assert up.stop(signal.SIGINT) == 0, up.log
    assert len(started) >= 2
    eventually(lambda: not any(map(_is_alive, started)), 10)
    assert "Traceback" not in up.log


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def printed_line(up, start):
    (line,) = [line.strip() for line in up.log.splitlines() if line.strip().startswith(start)]
    return line


def paste(line):
    """Run a line in a new shell, in another folder, and return the JSON that it prints."""
    done = subprocess.run(["sh", "-c", line], cwd="/", env=clean_environment(), capture_output=True, check=True)
    return json.loads(done.stdout)
