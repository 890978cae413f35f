"""The nodes at which rules are still to be tried: each once, and again only when something near it changed."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import onnx_ir as ir

from onnxmill.graph.walk import subgraphs


class Worklist:
    def __init__(self, nodes: Sequence[ir.Node], reach: int) -> None:
        """`reach` is the most nodes on a path through any pattern."""
        self._reach = reach
        self._first_pass = deque(nodes)
        self._unvisited = set(nodes)
        self._again: dict[ir.Node, None] = {}
        """A stack with no repeats."""
        self._waiting: dict[ir.Node, None] = {}
        self._changed = False

    def __iter__(self) -> Iterator[ir.Node]:
        while self._again or self._first_pass or self._start_another_pass():
            if self._again:
                node = self._again.popitem()[0]
            else:
                node = self._first_pass.popleft()
                self._unvisited.discard(node)
            if node.graph is not None:
                yield node

    def note_change(self, made: Sequence[ir.Node], readers: Sequence[ir.Node]) -> None:
        """Visit next the new nodes, then those that read what was replaced or can reach it with a pattern."""
        self._changed = True
        affected = () if self._unvisited.issuperset(readers) else self._downstream(readers)
        for node in reversed([*made, *affected]):
            self._again.pop(node, None)
            self._again[node] = None

    def wait(self, node: ir.Node) -> None:
        """Try the node again at the end, when what shared its values may be gone."""
        self._waiting[node] = None

    def _start_another_pass(self) -> bool:
        if self._changed:
            self._first_pass, self._waiting, self._changed = deque(self._waiting), {}, False
        return bool(self._first_pass)

    def _downstream(self, readers: Iterable[ir.Node]) -> list[ir.Node]:
        found: dict[ir.Node, None] = {}
        for _ in range(self._reach):
            # All that follows a node still to be visited is still to be visited too.
            ring = dict.fromkeys(node for node in readers if node not in self._unvisited and node not in found)
            if not ring:
                break
            found |= ring
            readers = [reader for node in ring for reader in node.successors()]
        return list(found)


def in_order(nodes: Iterable[ir.Node]) -> Iterator[ir.Node]:
    """Yield the nodes, with those of their sub-graphs, each after all that it depends on."""
    for node in nodes:
        for subgraph in subgraphs(node) if node.attributes.data else ():
            yield from in_order(subgraph)
        yield node
