"""If, Loop and Scan."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from onnxmill.shapes.context import InferenceContext, positive_axis, read_elements, replaced, rule, static
from onnxmill.shapes.expressions import Expr, Size
from onnxmill.shapes.values import AbstractValue, join, of_type, tensor

_FIRST_OPSET_WITH_UNLIKE_BRANCHES = 11


def _truth(ctx: InferenceContext, index: int) -> bool | None:
    elements = ctx.elements(index)
    value = elements.item() if elements is not None and elements.size == 1 else None
    return bool(value) if isinstance(value, int) else None


@rule("If")
def if_(ctx: InferenceContext) -> list[AbstractValue]:
    condition = _truth(ctx, 0)
    results = []
    for name, taken in (("then_branch", True), ("else_branch", False)):
        with contextlib.nullcontext() if condition is taken else ctx.engine.perhaps():
            results.append(ctx.engine.run(ctx.attribute(name), ctx.frame, []))
    if ctx.opset < _FIRST_OPSET_WITH_UNLIKE_BRANCHES and any(map(_are_unlike, *results)):
        ctx.engine.constraints.clashing.add(ctx.node)  # it runs only as long as onnx cannot see that
    if condition is not None:
        return results[not condition]
    either = functools.cache(lambda a, b: ctx.known.fresh())
    return [_either_branch(a, b, either) for a, b in zip(*results, strict=True)]


def _are_unlike(left: AbstractValue, right: AbstractValue) -> bool:
    if left.shape is None or right.shape is None:
        return False
    sizes = zip(left.shape, right.shape, strict=False)
    return len(left.shape) != len(right.shape) or any(static(pair) and pair[0] != pair[1] for pair in sizes)


def _either_branch(left: AbstractValue, right: AbstractValue, either: Callable[[Size, Size], Size]) -> AbstractValue:
    joined = join(left, right, either)
    if left.container is right.container is None:
        joined.dtype = left.dtype or right.dtype  # the branches must agree on it
    return joined


@dataclasses.dataclass
class _Turn:
    """One turn of a loop, of which nothing is known but what holds on every turn."""

    state: list[AbstractValue]
    outputs: list[AbstractValue]
    start: int
    """Symbols made since this mark may differ from turn to turn."""
    clashed: bool
    """Some node of the body cannot run."""


def _any_turn(
    ctx: InferenceContext,
    initial: list[AbstractValue],
    arguments: Callable[[list[AbstractValue]], list[AbstractValue]],
    first: int,
) -> _Turn:
    """Forget about the state until one more turn keeps all that is left. The body outputs it from `first` on."""
    known, start, clashes = ctx.known, ctx.known.now, len(ctx.engine.constraints.clashing)
    invariant = [_shape_only(abstract).map_sizes(known.resolve) for abstract in initial]
    while True:
        state = [ctx.engine.settled(abstract) for abstract in invariant]
        with ctx.engine.perhaps():
            outputs = ctx.engine.run(ctx.attribute("body"), ctx.frame, arguments(state))
            after = outputs[first : first + len(state)]
            kept = [_kept(ctx, old, _shape_only(new)) for old, new in zip(invariant, after, strict=True)]
        if list(map(_summary, kept)) == list(map(_summary, invariant)):
            return _Turn(state, outputs, start, len(ctx.engine.constraints.clashing) > clashes)
        invariant = kept


def _kept(ctx: InferenceContext, old: AbstractValue, new: AbstractValue) -> AbstractValue:
    kept = join(old, new, lambda a, b: a if ctx.known.equal(a, b) else None)
    if old.container is None:  # a turn cannot change the type
        return dataclasses.replace(kept, dtype=old.dtype)
    return (
        kept
        if kept.container
        else AbstractValue(container=old.container, item=of_type(old.item.type if old.item else None, None))
    )


def _shape_only(abstract: AbstractValue) -> AbstractValue:
    return AbstractValue(
        abstract.dtype, abstract.shape, container=abstract.container, item=abstract.item, length=abstract.length
    )


def _summary(abstract: AbstractValue | None) -> object:
    return abstract and (abstract.dtype, abstract.shape, abstract.container, abstract.length, _summary(abstract.item))


def _final_state(
    ctx: InferenceContext, turn: _Turn, initial: AbstractValue, before: AbstractValue, after: AbstractValue, turns: Size
) -> AbstractValue:
    """A size that each turn changes by the same amount ends at `initial + turns*amount`."""

    def final(first: "Size | None", old: "Size | None", new: "Size | None") -> "Size | None":
        if old is not None and ctx.known.predates(old, turn.start):
            return old
        if first is None or old is None or new is None:
            return None
        if ctx.known.predates(new - old, turn.start):
            return first + turns * (new - old)
        return new if ctx.known.predates(new, turn.start) and ctx.known.at_most(1, turns) else None

    if before.container is not after.container and after.type is not None:
        return of_type(after.type, None)  # an optional may go in where a plain value comes out
    if before.container is ir.SequenceType:
        return dataclasses.replace(before, length=final(initial.length, before.length, after.length))
    if before.shape is None or initial.shape is None or after.shape is None:
        return before
    return tensor(list(map(final, initial.shape, before.shape, after.shape)), before.dtype)


def _stacked(ctx: InferenceContext, turn: _Turn, item: AbstractValue, turns: Size, axis: int = 0) -> AbstractValue:
    # After a Loop of no turns, onnxruntime goes by the body's annotation, with 0 for every size that is not static.
    ran = ctx.node.op_type == "Scan" or ctx.known.at_most(1, turns)
    if item.shape is None or (turn.clashed and not ran):
        return tensor(None, item.dtype)
    shape = list(
        item.map_sizes(lambda size: size if ran and ctx.known.predates(size, turn.start) else None).shape or ()
    )
    shape.insert(positive_axis(axis, len(shape) + 1), turns)
    return tensor(shape, item.dtype)


@rule("Loop")
def loop(ctx: InferenceContext) -> list[AbstractValue]:
    initial = [ctx.input(index) for index in range(2, len(ctx.inputs))]
    # onnxruntime passes these as scalars or as vectors of one, whichever the body declares.
    counter, going = ([1] * len(value.shape or ()) for value in ctx.attribute("body").inputs[:2])

    def arguments(state: list[AbstractValue]) -> list[AbstractValue]:
        number = tensor(counter, ir.DataType.INT64, np.full(counter, ctx.known.fresh()))
        return [number, tensor(going, ir.DataType.BOOL, np.ones(going, int)), *state]

    turn = _any_turn(ctx, initial, arguments, first=1)
    condition, *outputs = turn.outputs
    turns = _turn_count(ctx, condition)
    finals = [
        _final_state(ctx, turn, *abstracts, turns) for abstracts in zip(initial, turn.state, outputs, strict=False)
    ]
    return finals + [_stacked(ctx, turn, item, turns) for item in outputs[len(initial) :]]


def _turn_count(ctx: InferenceContext, condition: AbstractValue) -> Size:
    starts = _truth(ctx, 1) if ctx.has(1) else True
    limits = ctx.elements(0)
    limit = None if limits is None else limits.item()
    verdicts = read_elements(condition, ctx.known)
    if starts and isinstance(limit, int | Expr) and verdicts is not None and verdicts.item() == 1:
        return ctx.known.maximum(limit, 0)
    turns = ctx.known.fresh()
    if starts and (not ctx.has(0) or (isinstance(limit, int | Expr) and ctx.known.at_most(1, limit))):
        ctx.known.learn_at_most(1, turns)
    return turns


def _scanned_inputs(ctx: InferenceContext) -> int:
    count: int = ctx.attribute("num_scan_inputs")
    if not 1 <= count <= len(ctx.inputs):
        raise ValueError(f"num_scan_inputs is {count}, and there are {len(ctx.inputs)} inputs")
    return count


@rule("Scan", since=9)
def scan(ctx: InferenceContext) -> list[AbstractValue]:
    scanned = _scanned_inputs(ctx)
    count = len(ctx.inputs) - scanned
    initial, items, lengths = [ctx.input(index) for index in range(count)], [], []
    for index, axis in enumerate(ctx.attribute("scan_input_axes", None) or [0] * scanned, count):
        items.append(tensor(replaced(ctx.shape(index), axis) if ctx.has_shape(index) else None, ctx.dtype(index)))
        lengths += [ctx.shape(index)[axis]] if ctx.has_shape(index) else []
    turns = ctx.same(*lengths) if lengths else ctx.known.fresh()
    turn = _any_turn(ctx, initial, lambda state: [*state, *items], first=0)
    finals = [
        _final_state(ctx, turn, *abstracts, turns) for abstracts in zip(initial, turn.state, turn.outputs, strict=False)
    ]
    stacks = turn.outputs[count:]
    axes = ctx.attribute("scan_output_axes", None) or [0] * len(stacks)
    return finals + [_stacked(ctx, turn, item, turns, axis) for item, axis in zip(stacks, axes, strict=True)]


@rule("Scan", since=8)
def batched_scan(ctx: InferenceContext) -> list[AbstractValue]:
    """Opset 8 has the lengths as its first input, and a batch axis on everything else."""
    count = len(ctx.inputs) - 1 - _scanned_inputs(ctx)
    initial = [tensor(ctx.shape(index)[1:], ctx.dtype(index)) for index in range(1, count + 1)]
    items = [tensor(ctx.shape(index)[2:], ctx.dtype(index)) for index in range(count + 1, len(ctx.inputs))]
    batch, turns = ctx.shape(count + 1)[:2]
    turn = _any_turn(ctx, initial, lambda state: [*state, *items], first=0)
    stacks = [_stacked(ctx, turn, item, turns) for item in turn.outputs[count:]]
    finals = [tensor(ctx.shape(index), ctx.dtype(index)) for index in range(1, count + 1)]
    return finals + [tensor(stack.shape and [batch, *stack.shape], stack.dtype) for stack in stacks]
