"""onnxruntime, as the child process loads it. Like every backend, this file imports nothing of onnxmill."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import onnxruntime as ort

_FATAL_ONLY = 4
"""The log level at which onnxruntime prints nothing of a failure that it also raises."""


def load(
    model: bytes | str, threads: int, weights_folder: str | None = None, default_options: bool = False
) -> tuple[tuple[list[str], dict[str, str]], Callable[[dict[str, Any]], list[Any]]]:
    """Return the names of the required inputs and the type of each output, and a function that runs the model.

    It runs exactly as it is written, unless `default_options` leaves optimizations and the reuse of buffers on.
    """
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not default_options:
        options.add_session_config_entry("session.disable_prepacking", "1")  # it would copy the weights
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.enable_mem_reuse = False  # it shares buffers by declared shapes, which may be wrong
    if weights_folder is not None:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", weights_folder)
    session = ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
    quiet = ort.RunOptions()
    quiet.log_severity_level = _FATAL_ONLY
    inputs = [value.name for value in session.get_inputs()]
    outputs = {value.name: value.type for value in session.get_outputs()}
    names = list(outputs)
    return (inputs, outputs), lambda feed: session.run(names, feed, quiet)
