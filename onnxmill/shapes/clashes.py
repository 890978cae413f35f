"""Finds the annotations that would make a runtime refuse a model that runs.

PyTorch writes `x.squeeze(1)` as an If that squeezes only when the size is 1. Once `x` is annotated with another size,
onnx's checker and onnxruntime reject the Squeeze, though it is never reached. They work a shape out from any
annotation upstream, so everything that feeds such a node has to stay as it was.
"""

from collections.abc import Collection

import onnx_ir as ir

from onnxmill.graph.walk import all_nodes, defined_values, read_values, subgraphs


def values_to_leave_alone(model: ir.Model, clashing: Collection[ir.Node]) -> set[ir.Value]:
    if not clashing:
        return set()
    runners: dict[ir.Graph | None, list[ir.Node]] = {}
    for node in all_nodes(model):
        called = model.functions.get(node.op_identifier())
        for graph in subgraphs(node) if called is None else [called.graph]:
            runners.setdefault(graph, []).append(node)
    inner = {node.graph for node in clashing if node.graph is not None and node.graph is not model.graph}
    pending = [value for node in clashing for value in read_values(node)]
    upstream = set(pending)
    while pending:
        value = pending.pop()
        producer = value.producer()
        sources = [producer] if producer else runners.get(value.graph, []) if value.is_graph_input() else []
        found = {read for source in sources for read in read_values(source)}
        found.update(output for source in sources for graph in subgraphs(source) for output in graph.outputs)
        pending += found - upstream
        upstream |= found
    return (upstream - set(model.graph.inputs)) | {value for graph in inner for value in defined_values(graph)}
