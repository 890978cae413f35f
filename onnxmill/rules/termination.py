"""Remembers which rule made each node, so that rewriting ends.

A rule may match what it made, as `Relu(x)` to `Relu(Relu(x))` does. It then fires only if that is progress: the match
takes in a node that is new to the rule, or has fewer inputs than the last. Rules that feed one another with no progress
are found by counting generations.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import onnx_ir as ir

from onnxmill.core.errors import LimitExceeded
from onnxmill.rules.compiler import CompiledRule

MAX_GENERATIONS = 50


class _Family:
    """The nodes that one rule has matched or made at one place. Families join where their places meet."""

    def __init__(self) -> None:
        self.parent: Self | None = None

    def head(self) -> Self:
        family = self
        while family.parent is not None:
            family.parent = family.parent.parent or family.parent
            family = family.parent
        return family


class _Derivation(NamedTuple):
    rule: CompiledRule
    replaced_operator: str
    replaced_inputs: int
    ancestry: tuple[CompiledRule, ...]
    """A rule for each generation since the source's own nodes."""


class TerminationGuard:
    def __init__(self) -> None:
        self._derivations: dict[ir.Node, _Derivation] = {}
        self._families: dict[tuple[CompiledRule, ir.Node], _Family] = {}

    def is_own_result(self, rule: CompiledRule, matched: Sequence[ir.Node]) -> bool:
        root = matched[0]
        if (derivation := self._derivations.get(root)) is None or derivation.rule is not rule:
            return False
        if root.op_type == derivation.replaced_operator and len(root.inputs) < derivation.replaced_inputs:
            return False
        families = [self._families.get((rule, node)) for node in matched]
        return len({family and family.head() for family in families}) == 1

    def record(self, rule: CompiledRule, matched: Sequence[ir.Node], made: Sequence[ir.Node]) -> None:
        """Note a replacement that has just been made."""
        root = matched[0]
        ancestry: tuple[CompiledRule, ...] = ()
        if root in self._derivations:  # otherwise the root is the source's own, and none can be nearer to the source
            gone = [self._derivations.get(node) for node in matched if node.graph is None]
            ancestry = min((derivation.ancestry if derivation else () for derivation in gone), key=len)
        if rule not in ancestry[-1:]:
            ancestry += (rule,)
        if len(ancestry) > MAX_GENERATIONS:
            names = " and ".join(sorted({repr(ancestor.name) for ancestor in ancestry[MAX_GENERATIONS // 2 :]}))
            remedy = "Narrow one with `where`, or give each a `rewrite` step of its own."
            raise LimitExceeded(
                f"The rules {names} undo each other: they kept on for {MAX_GENERATIONS} rounds. {remedy}"
            )
        self._derivations.update(dict.fromkeys(made, _Derivation(rule, root.op_type, len(root.inputs), ancestry)))
        if any((node.domain, node.op_type) in rule.roots for node in made):
            self._join(rule, [*matched, *made])

    def _join(self, rule: CompiledRule, nodes: Sequence[ir.Node]) -> None:
        family = _Family()
        for node in nodes:
            if (earlier := self._families.get((rule, node))) and (head := earlier.head()) is not family:
                head.parent = family
            self._families[rule, node] = family
