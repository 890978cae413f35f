"""The operators that were experimental up to opset 9, and that later opsets lack or redefine."""

import numpy as np

from onnxmill.decompose.building import END, NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import at_least_float32
from onnxmill.opsets.crossings import retired


@retired("Affine")
def affine(node: NodeView, op: Ops) -> Replacement:
    return op.Add(op.Mul(node.input(), node["alpha"]), node["beta"])


@retired("Scale")
def scale(node: NodeView, op: Ops) -> Replacement:
    return op.Mul(node.input(), node["scale"])


@retired("ImageScaler")
def image_scaler(node: NodeView, op: Ops) -> Replacement:
    return op.Add(op.Mul(node.input(), node["scale"]), np.reshape(node["bias"] or 0, [-1, 1, 1]))


@retired("ScaledTanh")
def scaled_tanh(node: NodeView, op: Ops) -> Replacement:
    return op.Mul(op.Tanh(op.Mul(node.input(), _stated(node, "beta"))), _stated(node, "alpha"))


@retired("ParametricSoftplus")
def parametric_softplus(node: NodeView, op: Ops) -> Replacement:
    return op.Mul(op.Softplus(op.Mul(node.input(), _stated(node, "beta"))), _stated(node, "alpha"))


def _stated(node: NodeView, name: str) -> float:
    if node[name] is None:
        raise Refusal(f"it lacks its attribute {name!r}")
    return float(node[name])


@retired("Crop")
def crop(node: NodeView, op: Ops) -> Replacement:
    """`scale` is the height and width to keep. Without it, the right and bottom borders decide them."""
    if len(node["border"] or ()) != 4:
        raise Refusal("its border does not have four sides")
    left, top, right, bottom = node["border"]
    ends = np.add([top, left], node["scale"]) if node["scale"] else [-bottom or END, -right or END]
    return op.Slice(node.input(), [top, left], ends, [2, 3])


@retired("DynamicSlice")
def dynamic_slice(node: NodeView, op: Ops) -> Replacement:
    return op.Slice(*node.inputs)


@retired("MeanVarianceNormalization")
def normalization_of_images(node: NodeView, op: Ops) -> Replacement:
    axes = [0, 1, 2, 3] if node["across_channels"] else [0, 2, 3]
    if node["normalize_variance"]:
        return op.MeanVarianceNormalization(node.input(), axes=axes)
    x = at_least_float32(op, node.input())
    return op.cast_like(op.Sub(x, op.ReduceMean(x, axes)), node.input())
