"""Each row is a graph, and the exact shapes of its last node's outputs. onnxruntime must agree at two sizes."""

# ruff: noqa: E501

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnxmill
from tests.shapes.claims import all_values, exposing_all, false_claims
from tests.support.models import parse

SIZES = [{"b": 2, "n": 9, "m": 12, "p": 3}, {"b": 1, "n": 16, "m": 7, "p": 1}]
QUANTIZED = "float s = {0.5}, uint8 z = {1}"

STANDARD = [
    ("float[b,n] x", "", "f = Flatten <axis = 0> (x)", "[1,b*n]"),
    ("float[b,n,12] x", "int64[4] t = {0,0,-1,4}", "y = Reshape (x, t)", "[b,n,3,4]"),
    ("float[b,n] x", "int64[1] k = {-2}", "s = Shape <start = 1> (x) t = Div (s, k) u = Neg (t) y = ConstantOfShape (u)", "[n//2]"),
    ("float[b,n] x", "int64[1] a = {1}, int64[1] k = {2}, int64[1] e = {9223372036854775807}", "y = Slice (x, a, e, a, k)", "[b,n//2]"),
    ("float[n] x", "int64[1] o = {0}, int64[1] e = {512}", "h = Slice (x, o, e) y = Add (h, x)", "[n]"),
    ("float[n] x, float[512] w", "int64[1] o = {0}", "s = Shape (x) h = Slice (w, o, s) y = Add (h, x)", "[n]"),
    ("float[b,n] x, float[1] v", "int64[1] k = {-1}, int64[1] o = {1}", "s = Shape (x) e = Equal (s, k) t = Where (e, o, s) y = Expand (v, t)", "[b,n]"),
    ("float[n] x", "float h = {1.5}", "s = Shape (x) f = Cast <to = 1> (s) g = Mul (f, h) c = Ceil (g) t = Cast <to = 7> (c) y = ConstantOfShape (t)", "[(3*n + 1)//2]"),
    ("float[n] x", "", "s = Shape (x) f = Cast <to = 3> (s) t = Cast <to = 7> (f) y = ConstantOfShape (t)", "[unk_1]"),
    ("float[n] x", "", "s = Shape (x) f = Cast <to = 10> (s) t = Cast <to = 7> (f) y = ConstantOfShape (t)", "[unk_1]"),
    ("float[b,n] x", "", "s = Shape (x) t = ReduceProd (s) y = ConstantOfShape (t)", "[b*n]"),
    ("float[n] x", "int64 o = {0}, int64 d = {3}", "s = Size (x) y = Range (o, s, d)", "[(n + 2)//3]"),
    (  # PyTorch's F.pad(x, (1, n))
        "float[b,n] x",
        "int64[1] one = {1}, int64[2] rest = {0,0}, int64[2] pairs = {-1,2}, int64[1] last = {-1}, int64[1] o = {0}, int64[1] low = {-9223372036854775807}",
        "s = Shape <start = 1> (x) c = Concat <axis = 0> (one, s, rest) r = Reshape (c, pairs) f = Slice (r, last, low, o, last) "
        "t = Transpose (f) pads = Reshape (t, last) y = Pad (x, pads)",
        "[b,2*n + 1]",
    ),
    ("float[b,n] x", "", "i = NonZero (x) y = Concat <axis = 1> (i, i)", "[2,2*unk_1]"),
    ("float[b,n] x", "", "u, v, w = Split <axis = 1, num_outputs = 3> (x)", "[b,(n + 2)//3] [b,(n + 2)//3] [b,n - 2*((n + 2)//3)]"),
    ("float[b,3,n,m] x, float[8,3,3,3] w", "", "y = Conv <strides = [2,2], pads = [1,1,1,1]> (x, w)", "[b,8,(n + 1)//2,(m + 1)//2]"),
    ("float[b,4,n] x, float[4,3,4] w", "", "y = ConvTranspose <strides = [2], pads = [1,1], group = 2> (x, w)", "[b,6,2*n]"),
    ("float[b,1,n] x", "", "h = MaxPool <kernel_shape = [2], strides = [2]> (x) y = MaxPool <kernel_shape = [2], strides = [2]> (h)", "[b,1,max(1, n//4)]"),
    ("float[b,1,n] x", "", "h, i = MaxPool <kernel_shape = [3], pads = [1,1], strides = [2]> (x)", "[b,1,(n + 1)//2] [b,1,(n + 1)//2]"),
    ("float[b,1,n] x", "", "h, i = MaxPool <kernel_shape = [1]> (x) y = MaxUnpool <kernel_shape = [2], strides = [2]> (h, i)", "[b,1,2*n]"),
    ("float[b,1,n,m] x", "float[4] s = {1,1,2,0.5}", 'y = Resize (x, "", s)', "[b,1,2*n,m//2]"),
    ("float[b,8,n,m] x", "", "h = DepthToSpace <blocksize = 2> (x) y = SpaceToDepth <blocksize = 2> (h)", "[b,8,n,m]"),
    ("float[b,3,n,m] x, float[b,p,5,2] g", "", "y = GridSample (x, g)", "[b,3,p,5]"),
    ("float[b,n,4] x, float[b,m,4] w", "", 'y = Einsum <equation = "...id, ...jd -> ...ij"> (x, w)', "[b,n,m]"),
    ("float[n,4] x, float[4,m] w", "", 'y = Einsum <equation = "zk,ka"> (x, w)', "[m,n]"),
    ("float[4,n] x, float[m,4] w", "", "y = Gemm <transA = 1, transB = 1> (x, w)", "[n,m]"),
    ("float[n,b,3] x, float[2,8,3] w, float[2,8,2] r", "", 'y, h, c = LSTM <hidden_size = 2, direction = "bidirectional"> (x, w, r)', "[n,2,b,2] [2,b,2] [2,b,2]"),
    ("float[b,n,1] x", "int64 hop = {2}, int64 size = {4}", 'y = STFT (x, hop, "", size)', "[b,n//2 - 1,3,2]"),
    ("float[b,n,1] x", "", "y = DFT <onesided = 1> (x)", "[b,n//2 + 1,2]"),
    ("float[b,n,4] x, float[4] w", "", "y, mean, scale = LayerNormalization (x, w)", "[b,n,4] [b,n,1] [b,n,1]"),
    ("float[b,n,4] x, int64[b,m,1] i", "", "y = GatherND <batch_dims = 1> (x, i)", "[b,m,4]"),
    ("int64[b,n] i", "int64 d = {5}, float[2] v = {0,1}", "y = OneHot <axis = 1> (i, d, v)", "[b,5,n]"),
    ("float[b,n] x", "", "y = ArgMax <axis = 1, keepdims = 0> (x)", "[b]"),
    ("float[b,n,3,3] x", "", "y = Det (x)", "[b,n]"),
    ("float[b,3,n,m] x, float[p,4] r, int64[p] i", "", "y = RoiAlign <output_height = 2, output_width = 2> (x, r, i)", "[p,3,2,2]"),
    ("float[n,2] x, float[m,2] w", "", "s = SequenceConstruct (x, w) y = ConcatFromSequence <axis = 0> (s)", "[m + n,2]"),
    ("float[n,2] x, float[m,2] w", "", "y = SequenceConstruct (x, w)", "[None,2]"),
    ("float[n,m] x", "", "s = SplitToSequence <keepdims = 0> (x) y = ConcatFromSequence <axis = 1, new_axis = 1> (s)", "[m,n]"),
    ("float[n,m] x", "", "s = SplitToSequence (x) y = SequenceMap <body = f (float[] i) => (float[] t) { t = Transpose (i) }> (s)", "[m,1]"),
    ("float[n] x", "", "o = Optional (x) y = OptionalGetElement (o)", "[n]"),
]  # fmt: skip

MACHINE_LEARNING = [
    ("float[n,2] x", "", "y = ai.onnx.ml.Scaler <offset = [0.0], scale = [2.0]> (x)", "[n,2]"),
    ("float[n,2] x", "", 'y = ai.onnx.ml.Normalizer <norm = "L1"> (x)', "[n,2]"),
    ("float[2] x", "", "y = ai.onnx.ml.LinearRegressor <coefficients = [1.0, 2.0]> (x)", "[1,1]"),
    ("float[n,1] x", "", 'l, s = ai.onnx.ml.LinearClassifier <coefficients = [1.0], intercepts = [0.0], classlabels_strings = ["a", "b"]> (x)', "[n] [n,2]"),
    ("float[n,1] x", "", "l, s = ai.onnx.ml.SVMClassifier <coefficients = [1.0,1.0,1.0,1.0,1.0,1.0,1.0,1.0,1.0,1.0,1.0,1.0], support_vectors = [1.0,2.0,3.0,4.0], "
     "vectors_per_class = [1,1,1,1], rho = [0.0,0.0,0.0,0.0,0.0,0.0], kernel_params = [1.0,0.0,3.0], classlabels_ints = [0,1,2,3]> (x)", "[n] [n,6]"),
    ("float[n,2] x, float[n,3] w", "", "y = ai.onnx.ml.FeatureVectorizer <inputdimensions = [2,3]> (x, w)", "[n,5]"),
    ("float[n,4] x, int64[m] i", "", "y = ai.onnx.ml.ArrayFeatureExtractor (x, i)", "[n,m]"),
    ("int64[n,1] x", "", "y = ai.onnx.ml.OneHotEncoder <cats_int64s = [0,1,2]> (x)", "[n,1,3]"),
]  # fmt: skip

MICROSOFT = [
    ("float[b,n,4] x, float[4] w", "", "y = com.microsoft.BiasGelu (x, w)", "[b,n,4]"),
    ("float[b,n,4] x, float[4] w", "", 'y, "", "", t = com.microsoft.SkipLayerNormalization (x, x, w, w)', "[b,n,4] [b,n,4]"),
    ("float[b,n,4] x, float[4] w", "", "y = SimplifiedLayerNormalization (x, w)", "[b,n,4]"),
    ("int32[b,n] i, float[20,4] e, float[4] w", "", "y, t = com.microsoft.EmbedLayerNormalization (i, i, e, e, e, w, w, i)", "[b,n,4] [b]"),
    ("float[b,n,4] x, float[4,12] w, float[12] c, float[2,b,2,m,2] past", "", 'y, t = com.microsoft.Attention <num_heads = 2> (x, w, c, "", past)', "[b,n,4] [2,b,2,m + n,2]"),
    ("float[b,n,4] q, float[b,p,4] k, float[b,2,m,2] past", "", 'y, s, t = com.microsoft.MultiHeadAttention <num_heads = 2> (q, k, k, "", "", "", past, past)', "[b,n,4] [b,2,m + p,2] [b,2,m + p,2]"),
    ("float[1,n,32] q, float[1,n,16] k, float[1,1,m,16] past", "int32[1] one = {1}",
     "c = Shape <start = 1, end = 2> (q) d = Shape <start = 2, end = 3> (past) e = Add (c, d) all = Cast <to = 6> (e) last = Sub (all, one) "
     "y, s, t = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1> (q, k, k, past, past, last, all)", "[1,n,32] [1,1,m + n,16] [1,1,m + n,16]"),
    ("float[4,b,n] x, float[b,m,4] w", "", "y = com.microsoft.FusedMatMul <transA = 1, transBatchA = 1, transB = 1, transBatchB = 0> (x, w)", "[b,n,m]"),
    ("float[b,n,16] x, uint8[3,1,8] w, float[3] s", "", "y = com.microsoft.MatMulNBits <K = 16, N = 3, bits = 4, block_size = 16> (x, w, s)", "[b,n,3]"),
    ("uint8[5,8] w, int64[b,n] i, float[5,1] s", "", "y = com.microsoft.GatherBlockQuantized <block_size = 16> (w, i, s)", "[b,n,16]"),
    ("float[b,4] x, uint8[4,3] w", QUANTIZED, "y = com.microsoft.DynamicQuantizeMatMul (x, w, s, z)", "[b,3]"),
    ("uint8[b,4] x, uint8[4,3] w", QUANTIZED, "y = com.microsoft.MatMulIntegerToFloat (x, w, s, s)", "[b,3]"),
    ("uint8[b,4] x, uint8[3,4] w", QUANTIZED, 'y = com.microsoft.QGemm <transB = 1> (x, s, z, w, s, z, "", s, z)', "[b,3]"),
    ("uint8[b,1] x, uint8[n] w", QUANTIZED, "y = com.microsoft.QLinearAdd (x, s, z, w, s, z, s, z)", "[b,n]"),
    ("uint8[b,n] x, uint8[b,m] w", QUANTIZED, "y = com.microsoft.QLinearConcat <axis = 1> (s, z, x, s, z, w, s, z)", "[b,m + n]"),
    ("bool[b,1] c, uint8[n] x", QUANTIZED, "y = com.microsoft.QLinearWhere (c, x, s, z, x, s, z, s, z)", "[b,n]"),
    ("uint8[b,n,m,3] x", QUANTIZED, "y = com.microsoft.QLinearGlobalAveragePool <channels_last = 1> (x, s, z, s, z)", "[b,1,1,3]"),
    ("uint8[b,3,n,m] x", QUANTIZED, "y = com.microsoft.QLinearAveragePool <kernel_shape = [3,3], pads = [1,1,1,1]> (x, s, z, s, z)", "[b,3,n,m]"),
    ("uint8[b,n,m,3] x, uint8[5,3,3,3] w", QUANTIZED, "y = com.microsoft.QLinearConv <channels_last = 1> (x, s, z, w, s, z, s, z)", "[b,n - 2,m - 2,5]"),
    ("float[b,3,n,m] x, float[5,3,1,1] w", "", 'y = com.microsoft.FusedConv <activation = "Relu"> (x, w)', "[b,5,n,m]"),
    ("float[b,n] x", QUANTIZED, "q = com.microsoft.QuantizeLinear (x, s, z) y = com.microsoft.DequantizeLinear (q, s, z)", "[b,n]"),
]  # fmt: skip

ATTENTION = [
    ("float[b,n,8] q, float[b,p,4] k, float[b,1,m,4] past", "", 'y, s, t = Attention <q_num_heads = 2, kv_num_heads = 1> (q, k, k, "", past, past)', "[b,n,8] [b,1,m + p,4] [b,1,m + p,4]"),
]  # fmt: skip

ROWS = [(18, *row) for row in STANDARD + MACHINE_LEARNING + MICROSOFT] + [(23, *row) for row in ATTENTION]


@pytest.mark.parametrize(
    ("opset", "inputs", "constants", "nodes", "expected"), ROWS, ids=[row[3][-60:] for row in ROWS]
)
def test_shapes_are_exact_and_true(opset, inputs, constants, nodes, expected):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "ai.onnx.ml" : 3, "com.microsoft" : 1]>'
    model = parse(f"{header} g ({inputs}) => () <{constants}> {{ {nodes} }}")
    outputs = [value for value in model.graph[-1].outputs if value.name]
    model.graph.outputs.extend(outputs)
    session = exposing_all(ir.to_proto(model))
    report = onnxmill.infer_shapes(model)
    assert " ".join(str(value.shape) for value in outputs) == expected
    assert not report.warnings
    assert all(value.type is not None for value in outputs)
    onnx.shape_inference.infer_shapes(ir.to_proto(model), strict_mode=True)
    for sizes in SIZES:
        shapes = {value: [sizes.get(str(size), size) for size in value.shape] for value in model.graph.inputs}
        feed = {value.name: np.zeros(shape, value.dtype.numpy()) for value, shape in shapes.items()}
        assert false_claims(model, all_values(session, feed)) == []
