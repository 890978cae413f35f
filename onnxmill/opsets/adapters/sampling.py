"""GridSample and DeformConv, which read a tensor at fractional places, and AffineGrid, which computes such places."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import NodeView, Ops, Replacement
from onnxmill.decompose.moves import at_least_float32
from onnxmill.opsets.crossings import down, up
from onnxmill.opsets.resampling import cubic_weights

_CUBIC_COEFFICIENT = -0.75


class _Tap(NamedTuple):
    """One neighbour along one axis, for each point that is sampled."""

    place: ir.Value
    weight: ir.Value


class _Sampler(NamedTuple):
    mode: str = "linear"
    padding: str = "zeros"
    aligns_corners: bool = False


@up(20, "GridSample")
def grid_sample_with_new_names(node: NodeView, op: Ops) -> None:
    if "mode" in node.ir.attributes:
        node.set(mode=node["mode"].removeprefix("bi"))


@down(20, "GridSample")
def grid_sample_of_images(node: NodeView, op: Ops) -> Replacement:
    is_double = op.tracker.dtype(node.input()) is DataType.DOUBLE  # onnxruntime's older kernel does not take it
    if _spatial_rank(node, op) != 2 or is_double:
        return grid_sample(node, op)
    if "mode" in node.ir.attributes and node["mode"] in ("linear", "cubic"):
        node.set(mode="bi" + node["mode"])
    return None


def _spatial_rank(node: NodeView, op: Ops) -> int:
    return op.static(node.input(1), -1) or op.rank(node.input()) - 2


@down(16, "GridSample")
def grid_sample(node: NodeView, op: Ops) -> Replacement:
    data, grid, rank = node.input(0), node.input(1), _spatial_rank(node, op)
    sampler = _Sampler(node["mode"].removeprefix("bi"), node["padding_mode"], bool(node["align_corners"]))
    points = op.Unsqueeze(_flatten_spatial(op, at_least_float32(op, grid), rank), [1])
    places = []
    for axis in range(rank):  # the grid lists the innermost axis first
        unit, size = (
            op.Add(op.Gather(points, rank - 1 - axis, axis=3), 1),
            op.cast_like(op.length(data, axis + 2), points),
        )
        pixel = op.Mul(unit, op.Sub(size, 1)) if sampler.aligns_corners else op.Sub(op.Mul(unit, size), 1)
        places.append(op.Mul(pixel, 0.5))
    return op.reshape(_sample(op, data, places, sampler), op.dims(data, 0, 2), op.dims(grid, 1, -1))


def _flatten_spatial(op: Ops, grid: ir.Value, rank: int) -> ir.Value:
    return op.reshape(grid, op.dim(grid, 0), op.ReduceProd(op.dims(grid, 1, -1)), rank)


def _sample(op: Ops, data: ir.Value, places: Sequence[ir.Value], sampler: _Sampler) -> ir.Value:
    """Read [N, C, ...] at points given in pixels, one [N, 1, P] for each spatial axis. Returns [N, C, P]."""
    rank = len(places)
    source = op.cast_like(data, places[0])
    if sampler.padding == "zeros":  # every tap outside is clamped onto this border
        source = op.Pad(source, [0, 0, *[1] * rank] * 2)
    flat = op.reshape(source, op.dims(source, 0, 2), op.ReduceProd(op.dims(source, 2)))
    shape = op.vector(op.dims(data, 0, 2), 1)
    taps = [
        _taps(op, place, op.cast_like(op.length(data, axis), place), sampler) for axis, place in enumerate(places, 2)
    ]
    strides = [op.ReduceProd(op.vector(op.dims(source, axis + 3), 1)) for axis in range(rank)]
    terms = []
    for corner in itertools.product(*taps):
        offset = functools.reduce(op.Add, map(op.Mul, (tap.place for tap in corner), strides))
        weight = functools.reduce(op.Mul, (tap.weight for tap in corner))
        terms.append(op.Mul(op.GatherElements(flat, op.Expand(offset, shape), axis=2), weight))
    return op.cast_like(functools.reduce(op.Add, terms), data)


def _taps(op: Ops, place: ir.Value, size: ir.Value, sampler: _Sampler) -> list[_Tap]:
    if sampler.mode == "nearest":
        return [_Tap(_index(op, op.Round(place), size, sampler), op.constant(1, op.dtype(place)))]
    below, taps = op.Floor(place), []
    for step in (0, 1) if sampler.mode == "linear" else (-1, 0, 1, 2):
        neighbour = op.Add(below, step)
        distance = op.Abs(op.Sub(place, neighbour))
        weight = op.Sub(1, distance) if sampler.mode == "linear" else cubic_weights(op, distance, _CUBIC_COEFFICIENT)
        taps.append(_Tap(_index(op, neighbour, size, sampler), weight))
    return taps


def _index(op: Ops, whole: ir.Value, size: ir.Value, sampler: _Sampler) -> ir.Value:
    """Bring a whole-numbered place inside the axis."""
    last = op.Sub(size, 1)
    if sampler.padding == "zeros":
        whole, last = op.Add(whole, 1), op.Add(size, 1)
    elif sampler.padding == "reflection":
        period = op.Max(op.Mul(last if sampler.aligns_corners else size, 2), 1)
        phase = op.Sub(whole, op.Mul(op.Floor(op.Div(whole, period)), period))
        whole = op.Min(phase, op.Sub(op.Sub(period, phase), 0 if sampler.aligns_corners else 1))
    inside = op.Where(op.Greater(whole, 0), op.Min(whole, last), 0)  # NaN too must not become a wild index
    return op.cast(inside, DataType.INT64)


@down(20, "AffineGrid")
def affine_grid(node: NodeView, op: Ops) -> Replacement:
    """The standard's definition squeezes away a batch of one."""
    theta, sizes = at_least_float32(op, node.input(0)), node.input(1)
    rank = (op.static(sizes, 0) or op.size(theta, 1) + 2) - 2
    columns = [op.unsqueeze(op.Gather(theta, column, axis=2), range(1, rank + 1)) for column in range(rank + 1)]
    grid = columns[rank]
    for axis in range(rank):
        count = op.Gather(sizes, axis + 2)
        places, last = op.cast_like(op.Range(0, count, 1), theta), op.cast_like(op.Sub(count, 1), theta)
        centred = op.Sub(op.Mul(places, 2), last)
        if node["align_corners"]:  # onnxruntime puts a lone place in the far corner
            units = op.Where(op.Greater(last, 0), op.Div(centred, op.Max(last, 1)), 1)
        else:
            units = op.Div(centred, op.Add(last, 1))
        grid = op.Add(grid, op.Mul(op.unsqueeze(units, range(1, rank - axis + 1)), columns[rank - 1 - axis]))
    return op.cast_like(grid, node.input(0))


@down(19, "DeformConv")
def deform_conv(node: NodeView, op: Ops) -> Replacement:
    """Sample the input under each kernel element, then mix those as channels by a convolution of size one."""
    data, weights, offsets = (at_least_float32(op, node.input(index)) for index in range(3))
    bias, mask = (value and at_least_float32(op, value) for value in (node.optional(3), node.optional(4)))
    rank, groups = op.rank(weights) - 2, node["offset_group"]
    kernel = [op.size(weights, axis + 2) for axis in range(rank)]
    batch, output_sizes, elements = op.dim(data, 0), op.dims(offsets, 2), math.prod(kernel)
    sets, outputs = op.Mul(batch, groups), op.ReduceProd(output_sizes)
    shifts, places = op.reshape(offsets, sets, *kernel, rank, output_sizes), []
    for axis in range(rank):
        place = op.Add(
            op.Gather(shifts, axis, axis=rank + 1), op.cast_like(_regular_places(node, op, axis, kernel), offsets)
        )
        places.append(op.reshape(place, sets, 1, op.Mul(outputs, elements)))
    columns = _sample(op, op.reshape(data, sets, op.Div(op.dim(data, 1), groups), op.dims(data, 2)), places, _Sampler())
    if mask is not None:
        columns = op.Mul(columns, op.reshape(mask, op.Shape(places[0])))
    columns = op.reshape(columns, batch, op.Mul(op.dim(data, 1), elements), output_sizes)
    pointwise = op.Reshape(weights, [0, -1, *[1] * rank])
    if op.dtype(data) is not DataType.DOUBLE:
        return op.cast_like(op.Conv(columns, pointwise, bias, group=node["group"]), node.input())
    filters, depth = op.dim(weights, 0), op.dim(pointwise, 1)  # onnxruntime convolves no doubles
    by_group = op.reshape(pointwise, node["group"], op.Div(filters, node["group"]), depth)
    mixed = op.MatMul(by_group, op.reshape(columns, batch, node["group"], depth, outputs))
    result = op.reshape(mixed, batch, filters, output_sizes)
    return op.Add(result, op.unsqueeze(bias, range(1, rank + 1))) if bias else result


def _regular_places(node: NodeView, op: Ops, axis: int, kernel: list[int]) -> ir.Value:
    """Return where a plain convolution reads along one axis, by kernel element and then by output."""
    rank = len(kernel)
    stride, dilation = ((node[name] or [1] * rank)[axis] for name in ("strides", "dilations"))
    before = (node["pads"] or [0] * rank)[axis]
    within = op.constant(range(-before, kernel[axis] * dilation - before, dilation), DataType.INT64)
    starts = op.Mul(op.positions(node.input(2), axis + 2), stride)
    return op.Add(op.unsqueeze(within, range(1, 2 * rank - axis)), op.unsqueeze(starts, range(1, rank - axis)))
