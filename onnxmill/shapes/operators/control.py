"""If, Loop and Scan."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from onnxmill.shapes.call import Call, positive_axis, read_elements, replaced
from onnxmill.shapes.expressions import Expr, Size
from onnxmill.shapes.facts import Fact, join, of_type, tensor
from onnxmill.shapes.registry import rule


def _truth(call: Call, index: int) -> bool | None:
    elements = call.elements(index)
    value = elements.item() if elements is not None and elements.size == 1 else None
    return bool(value) if isinstance(value, int) else None


@rule("If")
def if_(call: Call) -> list[Fact]:
    condition = _truth(call, 0)
    results = []
    for name, taken in (("then_branch", True), ("else_branch", False)):
        with contextlib.nullcontext() if condition is taken else call.engine.perhaps():
            results.append(call.engine.run(call.attribute(name), call.frame, []))
    if condition is not None:
        return results[not condition]
    either = functools.cache(lambda a, b: call.known.fresh())
    return [_either_branch(a, b, either) for a, b in zip(*results, strict=True)]


def _either_branch(left: Fact, right: Fact, either: Callable[[Size, Size], Size]) -> Fact:
    joined = join(left, right, either)
    if left.container is right.container is None:
        joined.dtype = left.dtype or right.dtype  # the branches must agree on it
    return joined


@dataclasses.dataclass
class _Turn:
    """One turn of a loop, of which nothing is known but what holds on every turn."""

    state: list[Fact]
    outputs: list[Fact]
    start: int
    """Symbols made since this mark may differ from turn to turn."""
    clashed: bool
    """Some node of the body cannot run."""


def _any_turn(call: Call, initial: list[Fact], arguments: Callable[[list[Fact]], list[Fact]], first: int) -> _Turn:
    """Forget about the state until one more turn keeps all that is left. The body outputs it from `first` on."""
    known, start, clashes = call.known, call.known.now, len(call.engine.demands.clashing)
    invariant = [_shape_only(fact).map_sizes(known.resolve) for fact in initial]
    while True:
        state = [call.engine.settled(fact) for fact in invariant]
        with call.engine.perhaps():
            outputs = call.engine.run(call.attribute("body"), call.frame, arguments(state))
            after = outputs[first : first + len(state)]
            kept = [_kept(call, old, _shape_only(new)) for old, new in zip(invariant, after, strict=True)]
        if list(map(_summary, kept)) == list(map(_summary, invariant)):
            return _Turn(state, outputs, start, len(call.engine.demands.clashing) > clashes)
        invariant = kept


def _kept(call: Call, old: Fact, new: Fact) -> Fact:
    kept = join(old, new, lambda a, b: a if call.known.equal(a, b) else None)
    if old.container is None:  # a turn cannot change the type
        return dataclasses.replace(kept, dtype=old.dtype)
    return (
        kept
        if kept.container
        else Fact(container=old.container, item=of_type(old.item.type if old.item else None, None))
    )


def _shape_only(fact: Fact) -> Fact:
    return Fact(fact.dtype, fact.shape, container=fact.container, item=fact.item, length=fact.length)


def _summary(fact: Fact | None) -> object:
    return fact and (fact.dtype, fact.shape, fact.container, fact.length, _summary(fact.item))


def _final_state(call: Call, turn: _Turn, initial: Fact, before: Fact, after: Fact, turns: Size) -> Fact:
    """A size that each turn changes by the same amount ends at `initial + turns*amount`."""

    def final(first: "Size | None", old: "Size | None", new: "Size | None") -> "Size | None":
        if old is not None and call.known.predates(old, turn.start):
            return old
        if first is None or old is None or new is None:
            return None
        if call.known.predates(new - old, turn.start):
            return first + turns * (new - old)
        return new if call.known.predates(new, turn.start) and call.known.at_most(1, turns) else None

    if before.container is not after.container and after.type is not None:
        return of_type(after.type, None)  # an optional may go in where a plain value comes out
    if before.container is ir.SequenceType:
        return dataclasses.replace(before, length=final(initial.length, before.length, after.length))
    if before.shape is None or initial.shape is None or after.shape is None:
        return before
    return tensor(list(map(final, initial.shape, before.shape, after.shape)), before.dtype)


def _stacked(call: Call, turn: _Turn, item: Fact, turns: Size, axis: int = 0) -> Fact:
    # After a Loop of no turns, onnxruntime goes by the body's annotation, with 0 for every size that is not static.
    ran = call.node.op_type == "Scan" or call.known.at_most(1, turns)
    if item.shape is None or (turn.clashed and not ran):
        return tensor(None, item.dtype)
    shape = list(
        item.map_sizes(lambda size: size if ran and call.known.predates(size, turn.start) else None).shape or ()
    )
    shape.insert(positive_axis(axis, len(shape) + 1), turns)
    return tensor(shape, item.dtype)


@rule("Loop")
def loop(call: Call) -> list[Fact]:
    initial = [call.fact(index) for index in range(2, len(call.inputs))]
    # onnxruntime passes these as scalars or as vectors of one, whichever the body declares.
    counter, going = ([1] * len(value.shape or ()) for value in call.attribute("body").inputs[:2])

    def arguments(state: list[Fact]) -> list[Fact]:
        number = tensor(counter, ir.DataType.INT64, np.full(counter, call.known.fresh()))
        return [number, tensor(going, ir.DataType.BOOL, np.ones(going, int)), *state]

    turn = _any_turn(call, initial, arguments, first=1)
    condition, *outputs = turn.outputs
    turns = _turn_count(call, condition)
    finals = [_final_state(call, turn, *facts, turns) for facts in zip(initial, turn.state, outputs, strict=False)]
    return finals + [_stacked(call, turn, item, turns) for item in outputs[len(initial) :]]


def _turn_count(call: Call, condition: Fact) -> Size:
    starts = _truth(call, 1) if call.has(1) else True
    limits = call.elements(0)
    limit = None if limits is None else limits.item()
    verdicts = read_elements(condition, call.known)
    if starts and isinstance(limit, int | Expr) and verdicts is not None and verdicts.item() == 1:
        return call.known.maximum(limit, 0)
    turns = call.known.fresh()
    if starts and (not call.has(0) or (isinstance(limit, int | Expr) and call.known.at_most(1, limit))):
        call.known.learn_at_most(1, turns)
    return turns


def _scanned_inputs(call: Call) -> int:
    count: int = call.attribute("num_scan_inputs")
    if not 1 <= count <= len(call.inputs):
        raise ValueError(f"num_scan_inputs is {count}, and there are {len(call.inputs)} inputs")
    return count


@rule("Scan", since=9)
def scan(call: Call) -> list[Fact]:
    scanned = _scanned_inputs(call)
    count = len(call.inputs) - scanned
    initial, items, lengths = [call.fact(index) for index in range(count)], [], []
    for index, axis in enumerate(call.attribute("scan_input_axes", None) or [0] * scanned, count):
        items.append(tensor(replaced(call.shape(index), axis) if call.has_shape(index) else None, call.dtype(index)))
        lengths += [call.shape(index)[axis]] if call.has_shape(index) else []
    turns = call.same(*lengths) if lengths else call.known.fresh()
    turn = _any_turn(call, initial, lambda state: [*state, *items], first=0)
    finals = [_final_state(call, turn, *facts, turns) for facts in zip(initial, turn.state, turn.outputs, strict=False)]
    stacks = turn.outputs[count:]
    axes = call.attribute("scan_output_axes", None) or [0] * len(stacks)
    return finals + [_stacked(call, turn, item, turns, axis) for item, axis in zip(stacks, axes, strict=True)]


@rule("Scan", since=8)
def batched_scan(call: Call) -> list[Fact]:
    """Opset 8 has the lengths as its first input, and a batch axis on everything else."""
    count = len(call.inputs) - 1 - _scanned_inputs(call)
    initial = [tensor(call.shape(index)[1:], call.dtype(index)) for index in range(1, count + 1)]
    items = [tensor(call.shape(index)[2:], call.dtype(index)) for index in range(count + 1, len(call.inputs))]
    batch, turns = call.shape(count + 1)[:2]
    turn = _any_turn(call, initial, lambda state: [*state, *items], first=0)
    stacks = [_stacked(call, turn, item, turns) for item in turn.outputs[count:]]
    finals = [tensor(call.shape(index), call.dtype(index)) for index in range(1, count + 1)]
    return finals + [tensor(stack.shape and [batch, *stack.shape], stack.dtype) for stack in stacks]
