"""Finds out which axis of an image, a clip or a signal holds its channels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir

from onnxmill.core.errors import InvalidPipeline

_CHANNELS_FIRST = {
    *("AveragePool", "BatchNormalization", "Conv", "ConvInteger", "ConvTranspose", "DepthToSpace", "FusedConv"),
    *("GlobalAveragePool", "GlobalMaxPool", "InstanceNormalization", "MaxPool", "QLinearConv", "SpaceToDepth"),
}
_KEEP_AXES = {
    *("Add", "Cast", "Clip", "DequantizeLinear", "Div", "DynamicQuantizeLinear", "Identity", "LeakyRelu", "Mul"),
    *("Pad", "QuantizeLinear", "Relu", "Resize", "Sigmoid", "Slice", "Softmax", "Sub", "Tanh", "Transpose"),
}
_FURTHEST_NODES = 8
_IMAGE_CHANNELS = (1, 3, 4)
_MOST_LIKELY_CHANNELS = 8


class Channels(NamedTuple):
    axis: int
    """Where the model has them."""
    perm: list[int] | None
    """The transposition that gives the layout which was asked for, if it is not the model's own."""


def find_channels(
    value: ir.Value, shape: Sequence[int | str | None], layout: str | None, model_layout: str | None, count: int | None
) -> Channels:
    """`count` is the number of channels, if the user has shown it."""
    rank = len(shape)
    for given in filter(None, (layout, model_layout)):
        if len(given) != rank:
            raise InvalidPipeline(f"{value.name!r} has {rank} axes, so it cannot have the layout {given}.")
    first = 1 if (layout or model_layout or "N").startswith("N") else 0
    axis = model_layout.index("C") if model_layout else _shown_by_graph(value, rank, first)
    if axis is None:
        axis = _shown_by_sizes(shape, [first, rank - 1] if layout or rank != 3 else [0, 1, 2], count)
    if axis is None and layout:
        axis = rank - 1 if layout.index("C") == first else first
    if axis is None and rank != 3:
        axis = min(first, rank - 1)
    if axis is None or axis < 0:
        raise InvalidPipeline(f"Nothing shows which axis of {value.name!r} holds the channels. Give its model_layout.")
    if layout is None or layout.index("C") == axis:
        return Channels(axis, None)
    perm = [other for other in range(rank) if other != axis]
    perm.insert(layout.index("C"), axis)
    return Channels(axis, perm)


def _shown_by_graph(value: ir.Value, rank: int, first: int) -> int | None:
    """Follow the value to a convolution or a pool, which has its channels second."""
    level = [(value, list(range(rank)))]
    for _ in range(_FURTHEST_NODES):
        reached = {}
        for node, onward, axes in (step for place in level for step in _steps(*place, value)):
            if node.op_type in _CHANNELS_FIRST and rank > 2:
                return axes[1] if axes[1] in (first, rank - 1) else None
            if node.op_type in _KEEP_AXES and onward is not None:
                reached[onward] = axes
        level = list(reached.items())
    return None


def _steps(value: ir.Value, axes: list[int], start: ir.Value) -> Iterator[tuple[ir.Node, ir.Value | None, list[int]]]:
    """Go one node away from the start. `axes` says which of the start's axes each of the value's is."""
    is_forward = start.is_graph_input()
    nodes = [use.node for use in value.uses() if not use.idx] if is_forward else filter(None, [value.producer()])
    for node in nodes:
        perm = list(range(len(axes)))
        if node.op_type == "Transpose":
            perm = list(node.attributes.get_ints("perm", perm[::-1]))
        if len(perm) == len(axes) and node.inputs:
            order = perm if is_forward else [perm.index(axis) for axis in range(len(perm))]
            yield node, node.outputs[0] if is_forward else node.inputs[0], [axes[axis] for axis in order]


def _shown_by_sizes(shape: Sequence[int | str | None], candidates: list[int], count: int | None) -> int | None:
    sizes = {axis: size for axis in candidates if 0 <= axis < len(shape) and isinstance(size := shape[axis], int)}
    if count is not None:
        fitting = [axis for axis, size in sizes.items() if size == count]
        return fitting[0] if len(fitting) == 1 else None
    few = [axis for axis, size in sizes.items() if size <= _MOST_LIKELY_CHANNELS]
    return few[0] if len(few) == 1 and sizes[few[0]] in _IMAGE_CHANNELS else None
