"""Operators that make a tensor from attributes or sizes."""

import math

import numpy as np
import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.shapes import scalars
from onnxmill.shapes.context import InferenceContext, NotInferable, is_followed, is_small, positive_axis, rule, static
from onnxmill.shapes.expressions import Expr, Size, product
from onnxmill.shapes.values import MAX_ELEMENTS, AbstractValue, Element, Opaque, of_stored, tensor

_LITERAL_TYPES = {
    "value_int": ir.DataType.INT64,
    "value_ints": ir.DataType.INT64,
    "value_float": ir.DataType.FLOAT,
    "value_floats": ir.DataType.FLOAT,
}


@rule("Constant")
def constant(ctx: InferenceContext) -> AbstractValue:
    node = ctx.node
    if ctx.attributes is not node.attributes:  # in a function, the value may be an attribute of the call
        node = ir.Node("", "Constant", [], ctx.attributes.values())
    if (stored := stored_constant(node.outputs[0], ctx.engine.model)) is not None:
        return of_stored(stored)
    for name in ctx.node.attributes.keys() & _LITERAL_TYPES:  # a function's callers choose the value, not its type
        return tensor([None] * name.endswith("s"), _LITERAL_TYPES[name])
    raise NotInferable


@rule("Shape")
def shape_of(ctx: InferenceContext) -> AbstractValue:
    if not ctx.has_shape(0):
        return tensor([None])
    sizes = ctx.shape(0)[ctx.attribute("start", 0) : ctx.attribute("end", None)]
    return tensor([len(sizes)], elements=sizes)


@rule("Size")
def size_of(ctx: InferenceContext) -> AbstractValue:
    return tensor([], elements=scalars.fitted(product(ctx.shape(0)), ir.DataType.INT64) if ctx.has_shape(0) else None)


@rule("ConstantOfShape")
def constant_of_shape(ctx: InferenceContext) -> AbstractValue:
    shape = ctx.sizes(0)
    fill = ctx.attribute("value", None)
    dtype = ir.DataType.FLOAT if fill is None else fill.dtype
    sizes = static(shape)
    if sizes is None or not is_small(sizes) or not is_followed(dtype):
        return tensor(shape, dtype)
    value = 0.0 if fill is None else fill.numpy().item()
    return tensor(shape, dtype, np.full(sizes, int(value) if isinstance(value, bool) else value, object))


@rule("Range")
def range_(ctx: InferenceContext) -> AbstractValue:
    (start,), (limit,), (delta,) = (ctx.values(index) if ctx.has_shape(index) else [Opaque()] for index in range(3))
    length = _range_length(ctx, start, limit, delta)
    if length is None:
        return tensor([ctx.known.named(("Range", start, limit, delta))])
    if isinstance(length, int) and length <= MAX_ELEMENTS and isinstance(start, int | Expr) and isinstance(delta, int):
        return tensor([length], elements=[start + step * delta for step in range(length)])
    return tensor([length])


def _range_length(ctx: InferenceContext, start: Element, limit: Element, delta: Element) -> "Size | None":
    if isinstance(start, float) and isinstance(limit, float) and isinstance(delta, float):
        # Runtimes differ in the precision with which they subtract and divide.
        span = np.float32(limit) - np.float32(start)
        counts = {math.ceil(x) for x in ((limit - start) / delta, float(span) / delta, span / np.float32(delta))}
        return max(counts.pop(), 0) if len(counts) == 1 else None
    first, last, step = (_whole(element) for element in (start, limit, delta))
    if first is None or last is None or step is None:
        return None
    if ctx.known.at_most(step, 0):
        first, last, step = -first, -last, -step
    return ctx.known.maximum((last - first + step - 1) // step, 0) if ctx.known.at_most(0, step) else None


def _whole(element: Element) -> "Size | None":
    if (ratio := scalars.as_ratio(element)) is not None:
        return ratio.dividend if ratio.divisor == 1 else None
    return element if isinstance(element, int | Expr) else None


@rule("OneHot")
def one_hot(ctx: InferenceContext) -> AbstractValue:
    shape = ctx.shape(0)
    (depth,) = ctx.values(1)
    axis = positive_axis(ctx.attribute("axis", -1), len(shape) + 1)
    return tensor([*shape[:axis], int(depth) if isinstance(depth, float) else _whole(depth), *shape[axis:]])


@rule("BlackmanWindow HammingWindow HannWindow")
def window(ctx: InferenceContext) -> AbstractValue:
    return tensor(ctx.sizes(0))


@rule("AffineGrid")
def affine_grid(ctx: InferenceContext) -> AbstractValue:
    batch, _, *space = ctx.sizes(1)
    return tensor([batch, *space, len(space)])
