"""Inlines an If whose condition is known, and drops the outputs of If and Loop that nothing reads."""

import onnx_ir as ir

from onnxmill.graph.origin import Origin
from onnxmill.graph.pruning import remove_unused
from onnxmill.graph.walk import all_nodes, graphs_within, is_used, subgraphs
from onnxmill.shapes.analysis import values_to_leave_alone
from onnxmill.simplifier.context import PassContext, graph_of, is_standard, mark_changed

_INLINING = Origin("inlining of If")
_TRIMMING = Origin("removal of unused outputs")


def inline_if(context: PassContext, node: ir.Node) -> list[ir.Node] | None:
    """Put the nodes of the branch that always runs in the If's place, and return them."""
    if (branch := _taken_branch(context, node)) is None:
        return None
    results = list(branch.outputs)
    branch.outputs.clear()
    weights = _move_weights(context, branch, graph_of(node))
    builder = context.editor.at(node, _INLINING)
    moved = list(branch)
    for inner in moved:
        _make_names_unique(context, inner)
        mark_changed(inner, _INLINING)
    branch.remove(moved)
    builder.graph.insert_before(node, moved)
    builder.nodes += moved  # so that the branch's results take the names of the If's outputs
    descriptions = [(inner, inner.doc_string, dict(inner.metadata_props)) for inner in moved]
    builder.replace([weights.get(value, value) for value in results])
    for inner, doc_string, metadata in descriptions:  # their own outweigh those that they took from the If
        inner.doc_string = doc_string or inner.doc_string
        inner.metadata_props.update(metadata)
    remove_unused(weights.values())
    context.counts.edits["inlined_branches"] += 1
    return moved


def fragile_values(context: PassContext) -> set[ir.Value]:
    """Return the values that feed a node which cannot run, in a branch that may merely never be taken.

    Runtimes refuse such a model once the shapes are plain to see, so these are best left as they are.
    """
    if not context.facts.clashing:
        return set()
    dropped: set[ir.Graph | None] = set()
    for node in all_nodes(context.model):
        if (taken := _taken_branch(context, node)) is not None:
            dropped.update(graph for other in subgraphs(node) if other is not taken for graph in graphs_within(other))
    return values_to_leave_alone(context.model, [node for node in context.facts.clashing if node.graph not in dropped])


def _taken_branch(context: PassContext, node: ir.Node) -> ir.Graph | None:
    if not is_standard(node, "If") or len(list(subgraphs(node))) != 2 or len(node.inputs) != 1:
        return None
    truth = None if node.inputs[0] is None else context.facts.elements(node.inputs[0])
    if truth is None or truth.size != 1 or not isinstance(truth.item(), int):
        return None
    branch = node.attributes["then_branch" if truth.item() else "else_branch"].as_graph()
    return branch if len(branch.outputs) == len(node.outputs) and not branch.inputs else None


def _move_weights(context: PassContext, branch: ir.Graph, outer: ir.Graph) -> dict[ir.Value, ir.Value]:
    moved = {}
    for name, value in list(branch.initializers.items()):
        if value.const_value is not None:
            moved[value] = context.editor.store(outer, value.const_value, name, _INLINING)
            value.replace_all_uses_with(moved[value])
            if context.value_name_counts[name] == 1:
                moved[value].name = name
    return moved


def _make_names_unique(context: PassContext, node: ir.Node) -> None:
    """A name had to be unique only within its branch."""
    if node.name and context.node_name_counts[node.name] > 1:
        node.name = context.editor.node_names.fresh(node.name)
    for value in node.outputs:
        if value.name and context.value_name_counts[value.name] > 1:
            value.name = context.editor.value_names.fresh(value.name)


def trim_outputs(context: PassContext, node: ir.Node) -> None:
    """Drop unused outputs of an If, and unused scan outputs of a Loop, with all that only they needed."""
    if not is_standard(node, "If", "Loop"):
        return
    is_loop, bodies = node.op_type == "Loop", list(subgraphs(node))
    carried = max(len(node.inputs) - 2, 0) if is_loop else 0
    kept = [index for index, value in enumerate(node.outputs) if index < carried or is_used(value)]
    if len(kept) in (0, len(node.outputs)) or len(bodies) != len(node.attributes):
        return
    if any(len(body.outputs) != is_loop + len(node.outputs) for body in bodies):
        return
    released: list[ir.Value] = []
    for body in bodies:
        for index in sorted(set(range(len(node.outputs))).difference(kept), reverse=True):
            released.append(body.outputs.pop(is_loop + index))  # a Loop's body yields its condition first
    builder = context.editor.at(node, _TRIMMING)
    attributes = {name: node.attributes.pop(name) for name in list(node.attributes)}
    trimmed = builder.node(node.op_type, node.inputs, attributes, outputs=len(kept))
    trimmed.name, results = node.name, dict(zip(kept, trimmed.outputs, strict=True))
    builder.replace([results.get(index) for index in range(len(node.outputs))])
    remove_unused(released)
    context.counts.edits["removed_dead"] += len(node.outputs) - len(kept)
