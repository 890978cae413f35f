"""Slice, Pad and Trilu: operators that keep part of a tensor, or surround it."""

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import END, NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import attribute_to_input, attribute_value, integers_to_attribute, select, wrap_indices
from onnxmill.opsets.crossings import down, up

_SLICE_BOUNDS = ("starts", "ends", "axes")


@up(10, "Slice")
def slice_bounds_as_inputs(node: NodeView, op: Ops) -> None:
    for index, name in enumerate(_SLICE_BOUNDS, 1):
        attribute_to_input(node, op, name, index)


@down(10, "Slice")
def slice_bounds_as_attributes(node: NodeView, op: Ops) -> Replacement:
    starts, ends, axes, steps = node.input(1), node.input(2), node.optional(3), node.optional(4)
    strides = op.numbers(steps, "steps") if steps else [1] * op.size(starts, 0)
    if set(strides) == {1} and op.contents(starts) is not None and op.contents(ends) is not None:
        node.set_input(4, None)
        for index, name in reversed(list(enumerate(_SLICE_BOUNDS, 1))):
            integers_to_attribute(node, op, index, name)
        return None
    data = node.input()
    for index, axis in enumerate(op.numbers(axes, "axes") if axes else range(len(strides))):
        start, end = (op.cast(op.Gather(bounds, index), DataType.INT64) for bounds in (starts, ends))
        data = op.Gather(data, _sliced_positions(op, op.length(data, axis), start, end, strides[index]), axis=axis)
    return data


def _sliced_positions(op: Ops, size: ir.Value, start: ir.Value, end: ir.Value, step: int) -> ir.Value:
    last = size if step > 0 else op.Sub(size, 1)
    if step < 0:  # onnxruntime takes the largest integer for "to the very end", backwards too
        end = op.Where(op.Or(op.Equal(end, END), op.Equal(end, np.iinfo(np.int32).max)), -END, end)
    start = op.Min(op.Max(wrap_indices(op, start, size), 0), last)
    return op.Range(start, op.Min(op.Max(wrap_indices(op, end, size), 0 if step > 0 else -1), last), step)


@down(11, "Slice")
def slice_axes_from_front(node: NodeView, op: Ops) -> None:
    if (axes := node.optional(3)) is not None and min(op.numbers(axes, "axes"), default=0) < 0:
        counted = [op.axis(axis, node.input()) for axis in op.numbers(axes, "axes")]
        node.set_input(3, op.constant(counted, op.dtype(axes)))


@up(11, "Pad")
def pads_as_inputs(node: NodeView, op: Ops) -> None:
    attribute_to_input(node, op, "pads", 1)
    if "value" in node.ir.attributes:
        node.set_input(2, attribute_value(node, op, "value", op.dtype(node.input())))
        node.drop("value")


@down(11, "Pad")
def pads_as_attributes(node: NodeView, op: Ops) -> Replacement:
    data, pads, filler = node.input(0), node.input(1), node.optional(2)
    value = op.contents(filler) if filler and node["mode"] == "constant" else np.zeros(())
    is_float32 = value is not None and np.array_equal(value.astype(np.float32), value, equal_nan=True)
    if value is None or not is_float32 or op.contents(pads) is None or not op.dtype(data).is_floating_point():
        return _pad_by_gathering(node, op)
    node.set(value=float(value.item()) or None)
    node.set_input(2, None)
    integers_to_attribute(node, op, 1, "pads")
    return None


@down(18, "Pad")
def pads_for_all_axes(node: NodeView, op: Ops) -> None:
    if node.optional(3) is not None:
        node.set_inputs(node.input(), _all_pads(node, op), node.optional(2))


@down(19, "Pad")
def pad_without_wrap(node: NodeView, op: Ops) -> Replacement:
    return _pad_by_gathering(node, op) if node["mode"] == "wrap" else None


def _all_pads(node: NodeView, op: Ops) -> ir.Value:
    data, pads, axes = node.input(0), node.input(1), node.optional(3)
    if axes is None:
        return pads
    rank = op.rank(data)
    axes = wrap_indices(op, op.cast(axes, DataType.INT64), op.constant(rank))
    return op.ScatterElements(np.zeros(2 * rank), op.vector(axes, op.Add(axes, rank)), pads)


def _pad_by_gathering(node: NodeView, op: Ops) -> ir.Value:
    data, pads, rank = node.input(), _all_pads(node, op), op.rank(node.input())
    amounts = op.facts.elements(pads)
    for axis in range(rank):
        if amounts is None or not (op.facts.equal(amounts[axis], 0) and op.facts.equal(amounts[axis + rank], 0)):
            data = _pad_axis(node, op, data, axis, op.Gather(pads, axis), op.Gather(pads, axis + rank))
    return data


def _pad_axis(node: NodeView, op: Ops, data: ir.Value, axis: int, before: ir.Value, after: ir.Value) -> ir.Value:
    """A negative amount crops, and does so before the other side is padded."""
    size, first = op.length(data, axis), op.Max(op.Neg(before), 0)
    kept = op.Add(op.Sub(size, first), op.Min(after, 0))
    places = op.Range(op.Neg(op.Max(before, 0)), op.Add(kept, op.Max(after, 0)), 1)
    match node["mode"]:
        case "wrap":
            places = op.Mod(places, op.Max(kept, 1))
        case "edge":
            places = op.Max(op.Min(places, op.Sub(kept, 1)), 0)
        case "reflect":
            period = op.Max(op.Mul(op.Sub(kept, 1), 2), 1)
            places = op.Min(op.Mod(places, period), op.Mod(op.Neg(places), period))
        case "constant":
            filler = node.optional(2) or op.constant(0, op.dtype(data))
            slab = op.Expand(filler, op.vector(op.dims(data, 0, axis), 1, op.dims(data, axis + 1)))
            data = op.Concat(data, slab, axis=axis)
            places = op.Where(op.And(op.Greater(places, -1), op.Less(places, kept)), places, op.Sub(size, first))
        case mode:
            raise Refusal(f"its mode {mode!r} is unknown")
    return op.Gather(data, op.Add(places, first), axis=axis)


@down(14, "Trilu")
def triangle_by_mask(node: NodeView, op: Ops) -> Replacement:
    data, diagonal = node.input(), node.optional(1)
    offsets = op.Sub(op.positions(data, -1), op.Unsqueeze(op.positions(data, -2), [1]))
    is_dropped = (op.Less if node["upper"] else op.Greater)(offsets, diagonal or 0)
    return select(op, is_dropped, "" if op.dtype(data) is DataType.STRING else 0, data, op.dtype(data))


@down(10, "ReverseSequence")
def reverse_by_gathering(node: NodeView, op: Ops) -> Replacement:
    data, time_axis = node.input(), node["time_axis"]
    times = op.Unsqueeze(op.positions(data, time_axis), [1 - time_axis])
    lengths = op.Unsqueeze(node.input(1), [time_axis])
    sources = op.Where(op.Less(times, lengths), op.Sub(op.Sub(lengths, 1), times), times)
    sources = op.Expand(op.unsqueeze(sources, range(2, op.rank(data))), op.Shape(data))
    return op.GatherElements(data, sources, axis=time_axis)
