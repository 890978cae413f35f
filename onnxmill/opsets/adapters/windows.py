"""Operators that slide a window: the pools, ConvTranspose and Col2Im."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from onnxmill.decompose.building import END, NodeView, Operand, Ops, Refusal, Replacement
from onnxmill.decompose.moves import at_least_float32
from onnxmill.opsets.crossings import down, up


class _Window(NamedTuple):
    """How the window moves along one spatial axis."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def may_start_in_padding(self) -> bool:
        """Say whether ceil_mode can add a window that holds no element of the input."""
        return self.after + self.stride > self.span

    @property
    def after_for_ceil_mode(self) -> int:
        """The end padding under which rounding down gives the windows of ceil_mode, less any such one."""
        return min(self.after + self.stride, self.span) - 1


def _windows(node: NodeView, kernel: list[int] | None = None) -> list[_Window]:
    """Return the windows, with no padding where `auto_pad` decides it."""
    kernel = kernel or node["kernel_shape"]
    rank = len(kernel)
    strides, dilations, pads = (
        node["strides"] or [1] * rank,
        node["dilations"] or [1] * rank,
        node["pads"] or [0] * 2 * rank,
    )
    return [_Window(*each) for each in zip(kernel, strides, dilations, pads[:rank], pads[rank:], strict=False)]


def _pads_to_same(node: NodeView) -> bool:
    return node["auto_pad"] in ("SAME_UPPER", "SAME_LOWER")


def _share_padding(window: _Window, total: int, auto_pad: str) -> _Window:
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return window._replace(before=before, after=total - before)


def _pads(windows: list[_Window]) -> list[int]:
    return [window.before for window in windows] + [window.after for window in windows]


def _rounds_up(node: NodeView) -> bool:
    return bool(node["ceil_mode"]) and node["auto_pad"] in ("NOTSET", "VALID")


def _last_start(window: _Window, size: int) -> int:
    """Return where, in the padded axis, the last window starts when the count is rounded up."""
    return math.ceil((size + window.before + window.after - window.span) / window.stride) * window.stride


def _adds_empty_window(node: NodeView, op: Ops) -> bool:
    """Say whether the formula of opsets 10 to 21 may count a window that starts in the end padding."""
    for axis, window in enumerate(_windows(node) if _rounds_up(node) else (), 2):
        size = op.static(node.input(), axis)
        if window.may_start_in_padding and (size is None or _last_start(window, size) >= size + window.before):
            return True
    return False


def _may_overhang(node: NodeView, op: Ops) -> bool:
    """Say whether a last window that is kept may reach past the end padding."""
    for axis, window in enumerate(_windows(node) if _rounds_up(node) else (), 2):
        if window.after_for_ceil_mode <= window.after:
            continue
        size = op.static(node.input(), axis)
        if size is None or size + window.after - window.span < _last_start(window, size) - window.before < size:
            return True
    return False


@up(22, "AveragePool", "MaxPool")
def pool_drops_empty_window(node: NodeView, op: Ops) -> None:
    if _adds_empty_window(node, op):
        op.warn("a last window that starts in the padding had no defined value, and is now dropped, as onnxruntime did")


@down(22, "AveragePool", "MaxPool")
def pool_without_empty_window(node: NodeView, op: Ops) -> Replacement:
    return _pool_rounding_down(node, op) if _adds_empty_window(node, op) else None


@down(19, "AveragePool")
def average_without_dilation(node: NodeView, op: Ops) -> Replacement:
    if max(node["dilations"] or [1]) > 1 or _may_crop(node, op):
        return _pool_by_slices(node, op)
    node.drop("dilations")
    if node["count_include_pad"] and not _pads_to_same(node) and _is_unpadded_and_may_be_short(node, op):
        node.drop("count_include_pad")  # with it, onnxruntime's older kernel would count the overhang
    return None


def _is_unpadded_and_may_be_short(node: NodeView, op: Ops) -> bool:
    windows = _windows(node)
    return not any(_pads(windows)) and any(_may_be_short(node, op, *each) for each in enumerate(windows, 2))


def _may_be_short(node: NodeView, op: Ops, axis: int, window: _Window) -> bool:
    """Say whether the padded input may be shorter than the window, by so little that it still gives an element."""
    least, shape = window.span - window.before - window.after, op.facts.shape(node.input())
    return window.stride > 1 and least > 1 and not (shape and op.facts.at_most(least, shape[axis]))


def _may_crop(node: NodeView, op: Ops) -> bool:
    """Say whether SAME padding may come out negative, on which onnxruntime's older kernel fails."""
    for axis, window in enumerate(_windows(node) if _pads_to_same(node) else (), 2):
        size = op.static(node.input(), axis)
        if window.span < (window.stride if size is None else (size - 1) % window.stride + 1):
            return True
    return False


@down(10, "AveragePool", "MaxPool")
@down(18, "LpPool")
def pool_without_ceil_mode(node: NodeView, op: Ops) -> Replacement:
    if max(node["dilations"] or [1]) > 1:
        return _pool_by_slices(node, op)
    node.drop("dilations")
    if _rounds_up(node):
        return _pool_rounding_down(node, op)
    node.drop("ceil_mode")
    return None


def _pool_rounding_down(node: NodeView, op: Ops) -> Replacement:
    data, windows = node.input(), _windows(node)
    longer = [window._replace(after=window.after_for_ceil_mode) for window in windows]
    if any(window.after >= window.size for window in longer):  # onnxruntime refuses such padding
        return _pool_by_slices(node, op)
    if not node["count_include_pad"]:
        return op.again(data, pads=_pads(longer), auto_pad=None, ceil_mode=None)
    overhang = [
        new._replace(before=0, after=max(new.after - old.after, 0)) for new, old in zip(longer, windows, strict=True)
    ]
    padded = _padded(op, data, _pads(windows), 0)  # the padding counts in the mean, and the overhang does not
    return op.again(padded, pads=_pads(overhang), auto_pad=None, ceil_mode=None, count_include_pad=None)


def _padded(op: Ops, data: ir.Value, pads: Sequence[int | ir.Value], filler: float) -> ir.Value:
    rank = len(pads) // 2
    return op.Pad(data, op.vector(0, 0, *pads[:rank], 0, 0, *pads[rank:]), filler or None)


def _pads_for_slices(node: NodeView, op: Ops) -> tuple[list[_Window], list[int | ir.Value]]:
    """Return the windows, and the padding under which each lies wholly inside the input."""
    windows = _windows(node)
    sides = [_padding_of_axis(node, op, window, axis) for axis, window in enumerate(windows, 2)]
    return windows, [before for before, _ in sides] + [after for _, after in sides]


def _padding_of_axis(node: NodeView, op: Ops, window: _Window, axis: int) -> tuple[int | ir.Value, int | ir.Value]:
    size = op.dim(node.input(), axis)
    if _pads_to_same(node):
        if window.dilation > 1:
            raise Refusal("it has both dilations and SAME padding, where onnxruntime and the standard differ in size")
        # Under a stride that is longer than the window this may be negative. onnxruntime then crops.
        total = op.Sub(window.span - 1, op.Mod(op.Sub(size, 1), window.stride) if window.stride > 1 else op.vector(0))
        before = op.Div(op.Add(total, int(node["auto_pad"] == "SAME_LOWER")), 2)
        return before, op.Sub(total, before)
    if _rounds_up(node):
        return window.before, window.after_for_ceil_mode
    if not _may_be_short(node, op, axis, window):
        return window.before, window.after
    shortfall = op.Max(op.Sub(window.span - window.before - window.after, size), 0)
    return window.before, op.Add(op.Where(op.Less(shortfall, window.stride), shortfall, 0), window.after)


def _pool_by_slices(node: NodeView, op: Ops) -> ir.Value:
    if node.uses_output(1):
        raise Refusal("its indices are used, and cannot be rebuilt")
    data, (windows, pads) = at_least_float32(op, node.input()), _pads_for_slices(node, op)
    if node.op_type == "MaxPool":
        pooled = _combine_taps(op, "Max", _padded(op, data, pads, float(op.dtype(node.input()).min)), windows)
    elif node.op_type == "LpPool":
        power = op.constant(node["p"], op.dtype(data))
        total = _combine_taps(op, "Sum", _padded(op, op.Pow(op.Abs(data), power), pads, 0), windows)
        pooled = op.Pow(total, op.Reciprocal(power))
    else:
        total = _combine_taps(op, "Sum", _padded(op, data, pads, 0), windows)
        pooled = op.Div(total, _counted(node, op, op.constant(1, op.dtype(data)), windows, pads))
    return op.cast_like(pooled, node.input())


def _counted(node: NodeView, op: Ops, one: ir.Value, windows: list[_Window], pads: Sequence[int | ir.Value]) -> Operand:
    """Return how many elements each window's mean is over."""
    sizes, rank = op.dims(node.input(), 2), len(windows)
    if node["count_include_pad"]:
        if _may_overhang(node, op):
            raise Refusal("its last window overhangs, and onnxruntime and the standard's tests divide that differently")
        if _pads_to_same(node) or all(isinstance(pad, int) for pad in pads):
            return math.prod(window.size for window in windows)
        sizes = op.Add(sizes, [window.before + window.after for window in windows])
        overhangs = (op.Sub(op.vector(pad), window.after) for pad, window in zip(pads[rank:], windows, strict=True))
        pads = [*[0] * rank, *overhangs]
    ones = op.Expand(one, op.vector(1, 1, sizes))
    return op.Max(_combine_taps(op, "Sum", _padded(op, ones, pads, 0), windows), 1)


def _combine_taps(op: Ops, combine: str, padded: ir.Value, windows: list[_Window]) -> ir.Value:
    for axis, window in enumerate(windows, 2):
        starts = range(0, window.span, window.dilation)
        taps = [
            op.Slice(padded, [start], [start + 1 - window.span or END], [axis], [window.stride]) for start in starts
        ]
        (padded,) = op.node(combine, taps, {})
    return padded


@up(11, "ConvTranspose")
@down(11, "ConvTranspose")
def conv_transpose_with_explicit_pads(node: NodeView, op: Ops) -> None:
    """As written, 11 moved the odd unit of padding to the other side. onnxruntime always puts it where 11 does."""
    if (wanted := node["output_shape"]) is None:
        return
    if any(op.static(node.input(), axis) is None for axis in range(2, op.facts.rank(node.input()) or 3)):
        op.warn("its padding follows from sizes that are not fixed, and runtimes may split an odd amount otherwise")
        return
    kernel = node["kernel_shape"] or [op.size(node.input(1), axis) for axis in range(2, op.rank(node.input(1)))]
    windows, extras = _windows(node, kernel), node["output_padding"] or [0] * len(kernel)
    totals = [
        window.stride * (op.size(node.input(), axis + 2) - 1) + extras[axis] + window.span - wanted[axis - len(kernel)]
        for axis, window in enumerate(windows)
    ]
    if any(total > 0 and total % 2 for total in totals):
        shared = [
            _share_padding(window, max(total, 0), node["auto_pad"])
            for window, total in zip(windows, totals, strict=True)
        ]
        extras = [extra - min(total, 0) for extra, total in zip(extras, totals, strict=True)]
        node.set(pads=_pads(shared), output_padding=extras, output_shape=None, auto_pad=None)


@down(18, "Col2Im")
def columns_by_scattering(node: NodeView, op: Ops) -> Replacement:
    columns, image = node.input(0), node.input(1)
    if op.dtype(columns).is_floating_point():  # onnxruntime's ScatterND adds no 16-bit floats
        columns = at_least_float32(op, columns)
    kernel = op.numbers(node.input(2), "block_shape")
    windows, rank = _windows(node, kernel), len(kernel)
    sizes = op.Add(image, [window.before + window.after for window in windows])
    places = []
    for axis, window in enumerate(windows):
        starts = op.Range(0, op.Sub(op.Gather(sizes, axis), window.span - 1), window.stride)
        within = op.unsqueeze(op.constant(np.arange(0, window.span, window.dilation)), range(1, 2 * rank - axis))
        place = op.Add(within, op.unsqueeze(starts, range(1, rank - axis)))
        places.append(op.Mul(place, op.ReduceProd(op.vector(op.Slice(sizes, [axis + 1], [END]), 1))))
    batch, channels = op.dim(columns, 0), op.Div(op.dim(columns, 1), math.prod(kernel))
    planes, offsets = op.Mul(batch, channels), op.Reshape(functools.reduce(op.Add, places), [-1, 1])
    updates = op.Transpose(op.reshape(columns, planes, op.dim(offsets, 0)))
    blank = op.Expand(op.constant(0, op.dtype(columns)), op.vector(op.ReduceProd(sizes), planes))
    summed = op.reshape(op.Transpose(op.ScatterND(blank, offsets, updates, reduction="add")), batch, channels, sizes)
    firsts = [window.before for window in windows]
    return op.cast_like(op.Slice(summed, firsts, op.Add(image, firsts), list(range(2, rank + 2))), node.input())
