"""Folds constants and shape arithmetic, and removes what does nothing."""

import onnx_ir as ir

from onnxmill.core.errors import VerificationFailed
from onnxmill.core.report import StepReport
from onnxmill.graph.walk import all_nodes, describe_node, is_used
from onnxmill.pipeline.steps import Simplify
from onnxmill.simplifier.context import EditCounts
from onnxmill.simplifier.rounds import MAX_ROUNDS, simplify_model
from onnxmill.steps.contract import perform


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


def simplify(model: ir.Model) -> SimplifyReport:
    """Make the graph smaller without changing what it computes. Dynamic axes stay dynamic."""
    return perform(apply, model, Simplify())


def apply(model: ir.Model, options: Simplify) -> SimplifyReport:
    tally, nodes_before = EditCounts(), _count_nodes(model)
    is_settled = simplify_model(model, tally)
    unsettled = f"The model was still shrinking after {MAX_ROUNDS} rounds. Another `simplify` step may do more."
    return SimplifyReport(
        changed=tally.total() > 0,
        warnings=[] if is_settled else [unsettled],
        nodes_before=nodes_before,
        nodes_after=_count_nodes(model),
        rules=dict(tally.rules.most_common()),
        **tally.edits,
    )


def check(model: ir.Model, options: Simplify, report: SimplifyReport) -> None:
    """No node is dead, and none reads a value that is gone."""
    for node in all_nodes(model):
        if any(value is not None and value.graph is None for value in node.inputs):
            raise VerificationFailed(f"The {describe_node(node)} reads a value that is gone.")
        if node.outputs and not any(map(is_used, node.outputs)):
            raise VerificationFailed(f"The {describe_node(node)} was left, though nothing needs it.")


def _count_nodes(model: ir.Model) -> int:
    return sum(1 for _ in all_nodes(model))
