"""Mends what a runtime bore in a source only because it inferred more, or less, there than in the edited model."""

import onnx_ir as ir

from onnxmill.graph.walk import all_nodes, subgraphs
from onnxmill.shapes.analysis import Analysis, analyze
from onnxmill.shapes.staleness import correct_stale_shapes
from onnxmill.simplifier.branches import inline_beside_dead_branches


def reconcile(model: ir.Model, *, inline: bool) -> list[str]:
    """Return any warnings. With `inline`, an If of which one branch cannot run gives way to the other."""
    facts = analyze(model, trust_annotations=False)
    if warnings := inline_beside_dead_branches(model) if inline and facts.clashing else []:
        facts = analyze(model, trust_annotations=False)
    return warnings + reconcile_shapes(facts)


def reconcile_shapes(facts: Analysis) -> list[str]:
    """Correct stale shapes, and declare the rank of each output of a Scan's body, which onnxruntime must know."""
    warnings = correct_stale_shapes(facts)
    bodies = [body for node in all_nodes(facts.model) if node.op_type == "Scan" for body in subgraphs(node)]
    for value in (value for body in bodies for value in body.outputs if value.shape is None):
        if (rank := facts.rank(value)) is not None and value not in facts.left_alone:
            value.type, value.shape = value.type or facts.type(value), ir.Shape([None] * rank)
    return warnings
