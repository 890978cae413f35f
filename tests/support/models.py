"""Builds models from ONNX text, and runs them."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnx_ir as ir
import onnxruntime as ort

DATA = Path(__file__).parent.parent / "data"


def parse(text, opset=18, ir_version=8):
    """Parse a graph in ONNX text. The header is added unless the text has one."""
    if not text.lstrip().startswith("<"):
        text = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>\n{text}'
    return ir.from_proto(onnx.parser.parse_model(text))


def write(model, path, **options):
    """Save with onnx's own writer, and return the path."""
    onnx.save(ir.to_proto(model), path, **options)
    return path


def run_model(model, feed):
    """Run an ir.Model, a ModelProto or a file in onnxruntime, unoptimized, and return its outputs in order."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    proto = ir.to_proto(model) if isinstance(model, ir.Model) else model
    source = proto.SerializeToString() if isinstance(proto, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, ["CPUExecutionProvider"]).run(None, feed)


def assert_same_outputs(source, result, feed, rtol=1e-5, atol=1e-6):
    for got, want in zip(run_model(result, feed), run_model(source, feed), strict=True):
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, strict=True)


def assert_valid(model):
    onnx.checker.check_model(ir.to_proto(model), full_check=True)


def op_types(model):
    return [node.op_type for node in model.graph]


def shape_of(model, name):
    """Return the declared shape of a value in any scope, as integers, strings and None."""
    shape = ir.convenience.create_value_mapping(model.graph)[name].shape
    return None if shape is None else [size if isinstance(size, int) else size.value for size in shape]


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def case(name):
    """Return the model, the step's options and the feeds of one of the cases in `tests/data/cases`."""
    entry = json.loads((DATA / "cases" / "cases.json").read_text())[name]
    feeds = [{key: _case_input(spec, seed) for seed, (key, spec) in enumerate(feed.items())} for feed in entry["feeds"]]
    options = {key: value for key, value in entry["step"].items() if key != "type"}
    return parse((DATA / "cases" / f"{name}.onnxtxt").read_text()), options, feeds


def _case_input(spec, seed):
    return np.array(spec["value"] if "value" in spec else floats(*spec["shape"], seed=seed), spec["dtype"])
