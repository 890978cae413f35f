"""Small models and pipelines for tests of the service."""

import onnx_ir as ir

from tests.support.models import floats, parse, write

INFER = [{"type": "infer_shapes"}]
WRONG = [{"type": "rewrite", "rules": [{"name": "wrong", "match": "Relu(x)", "replace": "Abs(x)"}]}]


def relu():
    return parse("g (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }")


def with_weights(folder, *, columns=64, seed=0, location="w.bin"):
    """Save a model whose one weight, of 256 bytes a column, is in a file of its own. Return the graph's path."""
    model = parse(f"g (float[n, 64] x) => (float[n, {columns}] y) <float[1] w = {{0}}> {{ y = MatMul(x, w) }}")
    weight = model.graph.initializers["w"]
    weight.const_value, weight.shape = ir.tensor(floats(64, columns, seed=seed), name="w"), ir.Shape([64, columns])
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    return write(model, folder / "model.onnx", save_as_external_data=True, location=location)


def endless():
    """A model that loads at once, and that onnxruntime never finishes running."""
    return parse("""
        g (float[2] x) => (float[2] y) <int64 trips = {9000000000000000000}, bool always = {1}> {
            y = Loop(trips, always, x) <body = turn (int64 i, bool go, float[2] a) => (bool again, float[2] b) {
                again = Identity(go)
                b = Sin(a)
            }>
        }
    """)
