"""What the converter knows about values, kept true while it adds nodes of several opsets."""

import math

import onnx_ir as ir

from onnxmill.graph.schemas import is_standard, schema_at
from onnxmill.graph.walk import default_opset, graphs_within
from onnxmill.runtimes.evaluation import Array, ConstantEvaluator
from onnxmill.shapes.analysis import analyze

MAX_CONSTANT_BYTES = 64 * 1024
"""The largest tensor that the converter reads or folds. Anything larger is left for the runtime."""


class ValueTracker:
    def __init__(self, model: ir.Model) -> None:
        self.facts = analyze(model)
        self.opsets = source_opsets(model)
        """The opset in which each node was written."""
        self._evaluator = ConstantEvaluator(
            model, self.opsets.__getitem__, max_bytes=MAX_CONSTANT_BYTES, known=self._inferred
        )
        self._deduced: dict[ir.Value, ir.TypeProtocol] = {}

    def add(self, node: ir.Node, opset: int) -> None:
        self.opsets[node] = opset
        self.facts.add(node, opset)
        self.deduce_types(node)

    def contents(self, value: ir.Value) -> Array | None:
        """Return the value's contents, if it is constant and small."""
        return self._evaluator.contents(value)

    def _inferred(self, value: ir.Value) -> Array | None:
        shape = self.facts.shape(value) or ()  # the engine would read a weight behind an Identity, however large
        count = math.prod(size if isinstance(size, int) else math.inf for size in shape)
        return None if count > MAX_CONSTANT_BYTES else self.facts.constant(value)

    def type(self, value: ir.Value) -> ir.TypeProtocol | None:
        return self.facts.type(value) or value.type or self._deduced.get(value)

    def dtype(self, value: ir.Value) -> ir.DataType | None:
        value_type = self.type(value)
        return None if value_type is None else value_type.dtype

    def deduce_types(self, node: ir.Node) -> None:
        """Give a value of unknown type, such as a custom operator's output, that of one which must share it."""
        if not is_standard(node, self.opsets[node]):
            return
        schema = schema_at(node.op_type, self.opsets[node])
        pairs = [(parameter, value) for parameter, value in schema.parameters(node) if parameter not in schema.mixed]
        bound = {parameter: known for parameter, value in pairs if (known := self.type(value)) is not None}
        self._deduced.update((value, bound[name]) for name, value in pairs if name in bound and not self.type(value))


def source_opsets(model: ir.Model) -> dict[ir.Node, int]:
    """Return the version of the default domain that governs each node. A function has its own."""
    owners: list[ir.Model | ir.Function] = [model, *model.functions.values()]
    return {
        node: default_opset(owner) or default_opset(model) or 0
        for owner in owners
        for graph in graphs_within(owner.graph)
        for node in graph
    }
