"""Merges the nodes that several adapters built alike, such as the causal mask of each attention layer."""

from collections.abc import Collection, Hashable

import onnx_ir as ir

from onnxmill.graph.pruning import remove_unused
from onnxmill.graph.walk import all_graphs
from onnxmill.runtimes.evaluation import is_random

_UNCOMPARED = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS, ir.AttributeType.TENSOR, ir.AttributeType.TENSORS)


def merge_duplicates(model: ir.Model, keep: Collection[str | None]) -> None:
    """Remove each node that repeats an earlier one of its graph, unless it makes a value that is named in `keep`."""
    for graph in list(all_graphs(model)):
        first: dict[Hashable, ir.Node] = {}
        for node in graph:
            if (key := _computation(node)) is None or (earlier := first.setdefault(key, node)) is node:
                continue
            if not any(value.name in keep or value.is_graph_output() for value in node.outputs):
                ir.convenience.replace_all_uses_with(node.outputs, earlier.outputs)
                remove_unused(node.outputs)


def _computation(node: ir.Node) -> Hashable | None:
    attributes = node.attributes.values()
    if node.domain or is_random(node) or any(attribute.type in _UNCOMPARED for attribute in attributes):
        return None
    settings = sorted((attribute.name, attribute.ref_attr_name, repr(attribute.value)) for attribute in attributes)
    return node.op_type, tuple(node.inputs), tuple(settings), tuple(bool(value.name) for value in node.outputs)
