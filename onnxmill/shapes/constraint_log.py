"""Keeps account of what nodes need of their inputs' sizes, and of the needs that cannot be met."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import onnx_ir as ir

from onnxmill.shapes.constraints import ConstraintStore
from onnxmill.shapes.expressions import Size


@dataclass(frozen=True)
class ShapeConstraint:
    """Two sizes that a node needs to match."""

    node: ir.Node
    left: Size
    right: Size


class ConstraintLog:
    def __init__(self, known: ConstraintStore, ties_inputs: bool) -> None:
        self.equalities: list[ShapeConstraint] = []
        self.contradictions: list[ShapeConstraint] = []
        self.clashing: set[ir.Node] = set()
        """The nodes that cannot run, also those that need never be reached."""
        self._known = known
        self._ties_inputs = ties_inputs
        self._certain = True
        self._open: list[tuple[ShapeConstraint, bool]] = []
        """The demands that left no lasting knowledge, and whether a size of 1 meets them."""

    def equal(self, node: ir.Node, left: Size, right: Size) -> None:
        known = self._known
        constraint = ShapeConstraint(node, known.resolve(left), known.resolve(right))
        learns = self._ties_inputs or not (known.is_resolved(constraint.left) and known.is_resolved(constraint.right))
        if not (known.equate(left, right) if learns else not known.differ(left, right)):
            self._contradict(constraint)
        elif constraint.left != constraint.right and self._certain:
            self.equalities.append(constraint)
        elif constraint.left != constraint.right:
            self._open.append((constraint, False))

    def at_most(self, node: ir.Node, small: Size, large: Size) -> None:
        if self._known.at_most(large + 1, small):
            self._contradict(ShapeConstraint(node, small, large))
        else:
            self._known.learn_at_most(small, large)

    def broadcastable(self, node: ir.Node, left: Size, right: Size) -> None:
        self._open.append((ShapeConstraint(node, left, right), True))

    def _contradict(self, constraint: ShapeConstraint) -> None:
        self.clashing.add(constraint.node)
        if self._certain:
            self.contradictions.append(constraint)

    def review(self, start: int = 0) -> None:
        """Find the open demands that what was learnt after them rules out."""
        for constraint, broadcasts in self._open[start:]:
            pairs = [
                (constraint.left, constraint.right),
                *([(constraint.left, 1), (constraint.right, 1)] if broadcasts else []),
            ]
            if all(self._known.differ(*pair) for pair in pairs):
                self.clashing.add(constraint.node)

    @contextlib.contextmanager
    def uncertain(self) -> Iterator[None]:
        """Take the demands of nodes that may never run, and which so bind the model to nothing."""
        certain, self._certain, start = self._certain, False, len(self._open)
        try:
            with self._known.supposing():
                yield
                self.review(start)
        finally:
            self._certain = certain
