"""Puts a graph's nodes in an order in which few values are alive at once, and weighs what each node needs."""

from collections.abc import Iterable, Iterator

import onnx_ir as ir

from onnxmill.graph.walk import graphs_within, read_values, subgraphs
from onnxmill.runtimes.evaluation import RANDOM_OPERATORS

_BYTES_PER_NODE = 128


class Schedule:
    """What is computed from weights alone has no place in it: each part that needs such a value makes it itself."""

    def __init__(self, model: ir.Model) -> None:
        self.graph = graph = model.graph
        self._static = set(graph.initializers.values())
        self._all_reads = {node: list(dict.fromkeys(read_values(node))) for node in graph}
        self.reads: dict[ir.Node, list[ir.Value]] = {}
        """What each node reads that varies from run to run."""
        self._depths: dict[ir.Node | None, int] = {None: 0}
        for node, reads in self._all_reads.items():
            is_plain = node.op_type not in RANDOM_OPERATORS and node.op_identifier() not in model.functions
            if is_plain and self._static.issuperset(reads) and not any(True for _ in subgraphs(node)):
                self._static.update(node.outputs)
            else:
                self.reads[node] = [value for value in reads if value not in self._static]
                self._depths[node] = 1 + max(map(self._depth, self.reads[node]), default=0)
        placed: set[ir.Node] = set()
        outputs = sorted(graph.outputs, key=self._depth, reverse=True)
        self.spine = self.needed_for(outputs[:1], placed)
        """The nodes behind the deepest output. Each comes as late as it can."""
        self.branches = [nodes for value in outputs[1:] if (nodes := self.needed_for([value], placed))]
        """For each other output, such as a layer's cache, the nodes that only it needs."""

    def is_static(self, value: ir.Value) -> bool:
        return value in self._static

    def _depth(self, value: ir.Value) -> int:
        return self._depths.get(value.producer(), 0)

    def needed_for(self, values: Iterable[ir.Value], placed: set[ir.Node]) -> list[ir.Node]:
        """Return the nodes behind these values that are not yet placed, the longest way first, and place them."""
        order: list[ir.Node] = []
        stack: list[tuple[ir.Node | None, Iterator[ir.Value]]] = [(None, iter(values))]
        while stack:
            node, pending = stack[-1]
            earlier = (value.producer() for value in pending if value not in self._static)
            if (step := next((each for each in earlier if each is not None and each not in placed), None)) is not None:
                placed.add(step)
                stack.append((step, iter(sorted(self.reads[step], key=self._depth, reverse=True))))
            elif stack.pop() and node is not None:
                order.append(node)
        return order

    def order(self) -> list[ir.Node]:
        """Return the spine, with each branch just after the last node that it needs."""
        places = {node: (place, 0) for place, node in enumerate(self.spine)}
        for nodes in self.branches:
            makers = (value.producer() for node in nodes for value in self.reads[node])
            after = max((places[maker][0] for maker in makers if maker in places), default=len(self.spine))
            places |= {node: (after, len(places) + index) for index, node in enumerate(nodes)}
        return sorted(places, key=places.__getitem__)

    def weights(self, node: ir.Node) -> dict[object, int]:
        """Return the bytes of all that a part needs for this node, by what holds them."""
        found: dict[object, int] = {node: _held_bytes(node)}
        pending = [value for value in self._all_reads[node] if value in self._static]
        while pending:
            value = pending.pop()
            if (maker := value.producer()) is None:
                found[value] = value.const_value.nbytes if value.const_value is not None else 0
            elif maker not in found:
                found[maker] = _held_bytes(maker)
                pending += self._all_reads[maker]
        return found


def _held_bytes(node: ir.Node) -> int:
    graphs = [graph for subgraph in subgraphs(node) for graph in graphs_within(subgraph)]
    nodes = [node, *(inner for graph in graphs for inner in graph)]
    tensors = [value.const_value for graph in graphs for value in graph.initializers.values()]
    tensors += [a.value for each in nodes for a in each.attributes.values() if a.type is ir.AttributeType.TENSOR]
    return _BYTES_PER_NODE * len(nodes) + sum(tensor.nbytes for tensor in tensors if tensor is not None)
