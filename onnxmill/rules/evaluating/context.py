"""What a rule can see of the model at the node where it is tried."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.rules.budget import RuleBudget
from onnxmill.rules.evaluating.inference import LazyAnalysis
from onnxmill.rules.evaluating.values import Array, Undecided, plain, show, widened
from onnxmill.rules.schemas import Signature, signature_of
from onnxmill.shapes.analysis import Analysis
from onnxmill.shapes.sizes import Size


@dataclass(slots=True)
class Context:
    model: ir.Model
    inference: LazyAnalysis
    budget: RuleBudget
    imports: dict[str, int]
    """The opsets of the model or function that holds the node."""
    counted_uses: bool = False
    """Whether the outcome rests on how often a value is used, which rewrites elsewhere may change."""
    _signatures: dict[tuple[str, str], Signature | None] = field(default_factory=dict)

    @property
    def facts(self) -> Analysis:
        return self.inference.analyzed()

    def opset(self, domain: str = "") -> int:
        """Return the domain's version, or 0 if it is not imported."""
        return self.imports.get(domain) or self.imports.get(domain or "ai.onnx", 0)

    def signature(self, operator: tuple[str, str]) -> Signature | None:
        if operator not in self._signatures:
            self._signatures[operator] = signature_of(*operator, self.opset(operator[0]) or 1)
        return self._signatures[operator]

    def signature_at(self, node: ir.Node) -> Signature | None:
        return self.signature((node.domain, node.op_type))

    def known_dtype(self, value: ir.Value) -> ir.DataType | None:
        return self.inference.dtype(value, self.signature_at)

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
