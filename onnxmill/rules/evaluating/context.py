"""What a rule can see of the model at the node where it is tried."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.editor import Editor
from onnxmill.graph.foreign import foreign_schema
from onnxmill.graph.schemas import Schema, find_schema
from onnxmill.rules.budget import RuleBudget
from onnxmill.rules.evaluating.values import Array, Undecided, plain, show, widened
from onnxmill.shapes.analysis import Analysis, analyze
from onnxmill.shapes.sizes import Size


class LazyAnalysis:
    """What is known of a model's values. The shape engine runs only when a rule needs more than the schemas say."""

    def __init__(self, editor: Editor, analysis: Analysis | None) -> None:
        self._editor = editor
        self.analysis = analysis
        """None until something is asked that only the shape engine can answer."""
        self._dtypes: dict[ir.Value, ir.DataType] = {
            value: value.type.dtype for value in editor.model.graph.inputs if isinstance(value.type, ir.TensorType)
        }

    def analyzed(self) -> Analysis:
        if self.analysis is None:
            self.analysis = analyze(self._editor.model, trust_annotations="ranks", cautious=True)
            self._editor.on_new_node = self.analysis.add
        return self.analysis

    def dtype(self, value: ir.Value, schema_of: Callable[[ir.Node], Schema | None]) -> ir.DataType | None:
        """Return a tensor's element type; None if it is unknown, or the value is no tensor."""
        if self.analysis is None and (dtype := self._dtypes.get(value) or self._traced(value, schema_of)):
            return dtype
        known = self.analyzed().type(value)
        return known.dtype if isinstance(known, ir.TensorType) else None

    def _traced(self, value: ir.Value, schema_of: Callable[[ir.Node], Schema | None]) -> ir.DataType | None:
        """Follow the inputs whose type the schemas tie to the value's, back to one whose type is certain."""
        path: dict[ir.Value, None] = {}
        while (dtype := self._dtypes.get(value)) is None and value not in path:
            path[value] = None
            node = value.producer()
            schema = None if node is None or value.index() else schema_of(node)
            if node is None or schema is None or not schema.type_givers[0]:
                stored = stored_constant(value, self._editor.model)
                dtype = stored.dtype if stored is not None else schema.outputs[0].fixed_dtype if schema else None
                break
            inputs, place = node.inputs, schema.type_givers[0][0]
            if place >= len(inputs) or (giver := inputs[place]) is None:
                break
            value = giver
        if dtype is not None:
            for passed in path:
                self._dtypes[passed] = dtype
        return dtype


@dataclass(slots=True)
class Context:
    model: ir.Model
    inference: LazyAnalysis
    budget: RuleBudget
    imports: dict[str, int]
    """The opsets of the model or function that holds the node."""
    counted_uses: bool = False
    """Whether the outcome rests on how often a value is used, which rewrites elsewhere may change."""
    _schemas: dict[tuple[str, str], Schema | None] = field(default_factory=dict)

    @property
    def facts(self) -> Analysis:
        return self.inference.analyzed()

    def opset(self, domain: str = "") -> int:
        """Return the domain's version, or 0 if it is not imported."""
        return self.imports.get(domain) or self.imports.get(domain or "ai.onnx", 0)

    def schema(self, operator: tuple[str, str]) -> Schema | None:
        if operator not in self._schemas:
            (domain, name), opset = operator, self.opset(operator[0]) or 1
            standard = find_schema(domain, name, opset)
            self._schemas[operator] = standard if standard or domain else foreign_schema(name, opset)
        return self._schemas[operator]

    def schema_of(self, node: ir.Node) -> Schema | None:
        return self.schema((node.domain, node.op_type))

    def known_dtype(self, value: ir.Value) -> ir.DataType | None:
        return self.inference.dtype(value, self.schema_of)

    def dtype(self, value: ir.Value) -> ir.DataType:
        if (dtype := self.known_dtype(value)) is None:
            raise Undecided(f"the type of {show(value)} is unknown")
        return dtype

    def shape(self, value: ir.Value) -> tuple[Size, ...]:
        if (stored := stored_constant(value, self.model)) is not None:
            return tuple(stored.shape.numpy())
        if (shape := self.facts.shape(value)) is None:
            raise Undecided(f"the rank of {show(value)} is unknown")
        return shape

    def is_constant(self, value: ir.Value) -> bool:
        return stored_constant(value, self.model) is not None or self.facts.constant(value) is not None

    def contents(self, value: ir.Value) -> Any:
        """Return a constant's number or array, or the symbolic sizes that a computed shape holds."""
        if (stored := stored_constant(value, self.model)) is not None:
            self.budget.credit(value, stored.size)
            return self._readable(stored.numpy())
        if (known := self.facts.constant(value)) is not None:
            return self._readable(known)
        if (sizes := self.facts.elements(value)) is not None:
            self.budget.spend_steps(sizes.size)
            return sizes.tolist()
        raise Undecided(f"the value of {show(value)} is unknown")

    def _readable(self, array: Array) -> Any:
        if array.dtype.kind in "biu" or array.dtype in (np.float16, np.float32, np.float64):
            return plain(array)
        self.budget.spend_elements(array.size)
        return plain(widened(array))
