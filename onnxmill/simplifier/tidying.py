"""Mends what moving values between scopes, and making shapes plain to see, would otherwise turn into errors."""

from collections import ChainMap

import onnx_ir as ir

from onnxmill.graph.walk import all_nodes, defined_values, subgraphs
from onnxmill.shapes.declared import declared_shape
from onnxmill.simplifier.workbench import Workbench


def rename_shadowing_values(bench: Workbench) -> None:
    """Rename each value of a sub-graph that has the name of an outer one, which may now be in its reach."""

    def visit(graph: ir.Graph, outer: ChainMap[str | None, None]) -> None:
        for value in [value for value in defined_values(graph) if value.name in outer]:
            value.name = bench.editor.value_names.fresh(value.name or "")
        names = outer.new_child(dict.fromkeys(value.name for value in defined_values(graph)))
        for node in graph:
            for subgraph in subgraphs(node):
                visit(subgraph, names)

    for root in bench.roots:
        visit(root, ChainMap())


def drop_false_annotations(bench: Workbench) -> None:
    """A stale shape passes the checker only for as long as onnx cannot infer the true one."""
    for value in (value for node in all_nodes(bench.model) for value in node.outputs):
        declared, real = declared_shape(value), bench.facts.shape(value)
        if declared is None or real is None or (value.is_graph_output() and value.graph is bench.model.graph):
            continue
        sizes = zip(declared, real, strict=False)
        if len(declared) != len(real) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes):
            value.shape = None
