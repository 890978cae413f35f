"""Removes what no output needs."""

import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.origin import Origin, mark, origin_of
from onnxmill.graph.pruning import remove_dead
from onnxmill.graph.walk import all_nodes, is_used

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
