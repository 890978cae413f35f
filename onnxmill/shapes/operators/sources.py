"""Operators that make a tensor from attributes or sizes."""

import math

import numpy as np
import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.shapes import scalars
from onnxmill.shapes.call import Call, Undecided, is_followed, is_small, positive_axis, static
from onnxmill.shapes.expressions import Expr, Size, product
from onnxmill.shapes.facts import MAX_ELEMENTS, Element, Fact, Opaque, of_stored, tensor
from onnxmill.shapes.registry import rule

_LITERAL_TYPES = {
    "value_int": ir.DataType.INT64,
    "value_ints": ir.DataType.INT64,
    "value_float": ir.DataType.FLOAT,
    "value_floats": ir.DataType.FLOAT,
}


@rule("Constant")
def constant(call: Call) -> Fact:
    node = call.node
    if call.attributes is not node.attributes:  # in a function, the value may be an attribute of the call
        node = ir.Node("", "Constant", [], call.attributes.values())
    if (stored := stored_constant(node.outputs[0], call.engine.model)) is not None:
        return of_stored(stored)
    for name in call.node.attributes.keys() & _LITERAL_TYPES:  # a function's callers choose the value, not its type
        return tensor([None] * name.endswith("s"), _LITERAL_TYPES[name])
    raise Undecided


@rule("Shape")
def shape_of(call: Call) -> Fact:
    if not call.has_shape(0):
        return tensor([None])
    sizes = call.shape(0)[call.attribute("start", 0) : call.attribute("end", None)]
    return tensor([len(sizes)], elements=sizes)


@rule("Size")
def size_of(call: Call) -> Fact:
    return tensor([], elements=scalars.fitted(product(call.shape(0)), ir.DataType.INT64) if call.has_shape(0) else None)


@rule("ConstantOfShape")
def constant_of_shape(call: Call) -> Fact:
    shape = call.sizes(0)
    fill = call.attribute("value", None)
    dtype = ir.DataType.FLOAT if fill is None else fill.dtype
    sizes = static(shape)
    if sizes is None or not is_small(sizes) or not is_followed(dtype):
        return tensor(shape, dtype)
    value = 0.0 if fill is None else fill.numpy().item()
    return tensor(shape, dtype, np.full(sizes, int(value) if isinstance(value, bool) else value, object))


@rule("Range")
def range_(call: Call) -> Fact:
    (start,), (limit,), (delta,) = (call.values(index) if call.has_shape(index) else [Opaque()] for index in range(3))
    length = _range_length(call, start, limit, delta)
    if length is None:
        return tensor([call.known.named(("Range", start, limit, delta))])
    if isinstance(length, int) and length <= MAX_ELEMENTS and isinstance(start, int | Expr) and isinstance(delta, int):
        return tensor([length], elements=[start + step * delta for step in range(length)])
    return tensor([length])


def _range_length(call: Call, start: Element, limit: Element, delta: Element) -> "Size | None":
    if isinstance(start, float) and isinstance(limit, float) and isinstance(delta, float):
        # Runtimes differ in the precision with which they subtract and divide.
        span = np.float32(limit) - np.float32(start)
        counts = {math.ceil(x) for x in ((limit - start) / delta, float(span) / delta, span / np.float32(delta))}
        return max(counts.pop(), 0) if len(counts) == 1 else None
    first, last, step = (_whole(element) for element in (start, limit, delta))
    if first is None or last is None or step is None:
        return None
    if call.known.at_most(step, 0):
        first, last, step = -first, -last, -step
    return call.known.maximum((last - first + step - 1) // step, 0) if call.known.at_most(0, step) else None


def _whole(element: Element) -> "Size | None":
    if (ratio := scalars.as_ratio(element)) is not None:
        return ratio.dividend if ratio.divisor == 1 else None
    return element if isinstance(element, int | Expr) else None


@rule("OneHot")
def one_hot(call: Call) -> Fact:
    shape = call.shape(0)
    (depth,) = call.values(1)
    axis = positive_axis(call.attribute("axis", -1), len(shape) + 1)
    return tensor([*shape[:axis], int(depth) if isinstance(depth, float) else _whole(depth), *shape[axis:]])


@rule("BlackmanWindow HammingWindow HannWindow")
def window(call: Call) -> Fact:
    return tensor(call.sizes(0))


@rule("AffineGrid")
def affine_grid(call: Call) -> Fact:
    batch, _, *space = call.sizes(1)
    return tensor([batch, *space, len(space)])
