"""Random graphs, taken down and up again, give the outputs that they gave."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

import onnxmill
from tests.support.conversions import assert_agree, make_feed, model_at
from tests.support.models import assert_valid

SOURCE = 24  # onnxruntime runs Swish at no later one
CONSTANTS = """float[4] gain = {1,-2,3,0.5}, float low = {-1}, float high = {2}, int64 one = {1}, int64 zero = {0},
    int64[1] first = {0}, int64[1] second = {-2}, int64[1] last = {-1}, int64[1] start = {-99},
    int64[2] ends = {1,-1}, int64[4] order = {-1,0,2,1}, int64[2] halves = {2,2}"""

# Each reads the earlier values A and B, all of shape [n, m, 4], and makes Y of that shape. T and U are its own.
BLOCKS = [
    "Y = Add (A, B)",
    "Y = Gelu (A)",
    'Y = Gelu <approximate = "tanh"> (A)',
    "Y = HardSwish (A)",
    "Y = Mish (A)",
    "Y = Swish (A)",
    "Y = Celu (A)",
    "Y = Clip (A, low, high)",
    "Y = Softmax <axis = AXIS> (A)",
    "Y = LogSoftmax <axis = AXIS> (A)",
    "Y = LayerNormalization <axis = AXIS, epsilon = 0.1> (A, gain, gain)",
    "Y = RMSNormalization <axis = AXIS, epsilon = 0.1> (A, gain)",
    "T = ReduceMean (A, second) Y = Sub (B, T)",
    "T = ReduceMax (A, last) Y = Min (B, T)",
    "T = ReduceSum <keepdims = 0> (A, first) U = Unsqueeze (T, first) Y = Add (B, U)",
    "T = ReduceL2 <noop_with_empty_axes = 1> (A) Y = Neg (T)",
    "T, U = Split <axis = -1, num_outputs = 2> (A) Y = Concat <axis = -1> (U, T)",
    "T, U = Split <axis = 2> (A, halves) Y = Concat <axis = 2> (U, U)",
    'Y = Pad <mode = "wrap"> (A, ends, "", second)',
    "Y = Pad (A, ends, high, last)",
    "Y = Trilu (A, one)",
    "Y = CumSum <reverse = 1> (A, one)",
    "Y = Slice (A, last, start, second, last)",
    "Y = Gather <axis = -1> (A, order)",
    "T = Transpose (A) U = Shape (B) Y = Reshape <allowzero = 1> (T, U)",
    "T = Shape <start = -2, end = -1> (A) U = CastLike (T, B) Y = Div (B, U)",
    "T = GreaterOrEqual (A, B) Y = Where (T, A, B)",
    'T = Einsum <equation = "bik,bjk->bij"> (A, B) U = Tanh (T) Y = MatMul (U, A)',
    "Y = Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1> (A, B, B)",
    "T = Size (A) U = Greater (T, zero) Y = If (U) <then_branch = t () => (Y_t) { Y_t = Gelu (A) },"
    " else_branch = e () => (Y_e) { Y_e = Identity (B) }>",
]


@st.composite
def graphs(draw):
    nodes = []
    for index in range(draw(st.integers(1, 6))):
        words = {
            "AXIS": str(draw(st.integers(-3, 2))),
            "A": f"v{index}",
            "B": f"v{draw(st.integers(0, index))}",
            **{letter: f"{letter.lower()}{index}" for letter in "TU"},
            "Y": f"v{index + 1}",
        }
        block = draw(st.sampled_from(BLOCKS))
        nodes.append(re.sub(r"\b(AXIS|[ABTUY])(?![a-zA-Z])", lambda found, words=words: words[found[1]], block))
    return f"g (float[n,m,4] v0) => (float[n,m,4] v{len(nodes)}) <{CONSTANTS}> {{ {' '.join(nodes)} }}"


@settings(max_examples=50)
@given(graphs(), st.integers(9, SOURCE - 1), st.integers(1, 3), st.integers(2, 5))
def test_down_and_up_again_keeps_the_outputs(text, lowest, n, m):
    source, model = model_at(text, SOURCE), model_at(text, SOURCE)
    feed = make_feed(source, {"n": n, "m": m})
    for target in (lowest, SOURCE):
        onnxmill.convert_opset(model, opset=target)
        assert_valid(model)
        assert_agree(source, model, feed)
