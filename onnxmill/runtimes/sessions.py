"""Sets onnxruntime up to run a model exactly as it is written."""

from pathlib import Path

import onnx
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

FATAL_ONLY = 4
"""The log level at which onnxruntime prints nothing of a failure that it also raises."""

RUNTIME_ERRORS = (
    ort_errors.Fail,
    ort_errors.InvalidArgument,
    ort_errors.InvalidGraph,
    ort_errors.InvalidProtobuf,
    ort_errors.NotImplemented,
    ort_errors.RuntimeException,
    ort_errors.EPFail,
)


def open_session(model: onnx.ModelProto, *, threads: int, weights_folder: Path | None = None) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.enable_mem_reuse = False  # it shares buffers by declared shapes, which may be wrong
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.disable_prepacking", "1")  # it would copy the weights
    if weights_folder is not None:
        folder = str(weights_folder.absolute())
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False)
