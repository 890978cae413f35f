"""Works out which nodes and weights lie between a cut's inputs and outputs. Changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnxmill.core.errors import InvalidCut, listing
from onnxmill.graph.walk import defined_values, describe_node, graphs_within, read_values, subgraphs


@dataclass
class Cut:
    inputs: list[ir.Value]
    outputs: list[ir.Value]
    nodes: list[ir.Node]
    initializers: list[ir.Value]
    scopes: list[ir.Graph]
    """The main graph, then each sub-graph down to the one in which the cut lies."""
    unused_inputs: list[ir.Value]


class Nesting:
    """Knows which node holds each sub-graph."""

    def __init__(self, root: ir.Graph) -> None:
        self._holders = {inner: node for graph in graphs_within(root) for node in graph for inner in subgraphs(node)}

    def holder(self, graph: ir.Graph) -> ir.Node:
        return self._holders[graph]

    def scopes(self, value: ir.Value) -> list[ir.Graph]:
        """Return the graphs around a value, outermost first."""
        graphs, graph = [], value.graph
        while graph is not None:
            graphs.append(graph)
            graph = self._holders[graph].graph if graph in self._holders else None
        return graphs[::-1]

    def choose(self, candidates: Sequence[list[ir.Value]]) -> list[ir.Value]:
        """Pick one value for each name. Where branches share a name, the other names must tell which is meant."""
        settled = [self.scopes(values[0]) for values in candidates if len(values) == 1]
        around = max(settled, key=len, default=[])
        chosen = []
        for values in candidates:
            near = [value for value in values if value.graph in around or len(self.scopes(value)) == 1] or values
            if len(near) > 1 and near is values:
                raise InvalidCut(
                    f"{len(values)} sub-graphs each have a tensor named {values[0].name!r}. "
                    "Also name a tensor that only the one you mean has."
                )
            chosen.append(near[0])
        return chosen


def plan_cut(nesting: Nesting, inputs: list[ir.Value] | None, outputs: list[ir.Value]) -> Cut:
    scopes = max(map(nesting.scopes, outputs), key=len)
    _check_one_scope(nesting, scopes, [*(inputs or []), *outputs])
    reached, needed_nodes = _walk_back(outputs, set(inputs or []))
    for scope in scopes[1:]:
        if nesting.holder(scope) in needed_nodes:
            raise InvalidCut(
                f"Some outputs lie inside the {describe_node(nesting.holder(scope))}, and others need its result. "
                "Extract them in two jobs."
            )
    nodes = [node for scope in scopes for node in scope if node in needed_nodes]
    sources = [value for scope in scopes for value in defined_values(scope) if value in reached]
    sources = [value for value in sources if value.producer() is None and value not in (inputs or [])]
    unfed = [value for value in sources if not value.is_initializer()]
    if inputs is not None and unfed:
        raise _not_closed(unfed, inputs, nodes)
    return Cut(
        inputs=unfed if inputs is None else inputs,
        outputs=outputs,
        nodes=nodes,
        initializers=[value for value in sources if value.is_initializer()],
        scopes=scopes,
        unused_inputs=[value for value in inputs or [] if value not in reached],
    )


def _check_one_scope(nesting: Nesting, scopes: list[ir.Graph], values: list[ir.Value]) -> None:
    for value in values:
        if value.graph not in scopes:
            holder = nesting.holder(nesting.scopes(value)[-1])
            raise InvalidCut(
                f"{value.name!r} exists only inside the {describe_node(holder)}, and the cut's outputs lie elsewhere. "
                "Give `outputs` from that same sub-graph."
            )


def _walk_back(outputs: list[ir.Value], stops: set[ir.Value]) -> tuple[set[ir.Value], set[ir.Node]]:
    reached, nodes, pending = set(outputs), set(), list(outputs)
    while pending:
        value = pending.pop()
        node = value.producer()
        if node is not None and value not in stops and node not in nodes:
            nodes.add(node)
            pending += [read for read in read_values(node) if read not in reached]
            reached.update(read_values(node))
    return reached, nodes


def _not_closed(unfed: list[ir.Value], inputs: list[ir.Value], nodes: list[ir.Node]) -> InvalidCut:
    """Name the model's inputs that are lacking, and the tensors nearest to the part that would serve instead."""
    from_inputs, from_unfed = set(inputs), set(unfed)
    nearest: dict[ir.Value, None] = {}
    for node in nodes:
        reads = read_values(node)
        if not from_inputs.isdisjoint(reads):
            from_inputs.update(node.outputs)
            nearest.update(dict.fromkeys(value for value in reads if value in from_unfed and value not in from_inputs))
        elif not from_unfed.isdisjoint(reads):
            from_unfed.update(node.outputs)
    instead = f", or else {_names(list(nearest))}" if nearest and nearest.keys() != set(unfed) else ""
    return InvalidCut(
        f"The cut is not closed: its outputs also need {_names(unfed)}. Add to `inputs` what is lacking{instead}.",
        details={"lacking": [value.name for value in unfed]},
    )


def _names(values: list[ir.Value]) -> str:
    return listing(repr(value.name) for value in values)
