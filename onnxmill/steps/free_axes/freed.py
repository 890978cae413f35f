"""Follows the sizes that were static and are now free, and computes them in the graph where a repair needs one."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

import onnx_ir as ir

from onnxmill.graph.editor import Builder
from onnxmill.graph.walk import graphs_within
from onnxmill.shapes.analysis import Analysis
from onnxmill.shapes.declared import Axis
from onnxmill.shapes.sizes import Expr, Size, substitute, symbols_of


class Unrepairable(Exception):
    """Its message says why a node cannot take the free size."""


class Guess(NamedTuple):
    """What a node was taken to mean, where the old size fits another meaning too."""

    node: ir.Node
    axes: frozenset[str]
    meaning: str


class FreedSizes:
    def __init__(self, facts: Analysis, old_sizes: Mapping[str, int]) -> None:
        self.facts = facts
        self._old_sizes = old_sizes
        self._main_scopes = set(graphs_within(facts.model.graph))
        self._places: dict[Size, tuple[Axis, int]] = {}
        """For a size, an axis in the main graph that is a multiple of it, and which multiple."""
        self.products: dict[Size, list[Size]] = {}
        """The factors, outermost first, of sizes that a repaired Reshape multiplied together."""
        self.guesses: dict[Guess, None] = {}

    def guess(self, node: ir.Node, size: Size, meaning: str) -> None:
        self.guesses[Guess(node, symbols_of(size).intersection(self._old_sizes), meaning)] = None

    def moves(self, size: Size) -> bool:
        return not symbols_of(size).isdisjoint(self._old_sizes)

    def old(self, size: Size) -> Size:
        return substitute(size, self._old_sizes)

    def held_old_size(self, fixed: Size, free: Size) -> bool:
        """Say whether `fixed` has stayed what `free` was."""
        return self.moves(free) and fixed == self.old(free)

    def factors(self, size: Size) -> list[Size]:
        """Return the factors of a size that move."""
        if not isinstance(size, Expr) or not self.moves(size):
            return []
        if (core := size // _coefficient(size)) in self.products:
            return self.products[core]
        return [factor for factor in _atoms(size) or [core] if self.moves(factor)]

    def note(self, value: ir.Value) -> None:
        if value.graph is self.facts.model.graph:
            self._places = self._places_in(value) | self._places

    def _places_in(self, value: ir.Value) -> dict[Size, tuple[Axis, int]]:
        return {
            size // _coefficient(size): (Axis(value, position), _coefficient(size))
            for position, size in enumerate(self.facts.shape(value) or ())
            if isinstance(size, Expr)
        }

    def compute(self, build: Builder, size: Size, near: ir.Value) -> ir.Value:
        """Return a tensor of shape [1] that holds the size, read from the shape of `near` if it is there."""
        if not isinstance(size, Expr):
            return build.constant([size])
        places = (self._places if build.graph in self._main_scopes else {}) | self._places_in(near)
        core = size // _coefficient(size)
        factors = [core] if core in places else self.products.get(core) or _atoms(size)
        if not factors or any(factor not in places for factor in factors):
            raise Unrepairable(f"it needs the size {size}, which no tensor within its reach has")
        axes, divisors = zip(*(places[factor] for factor in factors), strict=True)
        result, *others = (build.op("Gather", build.op("Shape", a.value), build.constant([a.position])) for a in axes)
        for other in others:
            result = build.op("Mul", result, other)
        scale = Fraction(_coefficient(size), math.prod(divisors))
        for op_type, number in (("Mul", scale.numerator), ("Div", scale.denominator)):
            result = result if number == 1 else build.op(op_type, result, build.constant([number]))
        return result


def _coefficient(size: Expr) -> int:
    return math.gcd(*size.terms.values())


def _atoms(size: Expr) -> list[Size]:
    return [Expr({(atom,): 1}) for atom in next(iter(size.terms))] if len(size.terms) == 1 else []
