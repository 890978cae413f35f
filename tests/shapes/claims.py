"""Judges a model's annotations by running it. It shares no code with the engine."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort


def open_session(proto):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return ort.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])


def exposing_all(proto):
    """Return a session whose outputs are all the values of the main graph, with no annotation to mislead it."""
    bare = onnx.ModelProto.FromString(proto.SerializeToString())
    del bare.graph.value_info[:], bare.graph.output[:]
    for name in (name for node in bare.graph.node for name in node.output if name):
        bare.graph.output.add(name=name)
    return open_session(bare)


def all_values(session, feed):
    return feed | dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))


def false_claims(model, actual):
    """List what the main graph's annotations say that is not so of the actual values."""
    values = [*model.graph.inputs, *(value for node in model.graph for value in node.outputs)]
    faults, claims = [], []
    for value in (value for value in values if value.name in actual):
        found = actual[value.name]
        for array in found if isinstance(found, list) else [found]:
            if not isinstance(array, np.ndarray):
                continue
            if value.type is not None and value.dtype != ir.DataType.from_numpy(array.dtype):
                faults.append(f"{value.name} is {array.dtype}, not {value.dtype}")
            if value.shape is not None and len(value.shape) != array.ndim:
                faults.append(f"{value.name} is {array.shape}, not {value.shape}")
            elif value.shape is not None:
                claims += [(value, str(size), real) for size, real in zip(value.shape, array.shape, strict=True)]
    claims = [claim for claim in claims if claim[1] != "None"]
    symbols = {text: real for _, text, real in reversed(claims) if text.isidentifier()}
    for value, text, real in claims:
        if _evaluate(text, symbols, real) != real:
            faults.append(f"{value.name} has {real} for {text} in {value.shape}, where {symbols}")
    return faults


def _evaluate(text, symbols, real):
    try:
        return eval(text, {"min": min, "max": max}, symbols)
    except NameError:  # over a symbol that never stands alone, so only its own text can contradict it
        return symbols.setdefault(text, real)
    except ZeroDivisionError:
        return None
