"""What the installed onnx says about each version of an operator."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import onnx
import onnx_ir as ir
from onnx.defs import OpSchema

NEWEST_OPSET = onnx.defs.onnx_opset_version()

T = TypeVar("T")


@functools.cache
def versions() -> dict[str, list[int]]:
    """Return, for each operator of the default domain, the opsets that add or revise it, in order."""
    found = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            found[schema.name].append(schema.since_version)
    return {op_type: sorted(found[op_type]) for op_type in sorted(found)}


@functools.cache
def steps_between(op_type: str, source: int, target: int) -> tuple[int, ...]:
    """Return the operator's versions that a node crosses on its way to `target`, in the order that it meets them."""
    crossed = [version for version in versions()[op_type] if min(source, target) < version <= max(source, target)]
    return tuple(crossed if target > source else reversed(crossed))


class Schema:
    """One version of an operator. onnx builds new objects at each look at its own schemas, so this keeps them."""

    def __init__(self, schema: OpSchema) -> None:
        self.onnx = schema
        self.version: int = schema.since_version
        self.defaults = {name: _default(attribute) for name, attribute in schema.attributes.items()}
        self.required = {name for name, attribute in schema.attributes.items() if attribute.required}
        self._inputs, self._outputs = schema.inputs, schema.outputs
        constraints = {each.type_param_str: frozenset(each.allowed_type_strs) for each in schema.type_constraints}
        self.allowed = {
            formal.type_str: constraints.get(formal.type_str, frozenset([formal.type_str]))
            for formal in (*self._inputs, *self._outputs)
        }
        """The types that each type parameter admits, such as `tensor(float)`. A fixed type is its own parameter."""
        self.mixed = {formal.type_str for formal in (*self._inputs, *self._outputs) if not formal.is_homogeneous}
        """The parameters whose values need not share one type."""

    def input_parameters(self, inputs: Sequence[T]) -> Iterator[tuple[str, T]]:
        return _with_parameters(self._inputs, inputs)

    def output_parameters(self, outputs: Sequence[T]) -> Iterator[tuple[str, T]]:
        return _with_parameters(self._outputs, outputs)

    def parameters(self, node: ir.Node) -> list[tuple[str, ir.Value]]:
        """Pair each input and output that the node has with its type parameter."""
        pairs = [*self.input_parameters(node.inputs), *self.output_parameters(node.outputs)]
        return [(parameter, value) for parameter, value in pairs if value is not None and value.name]


@functools.cache
def schema_at(op_type: str, opset: int) -> Schema:
    return Schema(onnx.defs.get_schema(op_type, opset))


def is_standard(node: ir.Node, opset: int) -> bool:
    """Say whether the node is an operator that the default domain has at this opset."""
    return not node.domain and node.op_type in versions() and versions()[node.op_type][0] <= opset


def type_string(value_type: ir.TypeProtocol) -> str:
    """Spell a type as the schemas do."""
    if isinstance(value_type, ir.SequenceType):
        return f"seq({type_string(value_type.elem_type)})"
    if isinstance(value_type, ir.OptionalType):
        return f"optional({type_string(value_type.elem_type)})"
    return tensor_string(value_type.dtype) if isinstance(value_type, ir.TensorType) else str(value_type)


def tensor_string(dtype: ir.DataType) -> str:
    return f"tensor({dtype.name.lower()})"


def _with_parameters(formals: Sequence[OpSchema.FormalParameter], actuals: Sequence[T]) -> Iterator[tuple[str, T]]:
    for index, actual in enumerate(actuals if formals else ()):
        yield formals[min(index, len(formals) - 1)].type_str, actual  # only the last may be variadic


def _default(attribute: OpSchema.Attribute) -> Any:
    return ir.serde.deserialize_attribute(attribute.default_value).value if attribute.default_value.type else None
