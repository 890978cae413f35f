"""Applies the rules that keep a model out of a runtime's traps."""

import functools

import onnx_ir as ir

from onnxmill.graph.editor import Editor
from onnxmill.profiles.spec import Profile, known_traps
from onnxmill.rules.compiler import CompiledRule, compile_rule
from onnxmill.rules.rewriter import apply_rules
from onnxmill.rules.spec import Rule, RuleOutcome


def avoid_traps(model: ir.Model, profile: Profile) -> list[RuleOutcome]:
    """Rewrite the model, and return the outcomes of the rules that fired."""
    rules = [
        rule for trap in profile.traps for rule in (_rules_of(trap) if isinstance(trap, str) else [compile_rule(trap)])
    ]
    return [outcome for outcome in apply_rules(rules, None, Editor(model)) if outcome.matches] if rules else []


@functools.cache
def _rules_of(trap: str) -> list[CompiledRule]:
    return [compile_rule(Rule.parse({"name": trap, **fields}), "traps") for fields in known_traps()[trap]["rules"]]
