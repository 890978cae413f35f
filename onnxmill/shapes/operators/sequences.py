"""Sequences and optionals."""

import functools
from collections.abc import Sequence

import onnx_ir as ir

from onnxmill.shapes.context import InferenceContext, NotInferable, positive_axis, replaced, rule
from onnxmill.shapes.expressions import Size, total
from onnxmill.shapes.values import AbstractValue, join, tensor

MAX_ITEMS = 128
"""Of a longer sequence, only what holds for all its items is kept."""


def _sequence(item: AbstractValue, length: "Size | None") -> AbstractValue:
    return AbstractValue(container=ir.SequenceType, item=tensor(item.shape, item.dtype), length=length)


def _listed(items: Sequence[AbstractValue]) -> AbstractValue:
    sequence = _sequence(functools.reduce(join, items), len(items))
    sequence.items = tuple(items) if len(items) <= MAX_ITEMS else None
    return sequence


def _item(ctx: InferenceContext) -> AbstractValue:
    if (item := ctx.input(0).item) is None:
        raise NotInferable
    return item


def _position(ctx: InferenceContext, index: int, default: int) -> int | None:
    if not ctx.has(index):
        return default
    elements = ctx.elements(index)
    position = None if elements is None else elements.item()
    return position if isinstance(position, int) else None


@rule("SequenceEmpty")
def sequence_empty(ctx: InferenceContext) -> AbstractValue:
    empty = _sequence(tensor(None, ir.DataType(ctx.attribute("dtype", 1))), 0)
    empty.items = ()
    return empty


@rule("SequenceConstruct")
def sequence_construct(ctx: InferenceContext) -> AbstractValue:
    return _listed([ctx.input(index) for index in ctx.given])


@rule("SequenceInsert")
def sequence_insert(ctx: InferenceContext) -> AbstractValue:
    sequence, new = ctx.input(0), ctx.input(1)
    if sequence.items is not None and (position := _position(ctx, 2, len(sequence.items))) is not None:
        return _listed([*sequence.items[:position], new, *sequence.items[position:]])
    item = new if sequence.length == 0 else join(_item(ctx), new)
    return _sequence(item, None if sequence.length is None else sequence.length + 1)


@rule("SequenceErase")
def sequence_erase(ctx: InferenceContext) -> AbstractValue:
    sequence = ctx.input(0)
    if sequence.items and len(sequence.items) > 1 and (position := _position(ctx, 1, -1)) is not None:
        items = list(sequence.items)
        del items[position]
        return _listed(items)
    return _sequence(_item(ctx), None if sequence.length is None else sequence.length - 1)


@rule("SequenceAt")
def sequence_at(ctx: InferenceContext) -> AbstractValue:
    items, position = ctx.input(0).items, _position(ctx, 1, 0)
    if items and position is not None and -len(items) <= position < len(items):
        return items[position]
    return tensor(_item(ctx).shape, _item(ctx).dtype)


@rule("SequenceLength")
def sequence_length(ctx: InferenceContext) -> AbstractValue:
    return tensor([], elements=ctx.input(0).length)


@rule("SplitToSequence")
def split_to_sequence(ctx: InferenceContext) -> AbstractValue:
    shape, axis = ctx.shape(0), ctx.attribute("axis", 0)

    def piece(*length: "Size | None") -> AbstractValue:
        return tensor(replaced(shape, axis, *length), ctx.dtype(0))

    if not ctx.has(1):
        return _sequence(piece(*[1] * bool(ctx.attribute("keepdims", 1))), shape[axis])
    if not ctx.attribute("keepdims", 1):
        # The standard ignores keepdims here, and onnxruntime does not always.
        return _sequence(tensor(None, ctx.dtype(0)), None)
    if ctx.elements_or_opaque(1) is None:
        return _sequence(piece(None), None)
    lengths, size = ctx.sizes(1), shape[axis]
    if not ctx.shape(1):
        (chunk,) = lengths
        count = (size + chunk - 1) // chunk
        if not (isinstance(count, int) and 0 < count <= MAX_ITEMS):
            return _sequence(piece(chunk if size % chunk == 0 else None), count)
        lengths = [*[chunk] * (count - 1), size - chunk * (count - 1)]
    return _listed(list(map(piece, lengths)))


@rule("ConcatFromSequence")
def concat_from_sequence(ctx: InferenceContext) -> AbstractValue:
    sequence, item, axis = ctx.input(0), _item(ctx), ctx.attribute("axis")
    if item.shape is None:
        return tensor(None, item.dtype)
    shape = list(item.shape)
    if ctx.attribute("new_axis", 0):
        shape.insert(positive_axis(axis, len(shape) + 1), sequence.length)
        return tensor(shape, item.dtype)
    lengths = [part.shape[axis] for part in sequence.items or () if part.shape is not None]
    if lengths and None not in lengths:
        length: Size | None = total(length for length in lengths if length is not None)
    else:
        length = None if (each := shape[axis]) is None or sequence.length is None else each * sequence.length
    return tensor(replaced(shape, axis, length), item.dtype)


@rule("SequenceMap")
def sequence_map(ctx: InferenceContext) -> list[AbstractValue]:
    start = ctx.known.now
    arguments = [ctx.input(index).item or ctx.input(index) for index in ctx.given]
    with ctx.engine.perhaps():
        outputs = ctx.engine.run(ctx.attribute("body"), ctx.frame, arguments)
    alike = (abstract.map_sizes(lambda size: size if ctx.known.predates(size, start) else None) for abstract in outputs)
    return [_sequence(item, ctx.input(0).length) for item in alike]


@rule("Optional")
def optional(ctx: InferenceContext) -> AbstractValue:
    if not ctx.has(0):
        raise NotInferable
    return AbstractValue(container=ir.OptionalType, item=ctx.input(0))


@rule("OptionalGetElement")
def optional_get_element(ctx: InferenceContext) -> AbstractValue:
    return _item(ctx) if ctx.input(0).container is ir.OptionalType else ctx.input(0)


@rule("OptionalHasElement")
def optional_has_element(ctx: InferenceContext) -> AbstractValue:
    return tensor([])
