"""The parts that a `match` is made of."""

import ast
import functools
from collections.abc import Mapping
from dataclasses import dataclass

from onnxmill.graph.schemas import Operator


@dataclass(frozen=True)
class Wildcard:
    """`_`: anything, present or absent."""


@dataclass(frozen=True)
class Capture:
    """`x`, or `(x := pattern)`."""

    name: str
    inner: "Pattern | None" = None
    optional: bool = False
    """Whether it also binds what is absent, as an attribute's name does and an input's does not."""


@dataclass(frozen=True)
class Literal:
    """A number, arithmetic on numbers, a string or `None`."""

    expression: ast.expr


@dataclass(frozen=True)
class Choice:
    """`a | b`."""

    options: tuple["Pattern", ...]


@dataclass(frozen=True)
class Elements:
    """`[left, *rest]`: a list attribute, or the contents of a constant."""

    items: tuple["Item", ...]


@dataclass(frozen=True)
class Call:
    """A node."""

    operators: tuple[Operator, ...]
    operator_name: str | None
    """The `op` of `(op := Relu | Tanh)(x)`."""
    inputs: tuple["Item", ...]
    keywords: Mapping[str, "Pattern"]
    rest_name: str | None
    """The `attrs` of `**attrs`."""
    output: int | None
    """The `i` of `Split(x)[i]`; None for a bare call."""

    @functools.cached_property
    def singles(self) -> list["Pattern"]:
        """The inputs that stand for one value each."""
        return [item for item in self.inputs if not isinstance(item, Run)]


@dataclass(frozen=True)
class Star:
    """`*xs`, or `*_`."""

    name: str | None


@dataclass(frozen=True)
class Each:
    """`*[pattern for x in xs]`: one or more in a row."""

    element: "Pattern"
    lists: Mapping[str, str]
    """For each name that is bound anew by every element, the list that collects it."""


@dataclass(frozen=True)
class Outputs:
    """`*Split(x)`: all of a node's outputs, in order."""

    call: Call


Pattern = Wildcard | Capture | Literal | Choice | Elements | Call
Run = Star | Each | Outputs
Item = Pattern | Run


def root_operators(pattern: Item) -> list[Operator]:
    """Return the operators at which a match can end; none if it could end anywhere."""
    match pattern:
        case Call(operators) | Outputs(Call(operators)):
            return list(operators)
        case Capture(_, inner) if inner:
            return root_operators(inner)
        case Choice(options) if all(roots := [root_operators(option) for option in options]):
            return list(dict.fromkeys(operator for operators in roots for operator in operators))
    return []


def depth_of(pattern: Item | None) -> int:
    """Return the most nodes on any path through the pattern."""
    match pattern:
        case Call(inputs=inputs):
            return 1 + max(map(depth_of, inputs), default=0)
        case Capture(_, inner) | Each(inner) | Outputs(inner):
            return depth_of(inner)
        case Choice(options):
            return max(map(depth_of, options))
    return 0
