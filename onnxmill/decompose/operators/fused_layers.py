"""onnxruntime's fused activations, normalizations, convolutions and matrix products."""

from types import SimpleNamespace

import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.foreign import REQUIRED, fused, plus, read
from onnxmill.decompose.moves import at_least_float32, swap_axes
from onnxmill.decompose.table import decomposes

WINDOW = dict.fromkeys(["auto_pad", "dilations", "kernel_shape", "pads", "strides"])
"""The attributes that convolutions and pools share with the standard ones."""


@fused("Gelu", "BiasGelu", "FastGelu")
def standard_gelu(node: NodeView, op: Ops) -> Replacement:
    read(node, 2)
    return op.Gelu(plus(op, node.input(), node.optional(1)), approximate="tanh" if node.op_type == "FastGelu" else None)


@fused("GemmFastGelu")
def gelu_of_product(node: NodeView, op: Ops) -> Replacement:
    read(node, 3)
    return op.Gelu(plus(op, op.MatMul(node.input(0), node.input(1)), node.optional(2)), approximate="tanh")


@fused("QuickGelu")
def times_sigmoid(node: NodeView, op: Ops) -> Replacement:
    return op.Mul(node.input(), op.Sigmoid(op.Mul(node.input(), read(node, 1, alpha=1.702).alpha)))


@fused("BiasSplitGelu")
def gated_gelu(node: NodeView, op: Ops) -> Replacement:
    read(node, 2)
    left, right = op.node("Split", [op.Add(*node.inputs)], {"axis": -1, "num_outputs": 2}, outputs=2)
    return op.Mul(left, op.Gelu(right))


@fused("BiasAdd")
def two_additions(node: NodeView, op: Ops) -> Replacement:
    read(node, 3)
    return op.Add(op.Add(node.input(0), node.input(1)), node.input(2))


def _rms_normalized(op: Ops, x: ir.Value, scale: ir.Value, epsilon: float, axis: int = -1) -> ir.Value:
    return op.node("RMSNormalization", [x, scale], {"axis": axis, "epsilon": epsilon}, opset=23)[0]


@decomposes("SimplifiedLayerNormalization")
def standard_rms_normalization(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 2, axis=-1, epsilon=1e-5, stash_type=1)
    x = at_least_float32(op, node.input())
    mean_square = op.ReduceMean(op.Mul(x, x), list(range(op.axis(given.axis, x), op.rank(x))))
    normal = _rms_normalized(op, node.input(), node.input(1), given.epsilon, given.axis)
    return normal, op.cast(op.Reciprocal(op.Sqrt(op.Add(mean_square, given.epsilon))), given.stash_type)


@fused("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def sum_then_normalization(node: NodeView, op: Ops) -> Replacement:
    is_simplified = "Simplified" in node.op_type
    bias_place = 3 if is_simplified else 4
    epsilon = read(node, bias_place + 1, epsilon=1e-12).epsilon
    total = plus(op, op.Add(node.input(0), node.input(1)), node.optional(bias_place))
    if is_simplified:
        return _rms_normalized(op, total, node.input(2), epsilon), None, None, total
    return op.LayerNormalization(total, node.input(2), node.optional(3), epsilon=epsilon), None, None, total


@fused("EmbedLayerNormalization")
def embeddings_then_normalization(node: NodeView, op: Ops) -> Replacement:
    epsilon = read(node, 9, epsilon=1e-12, mask_index_type=1).epsilon
    ids = node.input()
    total = op.Add(op.Gather(node.input(2), ids), op.Gather(node.input(3), node.optional(8) or op.positions(ids, 1)))
    if node.optional(1) is not None:
        total = op.Add(total, op.Gather(node.input(4), node.input(1)))
    normal = op.LayerNormalization(total, node.input(5), node.input(6), epsilon=epsilon)
    return normal, token_counts(op, ids, node.optional(7)), total


def token_counts(op: Ops, ids: ir.Value, mask: ir.Value | None) -> ir.Value:
    if mask is None:
        return op.Expand(op.constant(0, DataType.INT32), op.dim(ids, 0))
    return op.ReduceSum(op.cast(op.Equal(mask, 1), DataType.INT32), [1], keepdims=0)


@fused("GroupNorm", "SkipGroupNorm")
def standard_group_normalization(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 5, activation=REQUIRED, channels_last=1, epsilon=1e-5, groups=REQUIRED)
    total, skip = node.input(), node.optional(3)
    if skip is not None and not given.channels_last:
        raise Refusal("it adds to an image whose channels come first")
    if skip is not None:
        total = plus(op, op.Add(total, op.unsqueeze(skip, [1, 2] * (op.rank(skip) == 2))), node.optional(4))
    x = channels_first(op, total, given.channels_last)
    inputs = [x, op.cast_like(node.input(1), x), op.cast_like(node.input(2), x)]
    (y,) = op.node("GroupNormalization", inputs, {"num_groups": given.groups, "epsilon": given.epsilon}, opset=21)
    return channels_last(op, op.Mul(y, op.Sigmoid(y)) if given.activation else y, given.channels_last), total


def channels_first(op: Ops, x: ir.Value, is_last: bool) -> ir.Value:
    return op.Transpose(x, perm=[0, op.rank(x) - 1, *range(1, op.rank(x) - 1)]) if is_last else x


def channels_last(op: Ops, x: ir.Value, is_wanted: bool) -> ir.Value:
    return op.Transpose(x, perm=[0, *range(2, op.rank(x)), 1]) if is_wanted else x


_ACTIVATION_SETTINGS = {
    **dict.fromkeys(["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh", "HardSwish"], ()),
    **dict.fromkeys(["Elu", "LeakyRelu", "ThresholdedRelu"], ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


def _activated(op: Ops, x: ir.Value, name: str | None, numbers: list[float]) -> ir.Value:
    if not name:
        return x
    if name == "Clip":
        return op.Clip(x, *numbers)
    if name not in _ACTIVATION_SETTINGS:
        raise Refusal(f"onnxmill does not know its activation {name!r}")
    return op.node(name, [x], dict(zip(_ACTIVATION_SETTINGS[name], numbers, strict=False)))[0]


def settings(given: SimpleNamespace, *more: str) -> dict[str, object]:
    return {name: getattr(given, name) for name in (*WINDOW, *more)}


@fused("FusedConv")
def conv_then_activation(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 4, activation=None, activation_params=[], group=1, **WINDOW)
    convolved = op.Conv(node.input(0), node.input(1), node.optional(2), **settings(given, "group"))
    return _activated(op, plus(op, convolved, node.optional(3)), given.activation, given.activation_params)


@fused("NhwcMaxPool")
def max_pool_between_transposes(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 1, ceil_mode=0, **WINDOW)
    return channels_last(op, op.MaxPool(channels_first(op, node.input(), True), **settings(given, "ceil_mode")), True)


@fused("FusedGemm")
def gemm_then_activation(node: NodeView, op: Ops) -> Replacement:
    numbers = dict.fromkeys(["activation_alpha", "activation_beta", "activation_gamma"])
    given = read(node, 3, activation=None, alpha=1.0, beta=1.0, transA=0, transB=0, **numbers)
    product = op.Gemm(*node.ir.inputs, alpha=given.alpha, beta=given.beta, transA=given.transA, transB=given.transB)
    wanted = _ACTIVATION_SETTINGS.get(given.activation, ())
    return _activated(op, product, given.activation, [getattr(given, f"activation_{name}") for name in wanted])


@fused("FusedMatMul", "TransposeMatMul")
def matmul_of_transposes(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 2, alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0)
    operands = []
    for x, letter in zip(node.inputs, "AB", strict=True):
        if getattr(given, f"transBatch{letter}"):
            x = op.Transpose(x, perm=[*range(1, op.rank(x) - 1), 0, op.rank(x) - 1])
        operands.append(swap_axes(op, x, -1, -2) if getattr(given, f"trans{letter}") and op.rank(x) > 1 else x)
    return op.Mul(op.MatMul(*operands), given.alpha)


@fused("CDist")
def pairwise_distances(node: NodeView, op: Ops) -> Replacement:
    metric = read(node, 2, metric="sqeuclidean").metric
    if metric not in ("euclidean", "sqeuclidean"):
        raise Refusal(f"onnxmill does not know its metric {metric!r}")
    differences = op.Sub(op.Unsqueeze(node.input(0), [1]), node.input(1))
    return (op.ReduceL2 if metric == "euclidean" else op.ReduceSumSquare)(differences, [2], keepdims=0)


@fused("Trilu")
def standard_triangle(node: NodeView, op: Ops) -> Replacement:
    return op.Trilu(*node.ir.inputs, upper=read(node, 2, upper=1).upper)
