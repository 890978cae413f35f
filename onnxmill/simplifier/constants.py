"""Turns Constant nodes into initializers, and makes one of the constants that are equal bit for bit."""

from collections import defaultdict
from collections.abc import Iterator

import onnx_ir as ir

from onnxmill.files.contents import digest, is_dense_numbers, prefix_key
from onnxmill.graph.origin import Origin, mark
from onnxmill.graph.pruning import remove_unused
from onnxmill.graph.walk import all_graphs, defined_values, is_used, subgraphs
from onnxmill.simplifier.context import PassContext, is_standard

SMALL_CONSTANT_BYTES = 1024

_LIFTING = Origin("lifting of constants")
_MERGING = Origin("merging of equal weights")

Scopes = tuple[ir.Graph, ...]
"""A graph, after those that enclose it."""


def lift_constants(context: PassContext) -> None:
    for graph in filter(context.takes_initializers, list(all_graphs(context.model))):
        for node in graph:
            if not is_standard(node, "Constant") or (value := node.outputs[0]).is_graph_output():
                continue
            if (tensor := context.stored(value)) is not None and is_dense_numbers(tensor):
                value.doc_string = value.doc_string or node.doc_string
                value.metadata_props.update(node.metadata_props)
                context.replace_by_constants(node, {value: tensor}, _LIFTING)
                context.counts.edits["lifted_constants"] += 1


def merge_constants(context: PassContext, *, large: bool) -> None:
    """Merge the small constants, or the large ones. Those are read whole only if they begin alike."""
    for root in context.roots:
        alike: dict[object, dict[ir.Value, Scopes]] = defaultdict(dict)
        tensors: dict[ir.Value, ir.TensorProtocol] = {}
        for scopes in _scopes((root,)):
            for value in defined_values(scopes[-1]):
                tensor = context.stored(value)
                if tensor is not None and _is_large(tensor) == large and _is_read(value):
                    tensors[value] = tensor
                    alike[prefix_key(tensor)][value] = scopes
        for group in (group for group in alike.values() if len(group) > 1):
            equal: dict[bytes, dict[ir.Value, Scopes]] = defaultdict(dict)
            for value, scopes in group.items():
                equal[digest(tensors[value])][value] = scopes
            for places in equal.values():
                if large:
                    places = _with_one_in_reach_of_all(context, places, tensors[next(iter(places))])
                _merge(context, places)


def _is_read(value: ir.Value) -> bool:
    """An output must stay itself, and IR 3 keeps a weight that nothing reads until the end, as an input."""
    return is_used(value) and not value.is_graph_output()


def _is_large(tensor: ir.TensorProtocol) -> bool:
    return not is_dense_numbers(tensor) or tensor.nbytes > SMALL_CONSTANT_BYTES


def _scopes(scopes: Scopes) -> Iterator[Scopes]:
    yield scopes
    for node in scopes[-1]:
        for subgraph in subgraphs(node):
            yield from _scopes((*scopes, subgraph))


def _with_one_in_reach_of_all(
    context: PassContext, places: dict[ir.Value, Scopes], tensor: ir.TensorProtocol
) -> dict[ir.Value, Scopes]:
    """Where two branches each hold the weight, add a copy to the graph that encloses them."""
    common = tuple(level[0] for level in zip(*places.values(), strict=False) if len(set(level)) == 1)
    if common in places.values():
        return places
    return {context.editor.store(common[-1], tensor, next(iter(places)).name or "", _MERGING): common, **places}


def _merge(context: PassContext, places: dict[ir.Value, Scopes]) -> None:
    """Replace each of the equal values by the first one in its reach. Outer ones come first."""
    first: dict[ir.Graph, ir.Value] = {}
    in_front: set[ir.Value] = set()
    for value, scopes in places.items():
        kept = next((first[graph] for graph in scopes if graph in first), None)
        if kept is None:
            first[scopes[-1]] = value
            continue
        if kept not in in_front:
            _bring_to_front(kept)
            in_front.add(kept)
        if (node := value.producer()) is not None:
            mark(node, _MERGING)
        value.replace_all_uses_with(kept)
        remove_unused([value])
        context.counts.edits["merged_weights"] += 1


def _bring_to_front(constant: ir.Value) -> None:
    """A Constant node may stand after the sub-graph that is about to read it."""
    if (node := constant.producer()) is not None and (graph := node.graph) is not None and graph[0] is not node:
        graph.remove(node)
        graph.insert_before(graph[0], node)
