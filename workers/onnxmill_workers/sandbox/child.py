"""The process that runs the library for one job. It reads requests and writes replies, each a JSON object."""

import contextlib
import json
import multiprocessing
import os
import resource
import tempfile
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pydantic_core

from onnxmill.core.errors import Error
from onnxmill.files.loading import weights_files
from onnxmill.pipeline.document import Pipeline
from onnxmill.pipeline.runner import transform

Reply = Callable[..., None]


def serve_job(channel: Connection) -> None:
    def reply(**message: object) -> None:
        channel.send_bytes(pydantic_core.to_json(message, inf_nan_mode="strings"))

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):  # the worker is done with the job
        _confine(**json.loads(channel.recv_bytes()))
        while True:
            _answer(json.loads(channel.recv_bytes()), reply)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _confine(folder: str, memory_bytes: int) -> None:
    os.chdir(folder)
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # RLIMIT_AS would also count weights that are only mapped. The call fails under a lower cap, and on macOS.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    # When the machine runs out of memory, Linux should kill this process rather than the worker.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _answer(request: dict[str, Any], reply: Reply) -> None:
    try:
        if request["call"] == "weights_files":
            reply(result=weights_files(request["source"]))
        else:
            reply(result=_transform(request, reply))
    except Error as error:
        reply(error=error.to_dict())
    except MemoryError:
        reply(out_of_memory=True)
    except Exception as error:  # a fault in the library: the job fails, and the worker logs the trace
        fault = Error(f"onnxmill met a fault of its own ({type(error).__name__}: {error}). Please report it.")
        reply(error=fault.to_dict(), trace=traceback.format_exc())


def _transform(request: dict[str, Any], reply: Reply) -> dict[str, object]:
    outcome = transform(
        Pipeline.parse(request["pipeline"]),
        Path(request["source"]),
        Path(request["output"]),
        known_sha256=request["known_sha256"],
        progress=lambda stage, step: reply(progress=[stage, step]),
    )
    return outcome._asdict()
