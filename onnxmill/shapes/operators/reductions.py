"""Reductions and normalizations."""

import functools

import numpy as np
import onnx_ir as ir

from onnxmill.shapes import scalars
from onnxmill.shapes.call import Call, positive_axis, replaced, static
from onnxmill.shapes.facts import Fact, tensor
from onnxmill.shapes.registry import rule

_FOLDS = {"ReduceProd": "Mul", "ReduceSum": "Add", "ReduceMin": "Min", "ReduceMax": "Max"}


@rule(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
)
def reduce(call: Call) -> Fact:
    keep, listed = call.attribute("keepdims", 1), call.values(1, "axes", [])
    if not listed and call.attribute("noop_with_empty_axes", 0):
        return tensor(call.shape(0))
    if not listed and not keep and not call.has_shape(0):
        return tensor([])
    source = call.shape(0)
    if static(listed) is None:
        return tensor([1 if size == 1 else None for size in source] if keep else None)
    axes = {positive_axis(axis, len(source)) for axis in listed} or range(len(source))
    shape = [1 if axis in axes else size for axis, size in enumerate(source) if keep or axis not in axes]
    elements, dtype, fold = call.elements(0), call.dtype(0), _FOLDS.get(call.node.op_type)
    if elements is None or not elements.size or len(axes) < len(source) or not (fold and dtype and dtype.is_integer()):
        return tensor(shape)
    result = functools.reduce(functools.partial(scalars.compute, call.known, fold, dtype), elements.flat)
    return tensor(shape, elements=np.full([1] * len(shape), result, object))


@rule("ArgMax ArgMin")
def arg_extreme(call: Call) -> Fact:
    return tensor(replaced(call.shape(0), call.attribute("axis", 0), *[1] * bool(call.attribute("keepdims", 1))))


@rule("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def global_pool(call: Call) -> Fact:
    batch, channels, *space = call.shape(0)
    return tensor([batch, channels, *[1] * len(space)])


@rule("LayerNormalization")
@rule("SimplifiedLayerNormalization")  # onnxruntime's, though in the default domain
def layer_normalization(call: Call) -> list[Fact]:
    shape, stash = call.shape(0), ir.DataType(call.attribute("stash_type", 1))
    axis = positive_axis(call.attribute("axis", -1), len(shape))
    statistics = [*shape[:axis], *[1] * (len(shape) - axis)]
    dtype = call.dtype(0 if call.node.op_type == "LayerNormalization" else 1)
    return [tensor(shape, dtype), tensor(statistics, stash), tensor(statistics, stash)]


@rule("RMSNormalization")
def rms_normalization(call: Call) -> Fact:
    return tensor(call.shape(0))


@rule("BatchNormalization")
def batch_normalization(call: Call) -> list[Fact]:
    return [tensor(call.shape(0)), *(tensor(call.fact(3).shape) for _ in range(4))]


@rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(call: Call) -> list[Fact]:
    return [tensor(call.fact(0).shape), tensor([]), tensor([])]
