"""Operators that pick some of a tensor's elements."""

import numpy as np

from onnxmill.shapes.constraints import ConstraintStore
from onnxmill.shapes.context import InferenceContext, NotInferable, as_constant, positive_axis, replaced, rule, static
from onnxmill.shapes.expressions import Expr, Size, operands_of, product
from onnxmill.shapes.operators.layout import moved
from onnxmill.shapes.values import AbstractValue, Element, tensor

_BEYOND_ANY_SIZE = 2**31 - 1
_ENDLESS = (2**31 - 1, 2**63 - 1)


@rule("Slice")
def slice_(ctx: InferenceContext) -> AbstractValue:
    return _sliced(ctx)


def _sliced(ctx: InferenceContext) -> AbstractValue:
    shape: list[Size] = list(ctx.shape(0))
    try:
        starts, ends = ctx.values(1, "starts"), ctx.values(2, "ends")
        axes = ctx.integers(3, "axes", range(len(starts)))
        steps = ctx.values(4, default=[1] * len(starts))
    except NotInferable:
        return tensor([None] * len(shape))
    cuts: list[slice | None] = [slice(None)] * len(shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = shape[axis]
        first, shape[axis] = _slice_axis(ctx.known, size, start, end, step)
        if static([first, shape[axis], step]) is None:
            cuts[axis] = None
        else:
            stop = first + shape[axis] * step
            cuts[axis] = slice(first, stop if stop >= 0 else None, step) if shape[axis] else slice(0)
    return tensor(shape) if None in cuts else moved(ctx, shape, lambda elements: elements[tuple(cuts)])


@rule("DynamicSlice")  # experimental, like Crop, so no schema gives the type
def dynamic_slice(ctx: InferenceContext) -> AbstractValue:
    return tensor(_sliced(ctx).shape if ctx.has_shape(0) else None, ctx.dtype(0))


@rule("Crop")
def crop(ctx: InferenceContext) -> AbstractValue:
    (batch, channels, height, width), (left, top, right, bottom) = ctx.shape_of_rank(0, 4), ctx.attribute("border")
    kept = ctx.attribute("scale", None) or (height - top - bottom, width - left - right)
    return tensor([batch, channels, *kept], ctx.dtype(0))


def _slice_axis(
    known: ConstraintStore, size: Size, start: Element, end: Element, step: Element
) -> "tuple[Size | None, Size]":
    """Return the first index and the length of a slice along one axis."""
    # Going backwards, onnxruntime takes the largest integer for "to the very end", and onnx for an empty slice.
    if isinstance(step, int) and step and not (step < 0 and end in _ENDLESS):
        first, last = _position(known, size, start), _position(known, size, end)
        if first is not None and last is not None:
            if step > 0:
                first, last = known.maximum(first, 0), known.minimum(last, size)
                span = _difference(known, last, first)
            else:
                first, last = known.minimum(known.maximum(first, 0), size - 1), known.maximum(last, -1)
                span = _difference(known, first, last)
            return first, known.maximum((span + abs(step) - 1) // abs(step), 0)
    length = known.named(("Slice", size, start, end, step))
    known.learn_at_most(length, size)
    return None, length


def _position(known: ConstraintStore, size: Size, index: Element) -> "Size | None":
    """Return an index as counted from the front, not yet clamped; or None if its sign is not known."""
    if isinstance(index, int) and isinstance(size, Expr) and abs(index) >= _BEYOND_ANY_SIZE:
        return size if index > 0 else -1
    if not isinstance(index, int | Expr):
        return None
    if known.at_most(0, index):
        return index
    return index + size if known.at_most(index, -1) else None


def _difference(known: ConstraintStore, upper: Size, lower: Size) -> Size:
    """Subtract, and move the subtraction inside: `n - max(0, n - 3)` is `min(3, n)`."""
    return known.minimum(*(a - b for a in operands_of(upper, "min") for b in operands_of(lower, "max")))


@rule("Gather")
def gather(ctx: InferenceContext) -> AbstractValue:
    source = ctx.shape(0)
    axis = positive_axis(ctx.attribute("axis", 0), len(source))
    shape = replaced(source, axis, *ctx.shape(1))
    indices = as_constant(ctx.elements(1), ctx.dtype(1))
    if indices is None or not indices.size:
        return tensor(shape)
    least = max(int(indices.max()) + 1, -int(indices.min()))
    ctx.at_most(least, source[axis])
    if not ctx.known.at_most(least, source[axis]):
        return tensor(shape)
    return moved(ctx, shape, lambda elements: np.take(elements, indices, axis))


@rule("GatherElements")
def gather_elements(ctx: InferenceContext) -> AbstractValue:
    return tensor(ctx.shape(1))


@rule("GatherND")
def gather_nd(ctx: InferenceContext) -> AbstractValue:
    *outer, depth = ctx.shape(1)
    if not isinstance(depth, int):
        return tensor(None)
    return tensor([*outer, *ctx.shape(0)[ctx.attribute("batch_dims", 0) + depth :]])


@rule("NonZero")
def non_zero(ctx: InferenceContext) -> AbstractValue:
    # For a scalar, onnxruntime gives one row and onnx none.
    rank = len(ctx.shape(0)) if ctx.has_shape(0) else 0
    return tensor([rank or None, ctx.known.named(("NonZero", ctx.input(0)))])


@rule("Compress")
def compress(ctx: InferenceContext) -> AbstractValue:
    axis = ctx.attribute("axis", None)
    return tensor([None] if axis is None else replaced(ctx.shape(0), axis, None))


@rule("TopK")
def top_k(ctx: InferenceContext) -> list[AbstractValue]:
    (count,) = ctx.sizes(1, "k")
    ctx.at_most(count, ctx.shape(0)[ctx.attribute("axis", -1)])
    return [tensor(replaced(ctx.shape(0), ctx.attribute("axis", -1), count)) for _ in range(2)]


@rule("Unique")
def unique(ctx: InferenceContext) -> list[AbstractValue]:
    count, axis = ctx.known.fresh(), ctx.attribute("axis", None)
    if axis is None:
        values, inverse = tensor([count]), product(ctx.shape(0)) if ctx.has_shape(0) else None
    else:
        values, inverse = tensor(replaced(ctx.shape(0), axis, count)), ctx.shape(0)[axis]
    return [values, tensor([count]), tensor([inverse]), tensor([count])]


@rule("NonMaxSuppression")
def non_max_suppression(ctx: InferenceContext) -> AbstractValue:
    return tensor([None, 3])
