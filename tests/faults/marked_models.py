"""Models that name their own weights' hash, so that any reader can tell whether a graph has the right ones."""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from tests.support.models import floats, run_model

ROWS = 64
SMALL, SEVERAL_PARTS = 16, 40_000
"""Columns. The second makes 10 MB, which moves through S3 in two parts."""


def marked_model(seed, columns=SMALL, *, external=True):
    """Return a model's files by name, the graph file last."""
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18]>
        g (float[n, {ROWS}] x) => (float[n, {columns}] y) {{ product = MatMul(x, w) y = Relu(product) }}""")
    data = floats(ROWS, columns, seed=seed).tobytes()
    model.doc_string = hashlib.sha256(data).hexdigest()
    weight = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[ROWS, columns])
    if not external:
        weight.raw_data = data
        return {"model.onnx": model.SerializeToString()}
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="w.bin")
    return {"w.bin": data, "model.onnx": model.SerializeToString()}


def flaw_in(graph, read_beside):
    """Say what is wrong with a graph file's weights, or return None. `read_beside` gives None for a missing file."""
    model = onnx.load_from_string(graph)
    [weight] = model.graph.initializer
    data = weight.raw_data
    if place := {entry.key: entry.value for entry in weight.external_data}:
        if (data := read_beside(place["location"])) is None:
            return "has no weights"
        data = data[int(place.get("offset", 0)) :][: int(place.get("length", len(data)))]
    return None if hashlib.sha256(data).hexdigest() == model.doc_string else "has another model's weights"


def gives_outputs_of(graph, read_beside, seed, columns):
    """Run a stored model in onnxruntime, and compare it with what numpy makes of that marked model's weights."""
    x = floats(2, ROWS)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "graph").write_bytes(graph)
        for entry in onnx.load_from_string(graph).graph.initializer[0].external_data:
            if entry.key == "location":
                Path(folder, entry.value).write_bytes(read_beside(entry.value))
        (y,) = run_model(Path(folder, "graph"), {"x": x})
    expected = np.maximum(x @ floats(ROWS, columns, seed=seed), 0)
    return y.shape == expected.shape and np.allclose(y, expected, atol=1e-3)
