"""The process that runs the library for one job."""

import contextlib
import multiprocessing
import os
import resource
import tempfile
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import pydantic_core

from onnxmill.core.errors import Error
from onnxmill.core.evidence import REPRODUCTION_NAME
from onnxmill.files.loading import weights_files
from onnxmill.pipeline.document import Pipeline
from onnxmill.pipeline.runner import transform
from onnxmill.runtimes import sessions
from onnxmill.runtimes.children import fork_children_from_here
from onnxmill_workers.sandbox.memory import SharedCap
from onnxmill_workers.sandbox.protocol import (
    ActivityReply,
    Confinement,
    ErrorReply,
    ProgressReply,
    SandboxReply,
    SandboxRequest,
    TransformReply,
    WeightsReply,
    WeightsRequest,
)


def serve_job(channel: Connection) -> None:
    def reply(message: SandboxReply) -> None:
        channel.send_bytes(pydantic_core.to_json(message, inf_nan_mode="strings"))

    with contextlib.suppress(EOFError, ConnectionError):  # the worker is done with the job
        _confine(channel.recv())
        threading.Thread(target=_exit_with_parent, daemon=True).start()  # only now: `_confine` forks
        while True:
            _answer(channel.recv(), reply)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _confine(confinement: Confinement) -> None:
    folder, memory_bytes = confinement
    os.chdir(folder)
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    cap = SharedCap(memory_bytes)
    # When the machine runs out of memory, Linux should kill this process rather than the worker.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    fork_children_from_here(sessions.load, cap.lent_to)


def _answer(request: SandboxRequest, reply: Callable[[SandboxReply], None]) -> None:
    try:
        if isinstance(request, WeightsRequest):
            reply(WeightsReply(list(weights_files(request.source))))
        else:
            outcome = transform(
                Pipeline.parse(request.pipeline),
                request.source,
                request.output,
                known_sha256=request.known_sha256,
                progress=lambda stage, step: reply(ProgressReply(stage, step)),
                reproduction=Path(REPRODUCTION_NAME),
                activity=lambda doing: reply(ActivityReply(doing)),
            )
            reply(TransformReply(outcome.report, outcome.files, outcome.further))
    except Error as error:
        reply(ErrorReply(error.to_dict()))
    except MemoryError:
        reply(ErrorReply(None))
    except Exception as error:  # a fault in the library: the job fails, and the worker logs the trace
        fault = Error(f"onnxmill met a fault of its own ({type(error).__name__}: {error}). Please report it.")
        reply(ErrorReply(fault.to_dict(), traceback.format_exc()))
