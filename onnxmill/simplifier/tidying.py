"""Mends what moving values between scopes, and making shapes plain to see, would otherwise turn into errors."""

from collections import ChainMap
from collections.abc import Sequence

import onnx_ir as ir

from onnxmill.graph.walk import all_nodes, defined_values, subgraphs
from onnxmill.shapes.declared import declared_shape
from onnxmill.shapes.sizes import Size
from onnxmill.simplifier.context import PassContext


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
