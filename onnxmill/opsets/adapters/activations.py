"""The Softmax family, Dropout and other activations."""

import math

import numpy as np
import onnx_ir as ir

from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import at_least_float32, attribute_to_input, count_axes_from_front, swap_axes
from onnxmill.opsets.crossings import down, up

_SOFTMAXES = ("Hardmax", "LogSoftmax", "Softmax")


@up(13, *_SOFTMAXES)
def softmax_over_one_axis(node: NodeView, op: Ops) -> Replacement:
    """Before 13, the axis and all later ones were flattened and taken together."""
    data, axis = node.input(), node["axis"]
    if _is_last_that_counts(op, data, axis):
        node.set(axis=axis)
        return None
    (flat,) = op.again(op.Flatten(data, axis=axis), axis=1)
    return op.reshape(flat, op.Shape(data))


@down(13, *_SOFTMAXES)
def softmax_over_last_axis(node: NodeView, op: Ops) -> Replacement:
    data, axis = node.input(), node["axis"]
    if _is_last_that_counts(op, data, axis):
        node.set(axis=axis)
        return None
    if op.facts.rank(data) is None and node.op_type != "Hardmax":
        shifted = op.Sub(data, op.ReduceMax(data, [axis]))
        powers = op.Exp(shifted)
        total = op.ReduceSum(powers, [axis])
        return op.Div(powers, total) if node.op_type == "Softmax" else op.Sub(shifted, op.Log(total))
    (swapped,) = op.again(swap_axes(op, data, axis, -1), axis=-1)
    return swap_axes(op, swapped, axis, -1)


def _is_last_that_counts(op: Ops, data: ir.Value, axis: int) -> bool:
    shape = op.facts.shape(data)
    return axis == -1 or (shape is not None and all(op.facts.equal(size, 1) for size in shape[axis:][1:]))


@down(11, *_SOFTMAXES)
def softmax_axis_from_front(node: NodeView, op: Ops) -> None:
    count_axes_from_front(node, op, "axis")


@down(20, "Gelu")
def gelu(node: NodeView, op: Ops) -> Replacement:
    """The nodes are in the order that PyTorch exports, which runtimes recognise and fuse."""
    x = node.input()
    if node["approximate"] == "tanh":
        cubic = op.Add(x, op.Mul(op.Mul(x, op.Mul(x, x)), 0.044715))
        curve = op.Tanh(op.Mul(cubic, math.sqrt(2 / math.pi)))
    else:
        curve = op.Erf(op.Div(x, math.sqrt(2)))
    return op.Mul(op.Mul(x, 0.5), op.Add(curve, 1))


@down(12, "Celu")
def celu(node: NodeView, op: Ops) -> Replacement:
    x, alpha = node.input(), node["alpha"]
    return op.Where(op.Greater(x, 0), x, op.Mul(op.Elu(op.Div(x, alpha)), alpha))  # x / alpha may overflow


@down(10, "ThresholdedRelu")
def thresholded_relu(node: NodeView, op: Ops) -> Replacement:
    """The threshold is a float32, and would move if it were rounded to float16."""
    return op.Where(op.Greater(at_least_float32(op, node.input()), node["alpha"]), node.input(), 0)


@down(14, "Relu")
def relu_of_integers(node: NodeView, op: Ops) -> Replacement:
    dtype = op.tracker.dtype(node.input())
    return op.Max(node.input(), 0) if dtype is not None and dtype.is_integer() else None


@up(10, "Dropout")
def dropout_with_boolean_mask(node: NodeView, op: Ops) -> Replacement:
    return _dropout_in_inference(node, op, op.dtype(node.input()) if node.uses_output(1) else None)


@down(10, "Dropout")
def dropout_with_float_mask(node: NodeView, op: Ops) -> Replacement:
    return _dropout_in_inference(node, op, ir.DataType.BOOL if node.uses_output(1) else None)


@up(12, "Dropout")
def dropout_ratio_as_input(node: NodeView, op: Ops) -> None:
    if "ratio" in node.ir.attributes:
        attribute_to_input(node, op, "ratio", 1, ir.DataType.FLOAT)


@down(12, "Dropout")
def dropout_ratio_as_attribute(node: NodeView, op: Ops) -> Replacement:
    ratio, training = node.optional(1), node.optional(2)
    if training is not None and any(op.numbers(training, "training_mode")):
        raise Refusal(f"it is in training mode, which opset {node.target} cannot ask for")
    known = op.contents(ratio) if ratio is not None else None
    node.set(ratio=None if known is None else float(known.item()), seed=None)
    node.set_inputs(node.input())
    return _dropout_in_inference(node, op, ir.DataType.BOOL if node.uses_output(1) else None)


def _dropout_in_inference(node: NodeView, op: Ops, mask_type: ir.DataType | None) -> Replacement:
    """Keep the node without its mask, or, if the mask is used, spell out that nothing is dropped."""
    if mask_type is None:
        node.keep_outputs(1)
        return None
    return node.input(), op.ConstantOfShape(op.Shape(node.input()), value=ir.tensor(np.ones(1, mask_type.numpy())))
