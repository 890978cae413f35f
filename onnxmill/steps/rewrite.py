"""Applies the user's rules, and built-in packs."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from onnxmill.core.errors import NoMatch, VerificationFailed
from onnxmill.core.report import StepReport
from onnxmill.graph.editor import Editor
from onnxmill.graph.origin import origin_of
from onnxmill.graph.walk import all_nodes, describe_node
from onnxmill.pipeline.steps import Rewrite
from onnxmill.rules.catalog import load_pack
from onnxmill.rules.compiler import CompiledRule, compile_rule
from onnxmill.rules.outcome import RuleOutcome
from onnxmill.rules.rewriter import apply_rules
from onnxmill.steps.contract import collector_paused, perform


class RewriteReport(StepReport):
    type: str = "rewrite"
    rules: list[RuleOutcome]
    """Your rules in order, then those of the packs."""


def rewrite(
    model: ir.Model,
    *,
    rules: Sequence[Mapping[str, Any]] = (),
    packs: Sequence[str] = (),
    require_match: bool = False,
) -> RewriteReport:
    """Replace every match of the rules and packs, in sub-graphs and functions too, until none is left."""
    return perform(apply, model, Rewrite.parse({"rules": rules, "packs": packs, "require_match": require_match}))


def apply(model: ir.Model, options: Rewrite) -> RewriteReport:
    own = [compile_rule(rule) for rule in options.rules]
    built_in = [rule for pack in dict.fromkeys(options.packs) for rule in load_pack(pack)]
    with collector_paused():
        outcomes = apply_rules([*own, *built_in], None, Editor(model))
    idle = [_why_idle(rule, outcome) for rule, outcome in zip(own, outcomes, strict=False) if not outcome.matches]
    if idle and options.require_match:
        raise NoMatch("\n".join(idle), details={"rules": [outcome.model_dump() for outcome in outcomes[: len(own)]]})
    return RewriteReport(changed=any(outcome.matches for outcome in outcomes), rules=outcomes, warnings=idle)


def check(model: ir.Model, options: Rewrite, report: RewriteReport) -> None:
    """Every node that a rule touched reads only values that the model still has."""
    for node in all_nodes(model):
        if (origin := origin_of(node)) and any(value is not None and value.graph is None for value in node.inputs):
            raise VerificationFailed(f"After {origin.label}, the {describe_node(node)} reads a value that is gone.")


def _why_idle(rule: CompiledRule, outcome: RuleOutcome) -> str:
    if outcome.misses:
        return f"Rule {rule.name!r} matched nowhere. The nearest miss: {outcome.misses[0].reason}."
    operators = " or ".join(map(str, rule.roots))
    return f"Rule {rule.name!r} matched nowhere: {outcome.skipped or f'no {operators} node was there to try it at'}."
