"""Tries one rule at one node."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import onnx_ir as ir

from onnxmill.core.errors import Error
from onnxmill.graph.editor import Editor
from onnxmill.rules.building.replacing import replace_match
from onnxmill.rules.compiler import CompiledRule
from onnxmill.rules.evaluating.context import Context
from onnxmill.rules.evaluating.interpreter import Interpreter
from onnxmill.rules.evaluating.values import Undecided
from onnxmill.rules.matching.matcher import Matcher, Miss, Reason
from onnxmill.rules.matching.sequences import unchained
from onnxmill.rules.termination import TerminationGuard

# How far a match got after its pattern fitted.
_CONDITION, _SHARED, _REPLACEMENT = 1, 2, 3


@dataclass(slots=True)
class Firing:
    matched: list[ir.Node]
    """The root comes first."""
    readers: Sequence[ir.Node]
    """The nodes that read what was replaced."""
    made: list[ir.Node]


def attempt(
    context: Context, editor: Editor, guard: TerminationGuard, rule: CompiledRule, root: ir.Node
) -> Firing | Miss | None:
    """Fire the rule at its first fitting match; or else return the nearest miss, if any."""
    context.budget.start_attempt()
    try:
        return _search(context, editor, guard, rule, root)
    except Error as error:
        if rule.pack is None:
            raise
        # The user cannot mend a built-in rule, and the model is right without it.
        return Miss((_REPLACEMENT,), root, partial(str, error.message))


def _search(
    context: Context, editor: Editor, guard: TerminationGuard, rule: CompiledRule, root: ir.Node
) -> Firing | Miss | None:
    matcher = Matcher(context)
    for state in matcher.matches(rule.pattern, root):
        context.budget.spend_steps(state.node_count + len(rule.names))
        matched = list(dict.fromkeys(unchained(state.nodes)))
        if guard.is_own_result(rule, matched):
            matcher.nearest = None
            continue
        bound = dict.fromkeys(rule.names) | state.bound
        if rule.condition and (objection := Interpreter(context, bound, rule.definitions).objection(rule.condition)):
            matcher.miss(state, root, objection, _CONDITION)
        elif rule.spec.shared == "skip" and (sharing := _used_elsewhere(context, matched)):
            matcher.miss(state, root, sharing, _SHARED)
        else:
            try:
                return Firing(matched, root.successors(), replace_match(context, editor, rule, matched, bound))
            except Undecided as undecided:
                matcher.miss(
                    state, root, partial("no replacement was made, as {}".format, str(undecided)), _REPLACEMENT
                )
    return matcher.nearest


def _used_elsewhere(context: Context, matched: Sequence[ir.Node]) -> Reason | None:
    inside = set(matched)
    for node in matched[1:]:
        for value in node.outputs:
            if node.graph is not matched[0].graph:
                return partial("the inner value {!r} is made outside this sub-graph".format, value.name)
            if value.is_graph_output() or not inside.issuperset(value.consumers()):
                context.counted_uses = True
                return partial("the inner value {!r} is also used elsewhere".format, value.name)
    return None
