"""Makes the nodes of a replacement, and refuses those that are invalid at the model's opset."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from onnxmill.core.errors import InvalidPipeline
from onnxmill.graph.editor import Builder
from onnxmill.rules.building.attributes import make_attribute
from onnxmill.rules.building.operands import Operands
from onnxmill.rules.evaluating.context import Context
from onnxmill.rules.evaluating.functions import NewConstant
from onnxmill.rules.evaluating.values import as_array, as_integer, show
from onnxmill.rules.schemas import Operator, Signature, versions_of

_OTHER_OPSET = "Put a `convert_opset` step first, or limit the rule with `opsets`."
_SPLIT = Operator("", "Split")
_STEPS_PER_OUTPUT = 10
_COMPARED_BY_VALUE = (ir.AttributeType.INT, ir.AttributeType.INTS, ir.AttributeType.FLOAT, ir.AttributeType.STRING)


class NodeMaker:
    def __init__(self, context: Context, builder: Builder) -> None:
        self.operands = Operands(context, builder)
        self._context = context
        self._builder = builder
        self._with_many_outputs: dict[Hashable, ir.Node] = {}

    def __call__(
        self, operator: Operator, inputs: Sequence[Any], keywords: Mapping[str, Any], least_outputs: int
    ) -> Sequence[ir.Value]:
        """Add a node, and return its outputs."""
        self._context.budget.spend_node()
        self._context.budget.spend_steps(len(inputs) ** 2 // 100)  # onnx-ir copies a node's inputs to change each one
        if (signature := self._signature(operator)) is None:
            tensors = [None if operand is None else self.operands.tensor(operand) for operand in inputs]
            attributes = [self._attribute(operator, name, value, None) for name, value in keywords.items()]
            return self._add(operator, tensors, attributes, max(least_outputs, 1)).outputs
        outputs = max(least_outputs, signature.output_counts.start)
        if operator == _SPLIT:
            outputs = self._count_parts(inputs[1] if len(inputs) > 1 else keywords.get("split"), keywords)
            if "num_outputs" not in signature.attributes:
                keywords = {name: value for name, value in keywords.items() if name != "num_outputs"}
        if outputs < least_outputs or outputs not in signature.output_counts:
            raise InvalidPipeline(f"this {operator} has no output {max(least_outputs - 1, 0)}.")
        tensors = self.operands.fitted(signature, _placed(signature, inputs, keywords))
        return self._add(operator, tensors, self._attributes(signature, keywords), outputs).outputs

    def _add(
        self, operator: Operator, inputs: Sequence[ir.Value | None], attributes: Sequence[ir.Attr], outputs: int
    ) -> ir.Node:
        by_name = {attribute.name: attribute for attribute in attributes}
        if outputs == 1:
            return self._builder.node(operator.name, inputs, by_name, domain=operator.domain)
        # `Mul(Split(x)[0], Split(x)[1])` means one Split.
        self._context.budget.spend_steps(outputs * _STEPS_PER_OUTPUT)
        key = (operator, tuple(inputs), outputs, *map(_identity, attributes))
        if key not in self._with_many_outputs:
            node = self._builder.node(operator.name, inputs, by_name, domain=operator.domain, outputs=outputs)
            self._with_many_outputs[key] = node
        return self._with_many_outputs[key]

    def _signature(self, operator: Operator) -> Signature | None:
        signature = self._context.signature(operator)
        if signature is None and (versions := versions_of(operator)):
            model_is = f"the model is at {self._context.opset(operator.domain)}"
            raise InvalidPipeline(
                f"{operator} arrives at opset {versions[0].since_version}, and {model_is}. {_OTHER_OPSET}"
            )
        if signature and signature.deprecated:
            raise InvalidPipeline(f"{signature} is deprecated. {_OTHER_OPSET}")
        return signature

    def _count_parts(self, sizes: Any, keywords: Mapping[str, Any]) -> int:
        if sizes is None and "num_outputs" not in keywords:
            raise InvalidPipeline("a new Split needs `split=[...]` or `num_outputs=...`.")
        if sizes is None:
            return as_integer(_plain_value(keywords["num_outputs"]))
        if isinstance(sizes, ir.Value):
            return as_integer(next(iter(self._context.shape(sizes)), None))
        array = sizes.array if isinstance(sizes, NewConstant) else as_array(_plain_value(sizes), self._context.budget)
        return array.size

    def _attributes(self, signature: Signature, keywords: Mapping[str, Any]) -> list[ir.Attr]:
        for name in signature.required:
            if name not in keywords:
                raise InvalidPipeline(f"{signature} needs the attribute {name!r}.")
        attributes = []
        for name, value in keywords.items():
            if name in signature.attributes:
                attributes.append(self._attribute(signature.operator, name, value, signature.attributes[name]))
            elif name not in signature.positions:
                raise InvalidPipeline(f"{signature} has no {name!r}. {_OTHER_OPSET}")
        return attributes

    def _attribute(self, operator: Operator, name: str, value: Any, kind: ir.AttributeType | None) -> ir.Attr:
        if (attribute := make_attribute(name, value, kind, self._context)) is None:
            raise InvalidPipeline(f"{show(value)} cannot be the {name!r} of {operator}.")
        return attribute


def _placed(signature: Signature, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """Return the inputs, with those that keywords name at this opset in their places."""
    operands = list(inputs)
    for name, value in keywords.items():
        if (index := signature.positions.get(name)) is not None:
            operands += [None] * (index + 1 - len(operands))
            if operands[index] is not None:
                raise InvalidPipeline(f"{signature.operator} is given {name!r} twice: by place and by keyword.")
            operands[index] = _plain_value(value)
    while operands and operands[-1] is None:
        operands.pop()
    return operands


def _plain_value(value: Any) -> Any:
    if not isinstance(value, ir.Attr):
        return value
    return list(value.value) if isinstance(value.value, tuple) else value.value


def _identity(attribute: ir.Attr) -> Hashable:
    return (
        (attribute.name, attribute.ref_attr_name, attribute.value)
        if attribute.type in _COMPARED_BY_VALUE
        else attribute
    )
