"""A step for devices on which Pow is slow or missing: it writes whole powers as products."""

from typing import Literal

import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass
from pydantic import Field

import onnxmill


class ExpandPowersReport(onnxmill.StepReport):
    type: str = "expand_powers"
    expanded: int


class ExpandPowers(onnxmill.Step[ExpandPowersReport]):
    """Writes whole powers as products."""

    type: Literal["expand_powers"] = "expand_powers"
    max_exponent: int = Field(4, ge=2, le=16)
    """Higher powers are left alone."""

    def apply(self, model: ir.Model, context: onnxmill.StepContext) -> tuple[ExpandPowersReport, onnxmill.Claim]:
        powers = self._powers(model)
        for node, exponent in powers.items():
            base = product = node.inputs[0]
            for _ in range(exponent - 1):
                multiplication = ir.node("Mul", [product, base])
                node.prepend(multiplication)
                product = multiplication.outputs[0]
            # The product takes the old value's name, which is how verification knows what to compare it with.
            old = node.outputs[0]
            product.name, product.type, product.shape = old.name, old.type, old.shape
            old.replace_all_uses_with(product, replace_graph_outputs=True)
            node.graph.remove(node, safe=True)
        if powers:
            NameFixPass()(model)
        return ExpandPowersReport(changed=bool(powers), expanded=len(powers)), onnxmill.Claim()

    def check(self, model: ir.Model, report: ExpandPowersReport) -> None:
        if left := self._powers(model):
            raise onnxmill.Error(f"{len(left)} powers were left.")

    def describe(self, report: ExpandPowersReport) -> list[str]:
        return [f"powers written as products: {report.expanded}"]

    def _powers(self, model: ir.Model) -> dict[ir.Node, int]:
        powers = {}
        for node in model.graph.all_nodes():
            # A caller may override an exponent that is also an input.
            if (node.domain, node.op_type) == ("", "Pow") and not node.inputs[1].is_graph_input():
                exponent = ir.convenience.get_const_tensor(node.inputs[1])
                if (
                    exponent is not None
                    and exponent.shape == []
                    and exponent.numpy() in range(2, self.max_exponent + 1)
                ):
                    powers[node] = int(exponent.numpy())
        return powers
