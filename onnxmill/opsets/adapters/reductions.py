"""The Reduce family, ArgMax, ArgMin and TopK."""

import numpy as np
from onnx_ir import DataType

from onnxmill.decompose.bodies import expand
from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import attribute_to_input, count_axes_from_front, integers_to_attribute, reverse
from onnxmill.opsets.crossings import down, up

_SUMS = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare")
_CHANGED_AT_18 = (*_SUMS, "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd")
_FIRST_OPSET_WITH_COMPUTED_SUM_AXES = 13


@up(13, "ReduceSum")
@up(18, *_CHANGED_AT_18)
def axes_as_input(node: NodeView, op: Ops) -> None:
    attribute_to_input(node, op, "axes", 1)


@down(13, "ReduceSum")
@down(18, *_CHANGED_AT_18)
def axes_as_attribute(node: NodeView, op: Ops) -> Replacement:
    axes = node.optional(1)
    if node["noop_with_empty_axes"] and (axes is None or not op.numbers(axes, "axes")):
        return _reduce_over_no_axis(node, op)
    is_computed = axes is not None and op.contents(axes) is None and op.static(axes, 0) != 0
    if is_computed and node.op_type in _SUMS and node.target >= _FIRST_OPSET_WITH_COMPUTED_SUM_AXES:
        return expand(node, op)
    integers_to_attribute(node, op, 1, "axes")
    node.drop("noop_with_empty_axes")
    return None


def _reduce_over_no_axis(node: NodeView, op: Ops) -> Replacement:
    data = node.input()
    match node.op_type:
        case "ReduceL1" | "ReduceL2":
            return op.Abs(data)
        case "ReduceSumSquare":
            return op.Mul(data, data)
        case "ReduceLogSum":
            return op.Log(data)
    return data


@down(11, "ReduceSum", *_CHANGED_AT_18)
def axes_from_front(node: NodeView, op: Ops) -> None:
    count_axes_from_front(node, op, "axes")


@down(20, "ReduceMax", "ReduceMin")
def extreme_of_booleans(node: NodeView, op: Ops) -> Replacement:
    """A cast back would make true of the maximum of nothing, which is the lowest integer."""
    if op.tracker.dtype(node.input()) is not DataType.BOOL:
        return None
    return op.Greater(op.again(op.cast(node.input(), DataType.INT32), node.optional(1))[0], 0)


@down(12, "ReduceMax", "ReduceMin")
def extreme_of_bytes(node: NodeView, op: Ops) -> Replacement:
    dtype = op.tracker.dtype(node.input())
    if dtype not in (DataType.INT8, DataType.UINT8):
        return None
    (extreme,) = op.again(op.cast(node.input(), DataType.FLOAT))
    limits = np.iinfo(dtype.numpy())  # the extreme of nothing is an infinity
    return op.cast(op.Clip(extreme, limits.min, limits.max), dtype)


@down(12, "ArgMax", "ArgMin")
def first_index_only(node: NodeView, op: Ops) -> Replacement:
    if node.is_default("select_last_index"):
        node.drop("select_last_index")
        return None
    data, axis = node.input(), node["axis"]
    (from_end,) = op.again(reverse(op, data, axis), select_last_index=None)
    return op.Sub(op.Sub(op.length(data, axis), 1), from_end)


@down(11, "ArgMax", "ArgMin")
def axis_from_front(node: NodeView, op: Ops) -> None:
    count_axes_from_front(node, op, "axis")


@up(10, "TopK")
def k_as_input(node: NodeView, op: Ops) -> None:
    node.set_input(1, op.vector(node["k"]))
    node.drop("k")


@down(10, "TopK")
def k_as_attribute(node: NodeView, op: Ops) -> None:
    if not (k := op.numbers(node.input(1), "k")[0]):
        raise Refusal("its k is 0, which the older operator does not take")
    node.set(k=k)
    node.set_input(1, None)


@down(11, "TopK")
def largest_only(node: NodeView, op: Ops) -> Replacement:
    """The older operator always sorts, which is one of the orders that sorted=0 allows."""
    data = node.input()
    if node["largest"]:
        node.drop("largest", "sorted")
        return None
    dtype = op.dtype(data)
    keys = op.Neg(data if dtype.is_floating_point() or dtype.bitwidth == 64 else op.cast(data, DataType.DOUBLE))
    if not dtype.is_floating_point() or op.facts.rank(data) is None:
        values, indices = op.again(keys, node.input(1), largest=None, sorted=None)
        return op.cast(op.Neg(values), dtype), indices
    keys = op.Where(op.IsNaN(keys), -np.inf, op.Max(keys, dtype.min))  # NaN counts as the largest, beyond infinity
    _, indices = op.again(keys, node.input(1), largest=None, sorted=None)
    return op.GatherElements(data, indices, axis=node["axis"]), indices
