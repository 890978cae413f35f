"""Measures how much of a model the engine resolved, and finds where it lost track."""

from collections import Counter
from dataclasses import dataclass, field

import onnx_ir as ir

from onnxmill.graph.walk import all_nodes
from onnxmill.shapes.analysis import Analysis
from onnxmill.shapes.expressions import symbols_of


@dataclass
class Coverage:
    values: int = 0
    resolved: int = 0
    losses: Counter[ir.Node] = field(default_factory=Counter)
    """For each node at which a rank or a size first became unknown, how many values that leaves unresolved."""


def measure(facts: Analysis) -> Coverage:
    coverage = Coverage()
    lost_symbols: dict[str, ir.Node] = {}
    lost_ranks: dict[ir.Value | None, ir.Node] = {}
    for node in all_nodes(facts.model):
        for value in (value for value in node.outputs if value.name):
            if (shape := facts.claim(value)) is None:
                earlier = (lost_ranks[source] for source in node.inputs if source in lost_ranks)
                culprits = [lost_ranks.setdefault(value, next(earlier, node))]
            else:
                names = sorted(name for size in shape if size is not None for name in symbols_of(size))
                blamed = next((lost_ranks[source] for source in node.inputs if source in lost_ranks), node)
                culprits = [lost_symbols.setdefault(name, blamed) for name in names if name not in facts.input_axes]
                culprits += [node] if None in shape else []
            coverage.values += 1
            coverage.resolved += not culprits and value not in facts.left_alone
            coverage.losses.update(dict.fromkeys(culprits, 1))
    return coverage


def explain(facts: Analysis, node: ir.Node) -> str:
    if node in facts.problems:
        return facts.problems[node]
    if node in facts.unknown_operators:
        return "the operator has no shape rule that applies; register one with onnxmill.shape_rule"
    if any(value is not None and facts.claim(value) is None for value in node.inputs):
        return "the rank of one of its inputs is not known"
    return "the result depends on more than the sizes of the model's inputs, or cannot be written in terms of them"
