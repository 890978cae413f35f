"""Operators that are rebuilt from the standard's own definition of them."""

from onnx_ir import DataType

from onnxmill.decompose.bodies import expand
from onnxmill.decompose.building import NodeView, Ops, Replacement
from onnxmill.opsets.crossings import down, up

_OLD_HAMMING = {"alpha": 25 / 46, "beta": 21 / 46}


@down(11, "DynamicQuantizeLinear")
@down(14, "HardSwish")
@down(15, "Bernoulli")
@down(17, "BlackmanWindow", "HammingWindow", "HannWindow")
@down(18, "CenterCropPad", "Mish")
@down(24, "Swish")
@down(27, "CausalConvWithState", "LinearAttention")
@down(28, "SwiGLU")
@down(29, "GeGLU", "GroupedMatMul", "LogCumSumExp", "Pack", "Unpack")
def standard_definition(node: NodeView, op: Ops) -> Replacement:
    return expand(node, op)


@down(12, "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(node: NodeView, op: Ops) -> Replacement:
    """In float16, the sum behind a mean would overflow."""
    if op.tracker.dtype(node.input()) is not DataType.FLOAT16:
        return expand(node, op)
    weights = node.optional(2)
    inputs = [op.cast(node.input(0), DataType.FLOAT), node.input(1), weights and op.cast(weights, DataType.FLOAT)]
    results = op.node(node.op_type, inputs, node.ir.attributes, outputs=len(node.ir.outputs), opset=12)
    return [op.cast(result, DataType.FLOAT16) for result in results]


@down(17, "SequenceMap")
def sequence_map(node: NodeView, op: Ops) -> Replacement:
    """The definition takes in the node's body, which is written in the node's opset."""
    return expand(node, op, opset=op.tracker.opsets[node.ir])


@down(29, "CausalConvWithState")
def causal_conv_without_dilation(node: NodeView, op: Ops) -> Replacement:
    if not node.is_default("dilation"):
        return expand(node, op)
    node.drop("dilation")
    return None


@down(29, "LinearAttention")
def linear_attention_without_value_heads(node: NodeView, op: Ops) -> Replacement:
    if node["v_num_heads"] not in (0, node["kv_num_heads"]) or node.uses_output(2):
        return expand(node, op)
    node.drop("v_num_heads")
    node.keep_outputs(2)
    return None


@up(29, "HammingWindow")
def hamming_with_old_coefficients(node: NodeView, op: Ops) -> None:
    node.set(**_OLD_HAMMING)


@down(29, "HammingWindow")
def hamming_with_fixed_coefficients(node: NodeView, op: Ops) -> Replacement:
    if any(abs(node[name] - old) > 1e-7 for name, old in _OLD_HAMMING.items()):
        return expand(node, op)
    node.drop(*_OLD_HAMMING)
    return None
