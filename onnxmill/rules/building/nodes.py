"""Makes the nodes and constants of a replacement, and refuses those that are invalid at the model's opset."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from onnxmill.errors import InvalidPipeline
from onnxmill.graph.dtypes import dtype_name
from onnxmill.graph.editor import Builder
from onnxmill.rules.building.attributes import make_attribute
from onnxmill.rules.evaluating.context import Context
from onnxmill.rules.evaluating.conversions import converted
from onnxmill.rules.evaluating.functions import NewConstant
from onnxmill.rules.evaluating.values import Array, Attributes, Undecided, as_array, as_integer, show
from onnxmill.rules.schemas import Operator, Parameter, Signature, versions_of

_OTHER_OPSET = "Put a `convert_opset` step first, or limit the rule with `opsets`."
_STEPS_PER_OUTPUT = 10


class NodeMaker:
    def __init__(self, context: Context, builder: Builder) -> None:
        self._context = context
        self._builder = builder
        self._constants: dict[NewConstant, ir.Value] = {}
        self._with_many_outputs: dict[Hashable, ir.Node] = {}

    def __call__(
        self,
        operator: Operator,
        inputs: Sequence[Any],
        keywords: Mapping[str, Any],
        rest: Attributes | None,
        least_outputs: int,
    ) -> Sequence[ir.Value]:
        """Add a node, and return its outputs."""
        self._context.budget.spend_node()
        signature = self._signature(operator)
        given = {**(rest.stated if rest else {}), **keywords}
        given = {name: value for name, value in given.items() if value is not None}
        outputs = self._count_outputs(operator, signature, list(inputs), given, least_outputs)
        operands = _with_keyword_inputs(operator, signature, list(inputs), given)
        tensors = self._tensors(operator, signature, operands)
        attributes = {name: self._attribute(operator, signature, name, value) for name, value in given.items()}
        if missing := signature and [name for name in signature.required if name not in attributes]:
            raise InvalidPipeline(f"{operator} needs the attribute {missing[0]!r} at opset {self._opset(operator)}.")
        if outputs == 1:
            return self._builder.node(operator.name, tensors, attributes, domain=operator.domain).outputs
        # `Mul(Split(x)[0], Split(x)[1])` means one Split.
        key = (operator, tuple(tensors), outputs, *map(_identity, attributes.values()))
        if key not in self._with_many_outputs:
            node = self._builder.node(operator.name, tensors, attributes, domain=operator.domain, outputs=outputs)
            self._with_many_outputs[key] = node
        return self._with_many_outputs[key].outputs

    def tensor(self, operand: Any, dtype: ir.DataType | None) -> ir.Value:
        """Return the operand as a tensor. Numbers become a constant of this type."""
        if isinstance(operand, NewConstant):
            if operand not in self._constants:
                self._constants[operand] = self._constant(operand.array)
            return self._constants[operand]
        if not isinstance(operand, ir.Value):
            array = as_array(operand, self._context.budget)
            self._context.budget.spend_elements(array.size)
            return self._constant(converted(array, dtype))
        if operand.producer() is self._builder.anchor:
            raise InvalidPipeline("the replacement uses the value that it replaces. Write that node out again.")
        return operand

    def _constant(self, array: Array) -> ir.Value:
        self._context.budget.spend_node()
        value = self._builder.constant(array)
        self._context.budget.deny_credit(value)
        return value

    def _opset(self, operator: Operator) -> int:
        return self._context.opset(operator.domain) or 1

    def _signature(self, operator: Operator) -> Signature | None:
        signature, versions = self._context.signature(operator), versions_of(operator)
        if versions and signature is None:
            since = f"{operator} arrives at opset {versions[0].since_version}"
            raise InvalidPipeline(f"{since}, and the model is at {self._opset(operator)}. {_OTHER_OPSET}")
        if signature and signature.schema.deprecated:
            raise InvalidPipeline(f"{operator} is deprecated at opset {self._opset(operator)}. {_OTHER_OPSET}")
        return signature

    def _count_outputs(
        self, operator: Operator, signature: Signature | None, inputs: list[Any], given: dict[str, Any], least: int
    ) -> int:
        count = max(least, signature.schema.min_output if signature else 1)
        if operator == ("", "Split"):
            count = self._count_parts(given.get("split", inputs[1] if len(inputs) > 1 else None), given)
            if signature and "num_outputs" not in signature.attributes:
                given.pop("num_outputs", None)
        if signature and not max(least, 1) <= count <= signature.schema.max_output:
            raise InvalidPipeline(f"this {operator} has no output {max(least, 1) - 1}.")
        self._context.budget.spend_steps(count * _STEPS_PER_OUTPUT)
        return count

    def _count_parts(self, sizes: Any, given: Mapping[str, Any]) -> int:
        if sizes is None and "num_outputs" not in given:
            raise InvalidPipeline("a new Split needs `split=[...]` or `num_outputs=...`.")
        if sizes is None:
            return as_integer(_plain_value(given["num_outputs"]))
        if isinstance(sizes, ir.Value):
            return as_integer(self._context.shape(sizes)[0]) if self._context.shape(sizes) else 0
        return (
            sizes.array if isinstance(sizes, NewConstant) else as_array(_plain_value(sizes), self._context.budget)
        ).size

    def _tensors(self, operator: Operator, signature: Signature | None, operands: list[Any]) -> list[ir.Value | None]:
        if signature is None:
            return [None if operand is None else self.tensor(operand, None) for operand in operands]
        if len(operands) > signature.schema.max_input:
            limit = f"{operator} takes at most {signature.schema.max_input} input(s) at opset {self._opset(operator)}"
            raise InvalidPipeline(f"{limit}. Write the others as keywords, such as `axes=[0]`, which fit every opset.")
        if not operands and signature.schema.min_input:
            raise Undecided(f"{operator} would have no input")
        operands += [None] * (signature.schema.min_input - len(operands))
        places = [(signature.input(index), operand) for index, operand in enumerate(operands)]
        typed = [(parameter, self.tensor(operand, None)) for parameter, operand in places if _is_typed(operand)]
        self._check_types(operator, typed)
        if absent := next((parameter for parameter, operand in places if operand is None and parameter.required), None):
            raise InvalidPipeline(f"{operator} needs its input {absent.name!r} at opset {self._opset(operator)}.")
        return [
            None
            if operand is None
            else self.tensor(operand, None if _is_typed(operand) else self._type_for(parameter, typed))
            for parameter, operand in places
        ]

    def _check_types(self, operator: Operator, typed: Sequence[tuple[Parameter, ir.Value]]) -> None:
        chosen: dict[str, ir.DataType] = {}
        for parameter, value in typed:
            if not isinstance(known := self._context.facts.type(value), ir.TensorType):
                continue
            name = dtype_name(known.dtype)
            if known.dtype not in parameter.dtypes:
                refusal = f"{operator} takes no {name} as {parameter.name!r} at opset {self._opset(operator)}"
                raise InvalidPipeline(f"{refusal}. Limit the rule with a condition on `dtype`.")
            if parameter.type_name and (other := chosen.setdefault(parameter.type_name, known.dtype)) != known.dtype:
                mixed = f"{operator} cannot mix {dtype_name(other)} and {name}"
                raise InvalidPipeline(f"{mixed}. A constant takes a tensor's type with `const(..., like=x)`.")

    def _type_for(self, parameter: Parameter, typed: Sequence[tuple[Parameter, ir.Value]]) -> ir.DataType:
        """Choose the type of a number in an input's place."""
        if len(parameter.dtypes) == 1:
            return next(iter(parameter.dtypes))
        for other, value in typed:
            if parameter.type_name and other.type_name == parameter.type_name:
                return self._context.dtype(value)
        if not any(dtype.is_floating_point() for dtype in parameter.dtypes) and ir.DataType.INT64 in parameter.dtypes:
            return ir.DataType.INT64
        near = [*(value for _, value in typed), self._builder.anchor.outputs[0]]
        for dtype in (*map(self._context.facts.dtype, near), ir.DataType.FLOAT):
            if dtype in parameter.dtypes and dtype is not None and dtype is not ir.DataType.BOOL:
                return dtype
        raise InvalidPipeline(f"nothing settles the type of {parameter.name!r}. Write `const(..., dtype=...)`.")

    def _attribute(self, operator: Operator, signature: Signature | None, name: str, value: Any) -> ir.Attr:
        if signature and name not in signature.attributes:
            raise InvalidPipeline(f"{operator} has no {name!r} at opset {self._opset(operator)}. {_OTHER_OPSET}")
        attribute = make_attribute(name, value, signature.attributes[name] if signature else None, self._context)
        if attribute is None:
            raise InvalidPipeline(f"{show(value)} cannot be the {name!r} of {operator}.")
        return attribute


def _with_keyword_inputs(
    operator: Operator, signature: Signature | None, operands: list[Any], given: dict[str, Any]
) -> list[Any]:
    """Move to their places the keywords that name inputs at this opset."""
    for name in list(given):
        if signature and (index := signature.positions.get(name)) is not None:
            operands += [None] * (index + 1 - len(operands))
            if operands[index] is not None:
                raise InvalidPipeline(f"{operator} is given {name!r} twice: by place and by keyword.")
            operands[index] = _plain_value(given.pop(name))
    while operands and operands[-1] is None:
        operands.pop()
    return operands


def _is_typed(operand: Any) -> bool:
    return isinstance(operand, ir.Value | NewConstant)


def _plain_value(value: Any) -> Any:
    if not isinstance(value, ir.Attr):
        return value
    return list(value.value) if isinstance(value.value, tuple) else value.value


def _identity(attribute: ir.Attr) -> Hashable:
    is_plain = attribute.type in (
        ir.AttributeType.INT,
        ir.AttributeType.INTS,
        ir.AttributeType.FLOAT,
        ir.AttributeType.STRING,
    )
    return (attribute.name, attribute.ref_attr_name, attribute.value) if is_plain else attribute
