"""Shares a list of inputs, or of numbers, among the items of a pattern, in every way that fits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import onnx_ir as ir

from onnxmill.rules.budget import RuleBudget
from onnxmill.rules.reading.patterns import Call, Each, Item, Outputs, Pattern, Run, Star

_ITEMS_COPIED_IN_A_STEP = 64

Chain = tuple[Any, "Chain"] | None
"""A linked list, newest first. Backtracking shares its tail, and so copies nothing."""


def unchained(chain: Chain) -> list[Any]:
    items = []
    while chain is not None:
        item, chain = chain
        items.append(item)
    return items[::-1]


@dataclass(slots=True)  # quicker to make than a named tuple or a frozen class
class State:
    """A match so far. It is never changed, since backtracking returns to it."""

    bound: dict[str, Any]
    nodes: Chain = None
    node_count: int = 0

    def with_bound(self, bound: dict[str, Any]) -> "State":
        return State(bound, self.nodes, self.node_count)


class ItemMatcher(Protocol):
    """Matches the single things in a list."""

    def one(self, pattern: Pattern, index: int, state: State) -> Iterable[State]: ...
    def node(self, call: Call, node: ir.Node, state: State) -> Iterable[State]: ...
    def bind(self, name: str, value: Any, state: State) -> Iterable[State]: ...


class _Progress(NamedTuple):
    state: State
    taken: int = 0
    """A bit for each subject that an item has."""
    rows: Chain = None
    """What each element of the current comprehension bound."""
    floor: int = 0
    """Where the current comprehension looks for its next element."""


class Sharing:
    def __init__(self, subjects: Sequence[Any], parts: ItemMatcher, budget: RuleBudget, *, any_order: bool) -> None:
        self._subjects = subjects
        self._parts = parts
        self._budget = budget
        self._any_order = any_order

    def among(self, items: Sequence[Item], state: State) -> Iterator[State]:
        if self._any_order:
            items = sorted(items, key=lambda item: (isinstance(item, Run), isinstance(item, Star)))
        self._budget.spend_steps(len(items))
        steps, least_after, is_last_run = [], 0, True
        for item in reversed(items):
            steps.append(partial(self._take, item, least_after, is_last_run))
            least_after += not isinstance(item, Star)
            is_last_run &= not isinstance(item, Run)
        for progress in in_turn(steps[::-1], _Progress(state)):
            if not self._left(progress):
                yield progress.state

    def _take(self, item: Item, least_after: int, is_last_run: bool, progress: _Progress) -> Iterator[_Progress]:
        most = self._left(progress) - least_after
        match item:
            case Star(name):
                return self._star(name, range(max(most if is_last_run else 0, 0), most + 1), progress)
            case Each():
                return self._each(item, least_after, is_last_run, progress)
            case Outputs(call):
                return self._outputs(call, progress)
        return self._one(item, self._candidates(progress.taken), progress)

    def _left(self, progress: _Progress) -> int:
        return len(self._subjects) - progress.taken.bit_count()

    def _free(self, taken: int, floor: int = 0) -> Sequence[int]:
        if not self._any_order:
            return range(taken.bit_length(), len(self._subjects))
        self._budget.spend_steps(len(self._subjects) // 8)
        return [index for index in range(floor, len(self._subjects)) if not taken >> index & 1]

    def _candidates(self, taken: int, floor: int = 0) -> Sequence[int]:
        return self._free(taken, floor)[: None if self._any_order else 1]

    def _one(self, pattern: Pattern, indices: Iterable[int], progress: _Progress) -> Iterator[_Progress]:
        for index in indices:
            for state in self._parts.one(pattern, index, progress.state):
                yield _Progress(state, progress.taken | 1 << index, progress.rows, index + 1)

    def _star(self, name: str | None, lengths: Iterable[int], progress: _Progress) -> Iterator[_Progress]:
        free = self._free(progress.taken)
        for length in lengths:
            self._budget.spend_steps(1 + length // (8 if self._any_order else _ITEMS_COPIED_IN_A_STEP))
            if isinstance(free, range):
                captured, mask = self._subjects[free.start : free.start + length], ((1 << length) - 1) << free.start
            else:
                captured, mask = [self._subjects[index] for index in free[:length]], _mask(free[:length])
            for state in self._parts.bind(name or "_", list(captured), progress.state):
                yield _Progress(state, progress.taken | mask)

    def _each(self, each: Each, least_after: int, is_last_run: bool, start: _Progress) -> Iterator[_Progress]:
        outer = {name: start.state.bound[name] for name in each.lists if name in start.state.bound}
        step = partial(self._element, each, least_after, is_last_run)
        for progress in repeatedly(step, _Progress(_without(each.lists, start.state)[0], start.taken)):
            if is_last_run and self._left(progress) != least_after:
                continue
            rows = unchained(progress.rows)
            self._budget.spend_steps(len(rows))
            columns = zip(each.lists.values(), zip(*rows, strict=True), strict=True)
            binders = [partial(self._parts.bind, name, list(column)) for name, column in columns]
            for state in in_turn(binders, progress.state.with_bound(progress.state.bound | outer)):
                yield _Progress(state, progress.taken)

    def _element(self, each: Each, least_after: int, is_last_run: bool, progress: _Progress) -> Iterator[_Progress]:
        if self._left(progress) <= least_after:
            return
        # The last run must take all that is left, so there is no subset to choose.
        indices = self._candidates(progress.taken, progress.floor)[: 1 if is_last_run else None]
        for further in self._one(each.element, indices, progress):
            state, row = _without(each.lists, further.state)
            yield _Progress(state, further.taken, (row, progress.rows), further.floor)

    def _outputs(self, call: Call, progress: _Progress) -> Iterator[_Progress]:
        for first in self._candidates(progress.taken):
            value = self._subjects[first]
            if value is None or (node := value.producer()) is None or value is not node.outputs[0]:
                continue
            taken: int | None = progress.taken
            for output in node.outputs:
                taken = None if taken is None else self._with(output, taken)
            if taken is not None:
                yield from (_Progress(state, taken) for state in self._parts.node(call, node, progress.state))

    def _with(self, value: ir.Value, taken: int) -> int | None:
        self._budget.spend_steps()
        return next((taken | 1 << index for index in self._candidates(taken) if self._subjects[index] is value), None)


def _mask(indices: Iterable[int]) -> int:
    return sum(1 << index for index in indices)


def _without(names: Iterable[str], state: State) -> tuple[State, list[Any]]:
    """Return the state with these names unbound, and what they held."""
    bound = dict(state.bound)
    return state.with_bound(bound), [bound.pop(name, None) for name in names]


StateT = TypeVar("StateT")


def in_turn(steps: Sequence[Callable[[StateT], Iterable[StateT]]], start: StateT) -> Iterator[StateT]:
    """Yield every state that taking each step, in order, can reach. It does not recurse: steps may be thousands."""
    stack: list[Iterator[StateT]] = [iter((start,))]
    while stack:
        state = next(stack[-1], None)
        if state is None:
            stack.pop()
        elif len(stack) > len(steps):
            yield state
        else:
            stack.append(iter(steps[len(stack) - 1](state)))


def repeatedly(step: Callable[[StateT], Iterator[StateT]], start: StateT) -> Iterator[StateT]:
    """Yield every state that taking the step once or more can reach, the farthest first."""
    stack = [(start, step(start))]
    while stack:
        further = next(stack[-1][1], None)
        if further is not None:
            stack.append((further, step(further)))
        elif (reached := stack.pop()[0]) is not start:
            yield reached
