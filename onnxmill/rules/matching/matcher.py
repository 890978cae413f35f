"""Finds the ways in which a pattern matches at a node, or the nearest that it came."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.schemas import Operator
from onnxmill.graph.walk import is_used
from onnxmill.rules.evaluating.context import Context
from onnxmill.rules.evaluating.interpreter import Interpreter
from onnxmill.rules.evaluating.operators import same
from onnxmill.rules.evaluating.values import Undecided, as_list, plain, show
from onnxmill.rules.matching.attributes import NodeReader
from onnxmill.rules.matching.sequences import Sharing, State, in_turn
from onnxmill.rules.reading.patterns import (
    Call,
    Capture,
    Choice,
    Each,
    Elements,
    Item,
    Literal,
    Outputs,
    Pattern,
    Star,
    Wildcard,
)

COMMUTATIVE = frozenset(
    {"Add", "And", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Max", "Mean", "Min", "Mul", "Or", "Sum", "Xor"}
)
BROADCASTING = COMMUTATIVE | {"Div", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Pow", "Sub", "Where"}

Reason = Callable[[], str]
"""Most reasons are never read, so each is written only on demand."""


class Miss(NamedTuple):
    nearness: tuple[int, ...]
    node: ir.Node
    reason: Reason


class Matcher:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.nearest: Miss | None = None

    def matches(self, pattern: Pattern | Outputs, root: ir.Node) -> Iterable[State]:
        start = State({})
        if isinstance(pattern, Outputs):
            return self.node(pattern.call, root, start)
        used = [output for output in root.outputs if is_used(output)]
        if len(used) > 1:
            self.miss(start, root, lambda: "several of its outputs are used: match them all, as in `*Split(x)`")
        return self.one(pattern, used[0], root, start) if len(used) == 1 else ()

    def miss(self, state: State, node: ir.Node, reason: Reason, stage: int = 0) -> None:
        nearness = (stage, state.node_count, len(state.bound))
        if self.nearest is None or nearness > self.nearest.nearness:
            self.nearest = Miss(nearness, node, reason)

    def one(self, pattern: Pattern, subject: Any, owner: ir.Node, state: State) -> Iterable[State]:
        """Match an input or an attribute of `owner`. The commonest patterns answer at once, with a tuple."""
        self.context.budget.spend_steps()
        if isinstance(pattern, Call):
            return self._output(pattern, subject, state) if isinstance(subject, ir.Value) else ()
        if isinstance(pattern, Capture) and pattern.inner is None:
            return self.bind(pattern.name, subject, state) if subject is not None or pattern.optional else ()
        return self._compound(pattern, subject, owner, state)

    def _compound(self, pattern: Pattern, subject: Any, owner: ir.Node, state: State) -> Iterator[State]:
        match pattern:
            case Capture(name, inner) if inner:
                for inner_state in self.one(inner, subject, owner, state):
                    yield from self.bind(name, subject, inner_state)
            case Choice(options):
                for option in options:
                    yield from self.one(option, subject, owner, state)
            case Literal(expression):
                if _is_proved(self._is_literal, expression, subject, owner):
                    yield state
            case Elements(items):
                if (elements := self._elements(subject)) is not None:
                    parts = _InputMatcher(self, elements, owner, of_inputs=False)
                    yield from Sharing(elements, parts, self.context.budget, any_order=False).among(items, state)
            case Wildcard():
                yield state

    def bind(self, name: str, value: Any, state: State) -> tuple[State, ...]:
        if name == "_":
            return (state,)
        if name not in state.bound:
            return (state.with_bound({**state.bound, name: value}),)
        return (state,) if _is_proved(same, self.context, state.bound[name], value) else ()

    def slot(self, pattern: Pattern, subject: Any, label: int | str, owner: ir.Node, state: State) -> Iterator[State]:
        """Match as `one` does, and note a miss if nothing fits. The label is an input's place or a keyword."""
        found = False
        for further in self.one(pattern, subject, owner, state):
            found = True
            yield further
        if not found:
            self.miss(state, owner, partial(self._say_mismatch, label, subject, pattern, state))

    def node(self, call: Call, node: ir.Node, state: State) -> Iterable[State]:
        if (node.domain, node.op_type) not in call.operators:
            return ()
        state = State(state.bound, (node, state.nodes), state.node_count + 1)
        if call.operator_name:
            if not (named := self.bind(call.operator_name, Operator(node.domain, node.op_type), state)):
                return ()
            (state,) = named
        inputs = _positional_inputs(call, node)
        states = self._inputs(call, node, inputs, state)
        if not (call.keywords or call.rest_name or node.attributes.data or len(node.inputs) > len(inputs)):
            return states
        return (further for state in states for further in self._attributes(call, node, len(inputs), state))

    def _output(self, call: Call, value: ir.Value, state: State) -> Iterable[State]:
        if (node := value.producer()) is None or value.index() != (call.output or 0):
            return ()
        is_bare = call.output is None and (node.domain, node.op_type) in call.operators
        if is_bare and any(map(is_used, node.outputs[1:])):
            self.context.counted_uses = True
            reached = State(state.bound, state.nodes, state.node_count + 1)
            self.miss(reached, node, lambda: "its other outputs are used: write `[0]` after the call to allow it")
            return ()
        return self.node(call, node, state)

    def _inputs(self, call: Call, node: ir.Node, inputs: Sequence[ir.Value | None], state: State) -> Iterator[State]:
        any_order = node.op_type in COMMUTATIVE and not node.domain and len(inputs) > 1
        # Most calls have one or two inputs and no star, and need no search.
        if len(call.singles) == len(call.inputs) == 1:
            return self.slot(call.singles[0], inputs[0], 0, node, state)
        if len(call.singles) == len(call.inputs) == 2:
            return (
                both
                for first, second in (((0, 1), (1, 0)) if any_order else ((0, 1),))
                for half in self.slot(call.singles[0], inputs[first], first, node, state)
                for both in self.slot(call.singles[1], inputs[second], second, node, half)
            )
        return self._shared_inputs(call, node, inputs, any_order, state)

    def _shared_inputs(
        self, call: Call, node: ir.Node, inputs: Sequence[ir.Value | None], any_order: bool, state: State
    ) -> Iterator[State]:
        sharing = Sharing(
            inputs, _InputMatcher(self, inputs, node, of_inputs=True), self.context.budget, any_order=any_order
        )
        found = False
        for further in sharing.among(call.inputs, state):
            found = True
            yield further
        if not found:
            self.miss(state, node, lambda: f"its {len(inputs)} input(s) do not fit the pattern")

    def _attributes(self, call: Call, node: ir.Node, positional: int, state: State) -> Iterator[State]:
        reader = NodeReader(self.context, node)
        steps = [partial(self._keyword, name, pattern, reader) for name, pattern in call.keywords.items()]
        return in_turn([*steps, partial(self._unlisted, call, reader, positional)], state)

    def _keyword(self, name: str, pattern: Pattern, reader: NodeReader, state: State) -> Iterator[State]:
        try:
            value = None if isinstance(pattern, Wildcard) else reader.read(name)
        except Undecided as undecided:
            self.miss(state, reader.node, partial(str, undecided))
            return iter(())
        return self.slot(pattern, value, name, reader.node, state)

    def _unlisted(self, call: Call, reader: NodeReader, positional: int, state: State) -> Iterator[State]:
        node = reader.node
        for index in range(positional, len(node.inputs)):
            name = reader.schema.input(index).name if reader.schema and reader.schema.inputs else ""
            is_keyword = reader.position(name) == index and (name in call.keywords or reader.is_default(name))
            if node.inputs[index] is not None and not is_keyword:
                self.miss(state, node, partial("it has an input {} that the pattern does not list".format, index))
                return
        if call.rest_name == "_":
            yield state
        elif call.rest_name:
            yield from self.bind(call.rest_name, reader.others(call.keywords), state)
        elif (others := reader.others(call.keywords)).unusual:
            self.miss(state, node, lambda: f"it has {show(others)}, which the pattern does not list; add `**attrs`")
        else:
            yield state

    def _is_literal(self, expression: ast.expr, subject: Any, owner: ir.Node) -> bool:
        literal = Interpreter(self.context, {}, {}).evaluate(expression)
        if isinstance(subject, ir.Value) and literal is not None:
            if not self._acts_as_scalar(subject, owner):
                return False
            subject = self.context.contents(subject)
            subject = plain(subject.reshape(())) if isinstance(subject, np.ndarray) else subject
        return same(self.context, subject, literal)

    def _acts_as_scalar(self, value: ir.Value, owner: ir.Node) -> bool:
        """Exporters also write a scalar with a shape such as [1], which is the same where it adds no axis."""
        shape = self.context.shape(value)
        if not shape:
            return True
        if owner.domain or owner.op_type not in BROADCASTING or any(size != 1 for size in shape):
            return False
        others = (other for other in owner.inputs if other is not None and other is not value)
        return any((self.context.facts.rank(other) or 0) >= len(shape) for other in others)

    def _elements(self, subject: Any) -> list[Any] | None:
        try:
            if isinstance(subject, ir.Value):
                subject = self.context.contents(subject)
            return as_list(subject, self.context.budget)
        except Undecided:
            return None

    def _say_mismatch(self, label: int | str, subject: Any, pattern: Pattern, state: State) -> str:
        stored = stored_constant(subject, self.context.model) if isinstance(subject, ir.Value) else None
        shown = show(stored.numpy() if stored is not None and len(stored.shape) <= 1 else subject)
        return f"{label if isinstance(label, str) else f'input {label}'} is {shown}, not {_wanted(pattern, state)}"


@dataclass(slots=True)
class _InputMatcher:
    matcher: Matcher
    subjects: Sequence[Any]
    owner: ir.Node
    of_inputs: bool

    def one(self, pattern: Pattern, index: int, state: State) -> Iterable[State]:
        if self.of_inputs:
            return self.matcher.slot(pattern, self.subjects[index], index, self.owner, state)
        return self.matcher.one(pattern, self.subjects[index], self.owner, state)

    def node(self, call: Call, node: ir.Node, state: State) -> Iterable[State]:
        return self.matcher.node(call, node, state)

    def bind(self, name: str, value: Any, state: State) -> Iterable[State]:
        return self.matcher.bind(name, value, state)


def _is_proved(test: Callable[..., bool], *arguments: Any) -> bool:
    try:
        return test(*arguments)
    except Undecided:
        return False


def _positional_inputs(call: Call, node: ir.Node) -> Sequence[ir.Value | None]:
    """Return the inputs that the pattern lists by place. Inputs left off the end are absent ones."""
    if len(node.inputs) == len(call.singles) == len(call.inputs):
        return node.inputs
    inputs = list(node.inputs)
    while inputs and inputs[-1] is None:
        inputs.pop()
    single = len(call.singles)
    inputs += [None] * (single - len(inputs))
    return inputs if single < len(call.inputs) else inputs[:single]


def _wanted(pattern: Item, state: State) -> str:
    match pattern:
        case Capture(name, None):
            return f"{name}, which is {show(state.bound[name])}" if name in state.bound else name
        case Capture(_, inner) if inner:
            return _wanted(inner, state)
        case Call(operators, output=output):
            return f"{'' if output is None else f'output {output} '}from {' or '.join(map(str, operators))}"
        case Choice(options):
            return " or ".join(_wanted(option, state) for option in options)
        case Elements(items):
            return f"[{','.join(_wanted(item, state) for item in items)}]"
        case Literal(expression):
            return ast.unparse(expression)
        case Star() | Each():
            return "..."
    return "_"
