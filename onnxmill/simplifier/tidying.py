"""Removes what no output needs, and mends what moved values and plainer shapes would otherwise turn into errors."""

from collections import ChainMap
from collections.abc import Sequence

import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.origin import Origin, mark, origin_of
from onnxmill.graph.pruning import remove_dead
from onnxmill.graph.walk import all_nodes, defined_values, is_used, subgraphs
from onnxmill.shapes.declared import declared_shape
from onnxmill.shapes.sizes import Size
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


def drop_false_annotations(context: PassContext) -> None:
    """A stale shape passes the checker only for as long as onnx cannot infer the true one."""
    for value in (value for node in all_nodes(context.model) for value in node.outputs):
        is_interface = value.is_graph_output() and value.graph is context.model.graph
        if not is_interface and (real := context.facts.shape(value)) is not None and contradicts(value, real):
            value.shape = None


def contradicts(value: ir.Value, real: Sequence[Size]) -> bool:
    """Say whether the value's annotation contradicts this shape."""
    if (declared := declared_shape(value)) is None:
        return False
    sizes = zip(declared, real, strict=False)
    return len(declared) != len(real) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
