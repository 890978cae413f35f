"""Removes what no output needs, and mends what moved values would otherwise turn into errors."""

from collections import ChainMap

import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.origin import Origin, mark, origin_of
from onnxmill.graph.pruning import remove_dead
from onnxmill.graph.walk import all_graphs, all_nodes, defined_values, graph_owners, graphs_within, is_used, subgraphs
from onnxmill.simplifier.context import PassContext

_ORIGIN = Origin("removal of dead nodes")


def sweep_dead(model: ir.Model) -> int:
    """Return how many nodes, weights and functions went."""
    nodes = list(all_nodes(model))
    removed = remove_dead(model) + _remove_listed_weights(model)
    for node in nodes:
        if node.graph is None and origin_of(node) is None:
            mark(node, _ORIGIN)
    return removed


def _remove_listed_weights(model: ir.Model) -> int:
    """IR 3 lists every weight among the inputs, though no caller can feed it."""
    graph = model.graph
    dead = {value for value in graph.inputs if stored_constant(value, model) is not None and not is_used(value)}
    if dead:
        graph.inputs[:] = [value for value in graph.inputs if value not in dead]
        for value in dead:
            del graph.initializers[value.name or ""]
    return len(dead)


def rename_shadowing_values(context: PassContext) -> None:
    """Rename each value of a sub-graph that has the name of an outer one, which may now be in its reach."""

    def visit(graph: ir.Graph, outer: ChainMap[str | None, None]) -> None:
        for value in [value for value in defined_values(graph) if value.name in outer]:
            value.name = context.editor.value_names.fresh(value.name or "")
        names = outer.new_child(dict.fromkeys(value.name for value in defined_values(graph)))
        for node in graph:
            for subgraph in subgraphs(node):
                visit(subgraph, names)

    for root in context.roots:
        visit(root, ChainMap())


def remove_unused_imports(model: ir.Model) -> int:
    """Return how many opset imports went. A runtime may refuse a model for a domain that it lacks, used or not."""
    removed = 0
    for owner in graph_owners(model):
        graphs = all_graphs(model) if owner is model else graphs_within(owner.graph)
        used = {"", "ai.onnx", *(node.domain for graph in graphs for node in graph)}
        unused = [domain for domain in owner.opset_imports if domain not in used]
        for domain in unused[len(unused) == len(owner.opset_imports) :]:  # a model must import something
            del owner.opset_imports[domain]
            removed += 1
    return removed
