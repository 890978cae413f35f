"""Sequences and optionals."""

import functools
from collections.abc import Sequence

import onnx_ir as ir

from onnxmill.shapes.call import Call, Undecided, positive_axis, replaced
from onnxmill.shapes.expressions import Size, total
from onnxmill.shapes.facts import Fact, join, tensor
from onnxmill.shapes.registry import rule

MAX_ITEMS = 128
"""Of a longer sequence, only what holds for all its items is kept."""


def _sequence(item: Fact, length: "Size | None") -> Fact:
    return Fact(container=ir.SequenceType, item=tensor(item.shape, item.dtype), length=length)


def _listed(items: Sequence[Fact]) -> Fact:
    sequence = _sequence(functools.reduce(join, items), len(items))
    sequence.items = tuple(items) if len(items) <= MAX_ITEMS else None
    return sequence


def _item(call: Call) -> Fact:
    if (item := call.fact(0).item) is None:
        raise Undecided
    return item


def _position(call: Call, index: int, default: int) -> int | None:
    if not call.has(index):
        return default
    elements = call.elements(index)
    position = None if elements is None else elements.item()
    return position if isinstance(position, int) else None


@rule("SequenceEmpty")
def sequence_empty(call: Call) -> Fact:
    empty = _sequence(tensor(None, ir.DataType(call.attribute("dtype", 1))), 0)
    empty.items = ()
    return empty


@rule("SequenceConstruct")
def sequence_construct(call: Call) -> Fact:
    return _listed([call.fact(index) for index in call.given])


@rule("SequenceInsert")
def sequence_insert(call: Call) -> Fact:
    sequence, new = call.fact(0), call.fact(1)
    if sequence.items is not None and (position := _position(call, 2, len(sequence.items))) is not None:
        return _listed([*sequence.items[:position], new, *sequence.items[position:]])
    item = new if sequence.length == 0 else join(_item(call), new)
    return _sequence(item, None if sequence.length is None else sequence.length + 1)


@rule("SequenceErase")
def sequence_erase(call: Call) -> Fact:
    sequence = call.fact(0)
    if sequence.items and len(sequence.items) > 1 and (position := _position(call, 1, -1)) is not None:
        items = list(sequence.items)
        del items[position]
        return _listed(items)
    return _sequence(_item(call), None if sequence.length is None else sequence.length - 1)


@rule("SequenceAt")
def sequence_at(call: Call) -> Fact:
    items, position = call.fact(0).items, _position(call, 1, 0)
    if items and position is not None and -len(items) <= position < len(items):
        return items[position]
    return tensor(_item(call).shape, _item(call).dtype)


@rule("SequenceLength")
def sequence_length(call: Call) -> Fact:
    return tensor([], elements=call.fact(0).length)


@rule("SplitToSequence")
def split_to_sequence(call: Call) -> Fact:
    shape, axis = call.shape(0), call.attribute("axis", 0)

    def piece(*length: "Size | None") -> Fact:
        return tensor(replaced(shape, axis, *length), call.dtype(0))

    if not call.has(1):
        return _sequence(piece(*[1] * bool(call.attribute("keepdims", 1))), shape[axis])
    if not call.attribute("keepdims", 1):
        # The standard ignores keepdims here, and onnxruntime does not always.
        return _sequence(tensor(None, call.dtype(0)), None)
    if call.elements_or_opaque(1) is None:
        return _sequence(piece(None), None)
    lengths, size = call.sizes(1), shape[axis]
    if not call.shape(1):
        (chunk,) = lengths
        count = (size + chunk - 1) // chunk
        if not (isinstance(count, int) and 0 < count <= MAX_ITEMS):
            return _sequence(piece(chunk if size % chunk == 0 else None), count)
        lengths = [*[chunk] * (count - 1), size - chunk * (count - 1)]
    return _listed(list(map(piece, lengths)))


@rule("ConcatFromSequence")
def concat_from_sequence(call: Call) -> Fact:
    sequence, item, axis = call.fact(0), _item(call), call.attribute("axis")
    if item.shape is None:
        return tensor(None, item.dtype)
    shape = list(item.shape)
    if call.attribute("new_axis", 0):
        shape.insert(positive_axis(axis, len(shape) + 1), sequence.length)
        return tensor(shape, item.dtype)
    lengths = [part.shape[axis] for part in sequence.items or () if part.shape is not None]
    if lengths and None not in lengths:
        length: Size | None = total(length for length in lengths if length is not None)
    else:
        length = None if (each := shape[axis]) is None or sequence.length is None else each * sequence.length
    return tensor(replaced(shape, axis, length), item.dtype)


@rule("SequenceMap")
def sequence_map(call: Call) -> list[Fact]:
    start = call.known.now
    arguments = [call.fact(index).item or call.fact(index) for index in call.given]
    with call.engine.perhaps():
        outputs = call.engine.run(call.attribute("body"), call.frame, arguments)
    alike = (fact.map_sizes(lambda size: size if call.known.predates(size, start) else None) for fact in outputs)
    return [_sequence(item, call.fact(0).length) for item in alike]


@rule("Optional")
def optional(call: Call) -> Fact:
    if not call.has(0):
        raise Undecided
    return Fact(container=ir.OptionalType, item=call.fact(0))


@rule("OptionalGetElement")
def optional_get_element(call: Call) -> Fact:
    return _item(call) if call.fact(0).container is ir.OptionalType else call.fact(0)


@rule("OptionalHasElement")
def optional_has_element(call: Call) -> Fact:
    return tensor([])
