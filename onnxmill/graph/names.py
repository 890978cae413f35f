"""Hands out names that no scope of a model uses yet."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

import onnx_ir as ir

from onnxmill.graph.walk import all_graphs, all_nodes, defined_values


class Names:
    def __init__(self, taken: Iterable[str | None]) -> None:
        self._taken = set(taken)
        self._last_number: Counter[str] = Counter()

    @classmethod
    def of_values(cls, model: ir.Model) -> Self:
        return cls(value.name for graph in all_graphs(model) for value in defined_values(graph))

    @classmethod
    def of_nodes(cls, model: ir.Model) -> Self:
        return cls(node.name for node in all_nodes(model))

    def fresh(self, wanted: str) -> str:
        """Reserve `wanted`, with a number after it if it is taken."""
        name = wanted
        while name in self._taken:
            self._last_number[wanted] += 1
            name = f"{wanted}_{self._last_number[wanted]}"
        self._taken.add(name)
        return name
