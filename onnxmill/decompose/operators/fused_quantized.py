"""The operators that work on 8-bit tensors. Their weights stay as they are stored."""

import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.bodies import call_text
from onnxmill.decompose.building import END, NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.foreign import REQUIRED, fused, plus, read, refuse_inputs, refuse_set
from onnxmill.decompose.moves import reverse
from onnxmill.decompose.operators.fused_layers import WINDOW, channels_first, channels_last, settings, token_counts
from onnxmill.decompose.table import decomposes
from onnxmill.decompose.weights import derived, stored, transposed


def scaled_product(
    op: Ops, a: ir.Value, b: ir.Value, a_zero: ir.Value | None, b_zero: ir.Value | None, scale: ir.Value
) -> ir.Value:
    return op.Mul(op.cast_like(op.MatMulInteger(a, b, a_zero, b_zero), scale), scale)


def _dynamically_quantized(op: Ops, x: ir.Value) -> list[ir.Value]:
    return list(op.node("DynamicQuantizeLinear", [x], {}, outputs=3))


@fused("DynamicQuantizeMatMul")
def quantize_then_multiply(node: NodeView, op: Ops) -> Replacement:
    read(node, 5)
    a, scale, zero = _dynamically_quantized(op, node.input())
    product = scaled_product(op, a, node.input(1), zero, node.optional(3), op.Mul(scale, node.input(2)))
    return plus(op, product, node.optional(4))


@fused("MatMulIntegerToFloat")
def multiply_then_scale(node: NodeView, op: Ops) -> Replacement:
    read(node, 7)
    scale = op.Mul(op.cast(node.input(2), DataType.FLOAT), op.cast(node.input(3), DataType.FLOAT))
    product = scaled_product(op, node.input(0), node.input(1), node.optional(4), node.optional(5), scale)
    return plus(op, op.cast_like(product, node.input(2)), node.optional(6))


@fused("QGemm")
def integer_gemm(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 9, alpha=1.0, transA=0, transB=0)
    a = op.Transpose(node.input(0), perm=[1, 0]) if given.transA else node.input(0)
    b = transposed(op, node.input(3), [1, 0]) if given.transB else node.input(3)
    sums = op.cast(plus(op, op.MatMulInteger(a, b, node.input(2), node.input(5)), node.optional(6)), DataType.FLOAT)
    scale = op.Mul(op.Mul(node.input(1), given.alpha), node.input(4))
    if node.optional(7) is None:
        return op.Mul(sums, scale)
    return _requantized(op, sums, op.Div(scale, node.input(7)), node.input(8))


def _requantized(op: Ops, sums: ir.Value, scale: ir.Value, zero: ir.Value) -> ir.Value:
    """The scales are multiplied together first, as in onnxruntime's kernels, so that both round alike."""
    return op.QuantizeLinear(op.Mul(sums, scale), op.constant(1.0), op.Reshape(zero, op.vector()))


@decomposes("QLinearMatMul")
def integer_matmul(node: NodeView, op: Ops) -> Replacement:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = node.inputs
    if (
        op.dtype(scale) is not DataType.FLOAT
        or not op.dtype(a).is_integer()
        or op.facts.shape(a_scale) not in ((), (1,))
    ):
        raise Refusal("it has a scale for each row, or types other than 8-bit integers and float32")
    sums = op.cast(op.MatMulInteger(a, b, a_zero, b_zero), DataType.FLOAT)
    return _requantized(op, sums, op.Div(op.Mul(a_scale, b_scale), scale), zero)


@decomposes("QLinearConv", "com.microsoft.QLinearConv")
def conv_of_whole_numbers(node: NodeView, op: Ops) -> Replacement:
    """float32 adds whole numbers exactly up to 2**24, and a sum beyond that is rounded to it in either case."""
    given = read(node, 9, channels_last=0, group=1, **WINDOW)
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = node.inputs
    x = op.DequantizeLinear(channels_first(op, x, given.channels_last), op.constant(1.0), _scalar(op, x_zero))
    w = _dequantized_weights(op, w, op.Expand(op.constant(1.0), op.Shape(w_zero)), w_zero, axis=0)
    sums = op.Conv(x, w, *(op.cast(each, DataType.FLOAT) for each in bias), **settings(given, "group"))
    factor = op.Reshape(op.Div(op.Mul(x_scale, w_scale), scale), [-1] + [1] * (op.rank(x) - 2))
    return channels_last(op, _requantized(op, sums, factor, zero), given.channels_last)


@fused("QLinearConv")
def standard_quantized_conv(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 9, channels_last=0, group=1, **WINDOW)
    x = channels_first(op, node.input(), given.channels_last)
    return channels_last(op, op.QLinearConv(x, *node.inputs[1:], **settings(given, "group")), given.channels_last)


def _scalar(op: Ops, value: ir.Value) -> ir.Value:
    return op.Reshape(value, op.vector())


def _dequantized_weights(op: Ops, weights: ir.Value, scale: ir.Value, zero: ir.Value | None, **rest: int) -> ir.Value:
    return op.unfolded("DequantizeLinear", [weights, scale, zero], rest)


def _real(node: NodeView, op: Ops, place: int) -> ir.Value:
    """Dequantize the input at this place, which its scale and zero point follow."""
    zero = node.optional(place + 2)
    return _dequantized_weights(op, node.input(place), _scalar(op, node.input(place + 1)), zero and _scalar(op, zero))


def _quantized(node: NodeView, op: Ops, x: ir.Value, place: int) -> ir.Value:
    zero = node.optional(place + 1) or op.constant(0, op.dtype(node.output))
    return op.QuantizeLinear(x, _scalar(op, node.input(place)), _scalar(op, zero))


@fused("QLinearAdd", "QLinearMul", approximate=True)
def arithmetic_in_floats(node: NodeView, op: Ops) -> Replacement:
    read(node, 8)
    combine = op.Add if node.op_type == "QLinearAdd" else op.Mul
    return _quantized(node, op, combine(_real(node, op, 0), _real(node, op, 3)), 6)


@fused("QLinearSigmoid", "QLinearLeakyRelu")
def activation_in_floats(node: NodeView, op: Ops) -> Replacement:
    alpha, x = read(node, 5, alpha=0.01).alpha, _real(node, op, 0)
    return _quantized(node, op, op.Sigmoid(x) if node.op_type == "QLinearSigmoid" else op.LeakyRelu(x, alpha=alpha), 3)


@fused("QLinearSoftmax", approximate=True)
def softmax_in_floats(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 5, axis=-1, opset=REQUIRED)
    return _quantized(node, op, op.node("Softmax", [_real(node, op, 0)], {"axis": given.axis}, opset=given.opset)[0], 3)


@fused("QLinearAveragePool", "QLinearGlobalAveragePool", approximate=True)
def average_in_floats(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 5, channels_last=0, ceil_mode=0, count_include_pad=0, **WINDOW)
    x = channels_first(op, _real(node, op, 0), given.channels_last)
    if node.op_type == "QLinearGlobalAveragePool":
        pooled = op.GlobalAveragePool(x)
    else:
        pooled = op.AveragePool(x, **settings(given, "ceil_mode", "count_include_pad"))
    return _quantized(node, op, channels_last(op, pooled, given.channels_last), 3)


@fused("QLinearConcat")
def concat_in_floats(node: NodeView, op: Ops) -> Replacement:
    axis = read(node, len(node.ir.inputs), axis=REQUIRED).axis
    return _quantized(node, op, op.Concat(*(_real(node, op, i) for i in range(2, len(node.inputs), 3)), axis=axis), 0)


@fused("QLinearWhere")
def choice_in_floats(node: NodeView, op: Ops) -> Replacement:
    read(node, 9)
    return _quantized(node, op, op.Where(node.input(), _real(node, op, 1), _real(node, op, 4)), 7)


@fused("QuantizeLinear", "DequantizeLinear")
def standard_quantization(node: NodeView, op: Ops) -> Replacement:
    return op.unfolded(node.op_type, node.ir.inputs, {"axis": read(node, 3, axis=1).axis}, opset=21)


@fused("QEmbedLayerNormalization")
def quantized_embeddings(node: NodeView, op: Ops) -> Replacement:
    epsilon, ids = read(node, 18, epsilon=1e-12).epsilon, node.input()

    def real(place: int, rows: ir.Value | None = None) -> ir.Value:
        table = node.input(place) if rows is None else op.Gather(node.input(place), rows)
        return op.DequantizeLinear(table, _scalar(op, node.input(place + 6)), _scalar(op, node.input(place + 11)))

    total = op.Add(real(2, ids), real(3, op.positions(ids, 1)))
    total = plus(op, total, node.optional(1) and real(4, node.input(1)))
    return op.LayerNormalization(total, real(5), real(6), epsilon=epsilon), token_counts(op, ids, node.optional(7))


_LSTM_STEPS = """
steps (inputs, h0, c0, weights, scale, zero) => (states) {{
  h_last, c_last, states = Scan (h0, c0, inputs) <num_scan_inputs = 1, body = step (
      float[?, {size}] h, float[?, {size}] c, float[?, {gates}] given
  ) => (float[?, {size}] h_next, float[?, {size}] c_next, float[?, {both}] state) {{
    quantized, h_scale, h_zero = DynamicQuantizeLinear (h)
    sums = MatMulInteger (quantized, weights, h_zero, zero)
    real = Cast <to = 1> (sums)
    factor = Mul (h_scale, scale)
    recurrent = Mul (real, factor)
    total = Add (given, recurrent)
    i, o, f, g = Split <axis = 1, num_outputs = 4> (total)
    input_gate = Sigmoid (i)
    output_gate = Sigmoid (o)
    forget_gate = Sigmoid (f)
    candidate = Tanh (g)
    kept = Mul (forget_gate, c)
    added = Mul (input_gate, candidate)
    c_next = Add (kept, added)
    squashed = Tanh (c_next)
    h_next = Mul (output_gate, squashed)
    state = Concat <axis = 1> (h_next, c_next)
  }}>
}}"""
_LSTM = {"direction": "forward", "hidden_size": REQUIRED, "input_forget": 0}
_LSTM_RARITIES = dict.fromkeys(["activation_alpha", "activation_beta", "activations", "clip"])


@fused("DynamicQuantizeLSTM")
def lstm_step_by_step(node: NodeView, op: Ops) -> Replacement:
    """The state is quantized anew at each step, as in the fused operator, and that takes a loop."""
    given = read(node, 12, **_LSTM, **_LSTM_RARITIES)
    refuse_set(given, "input_forget", *_LSTM_RARITIES)
    refuse_inputs(node, 4, 7)
    size, results = given.hidden_size, []
    x, x_scale, x_zero = _dynamically_quantized(op, node.input())
    zeros = op.Expand(op.constant(0.0), op.vector(op.dim(x, 1), size))
    body = _LSTM_STEPS.format(size=size, gates=4 * size, both=2 * size)
    for way, is_reversed in enumerate({"forward": [False], "reverse": [True]}.get(given.direction, [False, True])):
        w, r, bias, _, h, c, _, w_scale, w_zero, r_scale, r_zero = (
            value and _one_direction(op, value, way) for value in node.ir.inputs[1:]
        )
        if w is None or r is None or w_scale is None or r_scale is None or r_zero is None:
            raise Refusal("it lacks a weight, a scale or a zero point")
        gates = scaled_product(op, x, w, x_zero, w_zero, op.Mul(x_scale, w_scale))
        gates = plus(op, gates, bias and op.ReduceSum(op.Reshape(bias, [2, -1]), [0], keepdims=0))
        states = call_text(
            op, body, reverse(op, gates, 0) if is_reversed else gates, h or zeros, c or zeros, r, r_scale, r_zero
        )
        last = op.Slice(states, [-1], [END], [0])
        outputs = op.Slice(reverse(op, states, 0) if is_reversed else states, [0], [size], [2])
        results.append(
            [op.Unsqueeze(outputs, [1]), op.Slice(last, [0], [size], [2]), op.Slice(last, [size], [END], [2])]
        )
    return [op.Concat(*parts, axis=axis) for axis, parts in zip((1, 0, 0), zip(*results, strict=True), strict=True)]


def _one_direction(op: Ops, value: ir.Value, way: int) -> ir.Value:
    if (tensor := stored(op, value)) is None or len(value.consumers()) > 2:
        return op.Gather(value, way)
    return derived(op, value, lambda array: array[way], tensor.dtype, tensor.shape.numpy()[1:])


@fused("DynamicQuantizeLSTM", approximate=True)
def lstm_of_dequantized_weights(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 12, **_LSTM, **_LSTM_RARITIES)

    def real(place: int, scale_place: int) -> ir.Value:
        scale, zero = (op.Reshape(node.input(i), [0, 1, -1]) for i in (scale_place, scale_place + 1))
        whole = op.Sub(op.unfolded("Cast", [node.input(place)], {"to": int(DataType.FLOAT)}), op.cast_like(zero, scale))
        return op.Transpose(op.Mul(whole, scale), perm=[0, 2, 1])

    return op.node("LSTM", [node.input(), real(1, 8), real(2, 10), *node.ir.inputs[3:8]], vars(given), outputs=3)
