import numpy as np
import onnx_ir as ir
import pytest

import onnxmill
from tests.simplifier.support import constant_input, operators, simplified
from tests.support.models import floats, parse

X = {"x": floats(2)}


def test_a_chain_of_constants_folds_and_keeps_its_name():
    model = simplified(
        """g (float[2] x) => (float[2] y) { a = Constant<value_floats = [4.0, 9.0]>()
        b = Sqrt(a) c = Neg(b) y = Add(x, c) }""",
        X,
    )
    assert [node.op_type for node in model.graph] == ["Add"]
    assert list(model.graph.initializers) == ["c"]
    assert constant_input(model, "Add", 1) == [-2, -3]


def test_a_constant_output_is_a_constant_node():
    model = simplified("g (float[2,3] x) => (int64[2] y) { y = Shape(x) }", {"x": floats(2, 3)})
    assert [node.op_type for node in model.graph] == ["Constant"]
    assert [value.name for value in model.graph.inputs] == ["x"]


def test_an_overridable_initializer_is_no_constant():
    text = """g (float[2] x, float[2] w, float[2] v, float[2] idle) => (float[2] y)
        <float[2] w = {0, 0}, float[2] v = {0, 0}, float[2] idle = {0, 0}> { n = Neg(w) a = Add(x, n) y = Add(a, v) }"""
    model = simplified(text, X, X | {"w": floats(2, seed=1), "v": floats(2, seed=2)})
    assert operators(model) == ["Neg", "Add", "Add"]
    assert list(model.graph.initializers) == ["w", "v", "idle"]


@pytest.mark.parametrize(
    "node", ["RandomNormal<shape = [2]>()", "RandomUniformLike(w)", "Bernoulli(w)", "Dropout(w, half, yes)"]
)
def test_what_is_random_is_neither_folded_nor_merged(node):
    model = simplified(f"""g () => (float[2] y) <float[2] w = {{0.5, 0.5}}, float half = {{0.5}}, bool yes = {{1}}> {{
        a = {node} b = {node} y = Sub(a, b)
    }}""")
    assert len(operators(model)) == 3


def test_quantization_keeps_its_form():
    text = """g (float[2] x) => (float[2] y) <int8[2] w = {1, 2}, float[2] f = {1, 2}, float s = {0.5}, int8 z = {0}> {
        dw = DequantizeLinear(w, s, z) nw = Neg(dw)
        qf = QuantizeLinear(f, s, z) df = DequantizeLinear(qf, s, z)
        q = QuantizeLinear(x, s, z) d1 = DequantizeLinear(q, s, z) d2 = DequantizeLinear(q, s, z)
        y = Sum(nw, df, d1, d2)
    }"""
    assert operators(simplified(text, X)) == operators(parse(text))


@pytest.mark.parametrize("node", ["ConstantOfShape(size)", "Expand(one, size)", "Tile(one, size)"])
def test_a_large_result_stays_computed_unless_it_ends_small(node):
    head = "g (float[1] x) => (float[n] y) <int64[1] size = {%d}, float[1] one = {3}>"
    feed, kept = {"x": floats(1)}, node.partition("(")[0]
    assert operators(simplified(f"{head % 100} {{ c = {node} y = Max(x, c) }}", feed)) == [kept, "Max"]
    assert operators(simplified(f"{head % 8} {{ c = {node} y = Max(x, c) }}", feed)) == ["Max"]
    reduced = f"{head % 1000} {{ c = {node} e = Exp(c) r = ReduceMax(e) y = Max(x, r) }}"
    assert operators(simplified(reduced, feed)) == ["Max"]


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("t = Transpose(w) y = MatMul(x, t)", ["MatMul"]),
        ("t = Transpose(w) a = MatMul(x, t) y = MatMul(a, w)", ["Transpose", "MatMul", "MatMul"]),
        ("t = Transpose(w) n = Neg(w) a = MatMul(x, t) y = MatMul(a, n)", ["Transpose", "Neg", "MatMul", "MatMul"]),
        ("a = Slice(w, z, h) b = Slice(w, h, e) p = Mul(x, a) y = Mul(p, b)", ["Mul", "Mul"]),
        ("a, b = Split<num_outputs = 2>(w) p = Mul(x, a) y = Mul(p, b)", ["Mul", "Mul"]),
    ],
)
def test_a_weight_is_folded_only_if_it_then_goes(body, left):
    bounds = "<int64[1] z = {0}, int64[1] h = {16}, int64[1] e = {32}>"
    text = f"g (float[16,32] x, float[32,32] w) => (float[16,32] y) {bounds} {{ {body} }}"
    assert operators(simplified(text, {"x": floats(16, 32)}, weights={"w": floats(32, 32)})) == left


def test_float16_weights_are_not_widened():
    text = "g (float[512] x, float16[512] w) => (float[512] y) { c = Cast<to = 1>(w) y = Add(x, c) }"
    assert operators(simplified(text, weights={"w": floats(512).astype(np.float16)})) == ["Cast", "Add"]


def test_float16_is_rearranged_but_not_rounded():
    text = """g (float16[2] x, float16[2] w) => (float16[2] y) { n = Neg(w) e = Exp(n) l = Log(e) y = Add(x, l) }"""
    feed, weights = {"x": np.zeros(2, np.float16)}, {"w": np.array([1e-4, 2e-4], np.float16)}
    assert operators(simplified(text, feed, weights=weights)) == ["Exp", "Log", "Add"]


def test_a_node_that_fails_on_its_constants_is_left():
    text = "g (int64[1] x) => (int64[1] y) <int64[1] a = {1}, int64[1] z = {0}> { q = Div(a, z) y = Add(x, q) }"
    assert operators(simplified(text)) == ["Div", "Add"]


def test_sizes_that_pass_through_evaluation_layer_after_layer_need_no_more_rounds():
    layers = [
        f"""n{i} = Size(v{i}) f{i} = Cast<to = 1>(n{i}) r{i} = Sqrt(f{i}) k{i} = Cast<to = 7>(r{i})
            s{i} = Expand(k{i}, two) t{i} = Tile(one, s{i}) m{i} = Sin(t{i}) v{i + 1} = Mul(x, m{i})"""
        for i in range(30)
    ]
    model = parse(f"""g (float[3,3] v0, float x) => (float[3,3] v30) <int64[1] two = {{2}}, float[1,1] one = {{1}}> {{
        {" ".join(layers)}
    }}""")
    assert onnxmill.simplify(model).warnings == []
    assert operators(model) == ["Mul"]


CONV = """g (%(t)s[1,8,4,4] x, %(t)s[8,8,3,3] w, %(t)s[8] k) => (%(t)s[1,8,2,2] y) {
    c = Conv(x, w) b = BatchNormalization(c, k, k, k, k) %(end)s
}"""


@pytest.mark.parametrize(
    ("dtype", "end", "left"),
    [
        ("float", "y = Relu(b)", ["Conv", "Relu"]),
        ("float16", "y = Relu(b)", ["Conv", "BatchNormalization", "Relu"]),
        ("float", "r = Relu(x) d = Conv(r, w) y = Max(b, d)", ["Conv", "BatchNormalization", "Relu", "Conv", "Max"]),
    ],
)
def test_a_fusion_is_made_only_if_it_neither_rounds_again_nor_copies_weights(dtype, end, left):
    kind = ir.DataType[dtype.upper()].numpy()
    weights = {"w": floats(8, 8, 3, 3).astype(kind) / 8, "k": np.abs(floats(8)).astype(kind) + 1}
    feed = {"x": floats(1, 8, 4, 4).astype(kind)}
    assert operators(simplified(CONV % {"t": dtype, "end": end}, feed, weights=weights)) == left


def test_ir_3_loses_its_dead_weights_and_gets_constant_nodes():
    text = """g (float[2] x, float[2] w, float[2] v, float[2] u) => (float[2] y)
        <float[2] w = {1, 2}, float[2] v = {3, 4}, float[2] u = {3, 4}> { n = Neg(w) y = Sum(x, n, v, u) }"""
    model = simplified(text, X, opset=8, ir_version=3)
    assert [node.op_type for node in model.graph] == ["Constant", "Sum"]
    assert [value.name for value in model.graph.inputs] == ["x", "v"]
    assert model.ir_version == 3


def test_no_integer_constant_node_is_made_before_opset_9():
    text = "g (float[6] x, float[2,3] like) => (float[2,3] y) { s = Shape(like) y = Reshape(x, s) }"
    assert operators(simplified(text, opset=8, ir_version=3)) == ["Shape", "Reshape"]
    assert operators(simplified(text, opset=9, ir_version=3)) == ["Reshape"]
