"""A small model that is built like a language model: layers of one size, each with a cache."""

import onnx
import onnx.parser

from tests.support.models import floats, run_model

WIDTH = 48
LAYER_BYTES = 2 * WIDTH * WIDTH * 4

_LAYER = """
    k{n} = MatMul(h{n}, key{n})
    present_{n} = Concat<axis = 1>(past_{n}, k{n})
    seen{n} = ReduceMean<axes = [1]>(present_{n})
    mixed{n} = Mul(k{n}, seen{n})
    out{n} = MatMul(mixed{n}, proj{n})
    gated{n} = Mul(out{n}, gate)
    squashed{n} = Tanh(gated{n})
    h{after} = Add(h{n}, squashed{n})"""


def layered_model(layers=4, seed=0):
    past = "".join(f", float[batch, past, {WIDTH}] past_{n}" for n in range(layers))
    present = "".join(f", float[batch, total, {WIDTH}] present_{n}" for n in range(layers))
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
    g (float[batch, seq, {WIDTH}] h0, float[batch, seq, 1] mask{past})
        => (float[batch, seq, {WIDTH}] logits{present}) {{
        gate = Sigmoid(mask)
        {"".join(_LAYER.format(n=n, after=n + 1) for n in range(layers))}
        logits = Neg(h{layers})
    }}""")
    names = [f"{kind}{n}" for n in range(layers) for kind in ("key", "proj")]
    for number, name in enumerate(names, 100 * seed):
        model.graph.initializer.append(onnx.numpy_helper.from_array(floats(WIDTH, WIDTH, seed=number) / 8, name))
    return model


def layered_feed(layers=4, seq=3, past=2):
    caches = {f"past_{n}": floats(1, past, WIDTH, seed=n) for n in range(layers)}
    return {"h0": floats(1, seq, WIDTH), "mask": floats(1, seq, 1), **caches}


def run_by_name(path, values):
    """Run a model on those of the values that it takes, and return its outputs by name."""
    graph = onnx.load(path, load_external_data=False).graph
    outputs = run_model(path, {value.name: values[value.name] for value in graph.input})
    return dict(zip((value.name for value in graph.output), outputs, strict=True))
