"""Plain onnxruntime, which is the fuzzer's only judge."""

import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as errors

REFUSALS = (errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.RuntimeException, errors.NotImplemented)


def open_session(model, *, optimized=False):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimized:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_reuse = options.enable_mem_pattern = options.enable_cpu_mem_arena = False
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False)


def run(session, values):
    """Return the outputs by name, fed with whichever of `values` the model takes."""
    taken = {value.name for value in (*session.get_inputs(), *session.get_overridable_initializers())}
    arrays = session.run(None, {name: value for name, value in values.items() if name in taken})
    return {output.name: array for output, array in zip(session.get_outputs(), arrays, strict=True)}
