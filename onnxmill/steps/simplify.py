"""Folds constants and shape arithmetic, and removes what does nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from onnxmill.core.claims import Claim
from onnxmill.core.errors import VerificationFailed, listing
from onnxmill.core.phrases import MOST_NAMES, count
from onnxmill.core.report import StepReport
from onnxmill.steps.contract import Step, StepContext, perform

if TYPE_CHECKING:
    import onnx_ir as ir


_EDITS_IN_WORDS = {
    "folded": ("folded", "node"),
    "resolved_shapes": ("resolved", "computed size"),
    "inlined_branches": ("inlined", "branch", "branches"),
    "merged_nodes": ("merged", "node"),
    "merged_weights": ("merged", "weight"),
    "lifted_constants": ("lifted", "constant"),
    "removed_dead": ("removed", "unused part"),
}


class SimplifyReport(StepReport):
    type: str = "simplify"
    nodes_before: int
    """In sub-graphs and functions too, and with Constant nodes."""
    nodes_after: int
    folded: int = 0
    """Nodes that became constants."""
    resolved_shapes: int = 0
    """Computed sizes that gave way to a constant operand, or to sizes that were already at hand."""
    inlined_branches: int = 0
    merged_nodes: int = 0
    merged_weights: int = 0
    lifted_constants: int = 0
    """Constant nodes that became initializers."""
    removed_dead: int = 0
    """Nodes, weights, functions and outputs of If and Loop that the source had no use for."""
    rules: dict[str, int]
    """How often each built-in rule fired, commonest first."""


class Simplify(Step[SimplifyReport]):
    """Folds constants and shape arithmetic, and removes what does nothing."""

    type: Literal["simplify"] = "simplify"

    def apply(self, model: ir.Model, context: StepContext) -> tuple[SimplifyReport, Claim]:
        from onnxmill.graph.walk import all_nodes
        from onnxmill.simplifier.context import EditCounts
        from onnxmill.simplifier.rounds import MAX_ROUNDS, simplify_model

        tally, nodes_before = EditCounts(), sum(1 for _ in all_nodes(model))
        is_settled = simplify_model(model, tally)
        unsettled = f"The model was still shrinking after {MAX_ROUNDS} rounds. Another `simplify` step may do more."
        report = SimplifyReport(
            changed=tally.total() > 0,
            warnings=[] if is_settled else [unsettled],
            nodes_before=nodes_before,
            nodes_after=sum(1 for _ in all_nodes(model)),
            rules=dict(tally.rules.most_common()),
            **tally.edits,
        )
        return report, Claim()

    def check(self, model: ir.Model, report: SimplifyReport) -> None:
        """No node is dead, and none reads a value that is gone."""
        from onnxmill.graph.walk import all_nodes, describe_node, is_used

        for node in all_nodes(model):
            if any(value is not None and value.graph is None for value in node.inputs):
                raise VerificationFailed(f"The {describe_node(node)} reads a value that is gone.")
            if node.outputs and not any(map(is_used, node.outputs)):
                raise VerificationFailed(f"The {describe_node(node)} was left, though nothing needs it.")

    def describe(self, report: SimplifyReport) -> list[str]:
        edits = [(verb, getattr(report, name), noun) for name, (verb, *noun) in _EDITS_IN_WORDS.items()]
        done = ", ".join(f"{verb} {count(number, *noun)}" for verb, number, noun in edits if number)
        rules = listing((f"{name} ({matches:,})" for name, matches in report.rules.items()), MOST_NAMES)
        return list(filter(None, [done, rules]))


def simplify(model: ir.Model) -> SimplifyReport:
    """Make the graph smaller without changing what it computes. Dynamic axes stay dynamic."""
    return perform(Simplify(), model)[0]
