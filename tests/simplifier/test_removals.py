"""Sequences, zero states, what follows a Gemm, opset imports and stale shapes."""

import numpy as np
import pytest

import onnxmill
from tests.simplifier.support import operators, simplified
from tests.support.models import assert_same_outputs, assert_valid, floats, parse, shape_of

CONSTANTS = "int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1}, int64[2] parts = {1, 4}"
SEQUENCES = {
    "s = SplitToSequence <axis = 1> (x, two)  a = SequenceAt (s, zero)  b = SequenceAt (s, last)  y = Mul (a, b)": [
        "Split",
        "Mul",
    ],
    "s = SplitToSequence <axis = -1> (x, parts)  y = SequenceAt (s, one)": ["Split"],
    "s = SplitToSequence <axis = 1, keepdims = 0> (x)  a = SequenceAt (s, last)  y = Mul (a, a)": ["Gather", "Mul"],
    "s = SplitToSequence <axis = 1> (x)  y = ConcatFromSequence <axis = 0> (s)": ["Split", "Concat"],
    "n = Neg (x)  s = SequenceConstruct (x, n)  y = ConcatFromSequence <axis = -1, new_axis = 1> (s)": [
        *("Neg", "Unsqueeze", "Unsqueeze", "Concat")
    ],
    """e = SequenceEmpty ()  n = Neg (x)  s = SequenceInsert (e, x)  t = SequenceInsert (s, n, last)
    u = SequenceInsert (t, n)  v = SequenceErase (u, zero)  y = ConcatFromSequence <axis = 0> (v)""": ["Neg", "Concat"],
}


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(("body", "left"), SEQUENCES.items())
def test_a_sequence_of_known_length_goes(body, left, opset):
    rank = 3 if "new_axis" in body else 1 if "keepdims" in body else 2
    text = f"g (float[n,5] x) => (float[{','.join('?' * rank)}] y) <{CONSTANTS}> {{ {body} }}"
    assert operators(simplified(text, {"x": floats(3, 5)}, {"x": floats(1, 5)}, opset=opset)) == left


def test_an_empty_item_is_not_stacked_with_others():
    text = """g (float[3,1] x) => (float[?,?,?] y) <int64[2] lengths = {1, 0}> {
        s = SplitToSequence <axis = 1> (x, lengths)  y = ConcatFromSequence <axis = 1, new_axis = 1> (s) }"""
    assert not onnxmill.simplify(parse(text)).changed


def test_computed_lengths_go_to_a_split():
    text = f"""g (float[n] x, int64[2] lengths) => (float[?] y) <{CONSTANTS}> {{
        s = SplitToSequence (x, lengths)  y = SequenceAt (s, one) }}"""
    assert operators(simplified(text, {"x": floats(5), "lengths": np.array([2, 3])})) == ["Split"]


@pytest.mark.parametrize("shape", ["n", "4"])
def test_a_sequence_stays_if_its_length_or_a_position_varies(shape):
    text = f"""g (float[{shape}] x, int64 k) => (float[?] y) <{CONSTANTS}> {{
        s = SplitToSequence (x, two)  a = SequenceAt (s, last)  b = SequenceAt (s, k)  y = Add (a, b) }}"""
    assert "Split" not in operators(simplified(text, {"x": floats(4), "k": np.array(0)}))


@pytest.mark.parametrize(
    ("state", "goes"),
    [
        ("h = ConstantOfShape (size)", True),
        ("h = Expand (zero, size)", True),
        ("a = Expand (zero, size)  b = Concat <axis = 0> (a, a)  h, rest = Split <num_outputs = 2> (b)", True),
        ("h = ConstantOfShape <value = float[1] {0.5}> (size)", False),
        ("h = Expand (default, size)", False),
    ],
)
def test_a_zero_initial_state_goes(state, goes):
    text = f"""g (float[t,n,1] x, float default) => (float[t,1,n,1] y)
        <float[1,4,1] w = {{1,2,3,4}}, int64[1] one = {{1}}, float zero = {{0}}, float default = {{0}}> {{
        n = Shape <start = 1, end = 2> (x)  size = Concat <axis = 0> (one, n, one)  {state}
        y = LSTM <hidden_size = 1> (x, w, w, , , h, h) }}"""
    model = simplified(text, {"x": floats(3, 2, 1), "default": np.array(1, np.float32)})
    assert (operators(model) == ["LSTM"]) == goes


@pytest.mark.parametrize(
    "gemm",
    [
        "Gemm <alpha = 0.5, beta = 2.0> (x, w, c)",
        "Gemm <transA = 1, transB = 1> (x, w)",
        "Gemm <beta = 0.0> (x, w, c)",
        "Gemm (x, w, column)",
    ],
)
@pytest.mark.parametrize(
    ("after", "folds"),
    [
        ("BatchNormalization (f, c, d, d, c)", True),
        *((f"{op} (f, d)", True) for op in ("Mul", "Div", "Add", "Sub")),
        ("Mul (k, f)", True),
        ("Sub (d, f)", False),
        ("Mul (f, column)", False),
    ],
)
def test_what_follows_a_gemm_is_folded(gemm, after, folds):
    text = f"""g (float[2,2] x) => (float[2,2] y) <float[2,2] w = {{1,-2,3,5}}, float[2] c = {{0.5,3}},
        float[2] d = {{-2,7}}, float k = {{3}}, float[2,1] column = {{2,9}}> {{ f = {gemm}  y = {after} }}"""
    assert (operators(simplified(text, {"x": floats(2, 2)})) == ["Gemm"]) == folds


def test_a_batch_norm_after_a_product_without_bias_makes_a_gemm():
    text = """g (float[n,1] x) => (float[n,2] y) <float[1,2] w = {1,-2}, float[2] c = {0.5,3}> {
        f = MatMul (x, w)  y = BatchNormalization (f, c, c, c, c) }"""
    assert operators(simplified(text, {"x": floats(3, 1)})) == ["Gemm"]


def test_only_the_imports_that_no_node_uses_go():
    model = simplified("""<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3, "com.microsoft" : 1, "my" : 1]>
        g (float[2] x) => (float[2] y) { y = my.f (x) }
        <domain: "my", opset_import: ["" : 18, "com.microsoft" : 1, "ai.onnx.ml" : 3]>
        f (a) => (b) { b = com.microsoft.Gelu (a) }""")
    assert list(model.opset_imports) == ["", "com.microsoft", "my"]
    assert [list(function.opset_imports) for function in model.functions.values()] == [["", "com.microsoft"]]


@pytest.mark.parametrize("declared", ["n,4", "n", "3,8", "n,n"])
def test_a_stale_output_shape_is_corrected_with_a_warning(declared):
    model = parse(f"""g (float[n,4] x) => (float[{declared}] y) <int64[2] a = {{0,1}}, int64[2] b = {{1,1}}> {{
        times = Add (a, b)  y = Tile (x, times) }}""")
    (warning,) = onnxmill.simplify(model).warnings
    assert "stale shape of the output 'y'" in warning and shape_of(model, "y") == ["n", 8]
    assert_valid(model)


def test_a_size_that_the_graph_forces_is_not_stale():
    model = parse("""g (float[n] x) => (float[2] y, float z) <float[2] w = {1, 2}> {
        i = Identity (x)  y = Neg (i)  z = MatMul (x, w) }""")
    assert not onnxmill.simplify(model).warnings and shape_of(model, "y") == [2]


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        (
            """g (float[n,k,3] x) => (float[?,?] y) <int64[1] m = {-1}> {
            s = Shape <end = 1> (x)  t = Concat <axis = 0> (s, m)  y = Reshape <allowzero = 1> (x, t) }""",
            {"x": (0, 2, 3)},
        ),
        (
            """g (float[1,p] past, float[b,s] x) => (float[?,?] y, int64[1] k) {
            y = Concat <axis = 1> (past, x)  k = Shape <end = 1> (y) }""",
            {"past": (1, 0), "x": (3, 2)},
        ),
        (
            """g (float[b,s] x, float[b,s] mask) => (float[b,s] y) <float[1,1] mask = {1}> {
            size = Shape (x)  y = Expand (mask, size) }""",
            {"x": (2, 3)},
        ),
    ],
)
def test_empty_inputs_and_defaults_of_another_shape_keep_their_outputs(text, shapes):
    onnxmill.simplify(model := parse(text))
    assert_same_outputs(parse(text), model, {name: floats(*shape) for name, shape in shapes.items()})
