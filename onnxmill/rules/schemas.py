"""What the standard says of an operator, in the form that rules need."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import onnx
import onnx_ir as ir
from onnx.defs import OpSchema

from onnxmill.core.errors import suggest

COMMUTATIVE = frozenset(
    {"Add", "And", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Max", "Mean", "Min", "Mul", "Or", "Sum", "Xor"}
)
BROADCASTING = COMMUTATIVE | {"Div", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Pow", "Sub", "Where"}

_ELEMENT_TYPES = {f"tensor({dtype.name.lower()})": dtype for dtype in ir.DataType}


class Operator(NamedTuple):
    domain: str
    name: str

    @classmethod
    @functools.lru_cache(maxsize=1024)
    def named(cls, dotted: str) -> Self:
        domain, _, name = dotted.rpartition(".")
        return cls("" if domain == "ai.onnx" else domain, name)

    def __str__(self) -> str:
        return f"{self.domain}.{self.name}" if self.domain else self.name


@dataclass(frozen=True)
class Parameter:
    name: str
    type_name: str
    """Parameters of one operator that share this, such as `T`, share their type."""
    dtypes: frozenset[ir.DataType]
    required: bool


@dataclass(frozen=True)
class Signature:
    """An operator at one opset."""

    operator: Operator
    opset: int
    inputs: tuple[Parameter, ...]
    positions: Mapping[str, int]
    """The places of the inputs that a keyword may name: all but the first."""
    attributes: Mapping[str, ir.AttributeType]
    required: tuple[str, ...]
    defaults: Mapping[str, ir.Attr]
    result_type: ir.DataType | None
    """The first output's type, if it can have only one."""
    type_giver: int | None
    """The place of an input whose type the first output shares."""
    input_counts: range
    output_counts: range
    deprecated: bool

    def __str__(self) -> str:
        return f"{self.operator} at opset {self.opset}"

    def input(self, index: int) -> Parameter:
        """Return the parameter at this place. A variadic one fills every place after its own."""
        return self.inputs[index if index < len(self.inputs) else -1]


@functools.cache
def _history() -> Mapping[Operator, list[OpSchema]]:
    versions = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        versions[Operator(schema.domain, schema.name)].append(schema)
    return dict(versions)


@functools.cache
def _standard_domains() -> frozenset[str]:
    return frozenset(operator.domain for operator in _history())


def versions_of(operator: Operator) -> list[OpSchema]:
    """Return the operator's schemas, oldest first; none for a domain that the standard does not define."""
    return _history().get(operator, [])


def operator_fault(operator: Operator) -> str | None:
    """Say what is wrong with the name, if its domain is one whose operators are all known."""
    if operator.domain not in _standard_domains() or versions_of(operator):
        return None
    hint = suggest(str(operator), sorted(map(str, _history())))
    return f"unknown operator {str(operator)!r}.{hint} Another domain's is written like `com.microsoft.FastGelu`."


def keyword_fault(operator: Operator, keyword: str) -> str | None:
    """Say what is wrong with the keyword, if the operator has it at no opset."""
    versions = versions_of(operator)
    known = {name for schema in versions for name in schema.attributes}
    known |= {formal.name for schema in versions for formal in schema.inputs[1:] if formal.name.islower()}
    if not versions or keyword in known:
        return None
    hint = suggest(keyword, sorted(known)) or (f" It has: {', '.join(sorted(known))}." if known else "")
    return f"{operator} has no attribute {keyword!r}.{hint}"


def arity_fault(operator: Operator, inputs: int, *, or_more: bool) -> str | None:
    """Say what is wrong with the number of inputs, if it fits at no opset."""
    if not (versions := versions_of(operator)):
        return None
    least, most = min(schema.min_input for schema in versions), max(schema.max_input for schema in versions)
    if inputs > most:
        return f"{operator} takes at most {most} input(s), not {inputs}. Attributes are written `name=value`."
    return f"{operator} takes at least {least} input(s), not {inputs}." if inputs < least and not or_more else None


@functools.lru_cache(maxsize=4096)
def signature_of(domain: str, name: str, opset: int) -> Signature | None:
    operator = Operator(domain, name)
    schema = next((schema for schema in reversed(versions_of(operator)) if schema.since_version <= opset), None)
    if schema is None:
        return None
    attributes: Mapping[str, Any] = dict(sorted(schema.attributes.items()))
    defaults = {name: formal.default_value for name, formal in attributes.items() if formal.default_value.type}
    inputs, result = tuple(map(_parameter, schema.inputs)), _parameter(schema.outputs[0])
    return Signature(
        operator=operator,
        opset=opset,
        inputs=inputs,
        positions={parameter.name: index for index, parameter in enumerate(inputs) if index},
        attributes={name: ir.AttributeType(int(formal.type)) for name, formal in attributes.items()},
        required=tuple(name for name, formal in attributes.items() if formal.required),
        defaults={name: ir.serde.deserialize_attribute(default) for name, default in defaults.items()},
        result_type=min(result.dtypes) if len(schema.outputs[0].types) == len(result.dtypes) == 1 else None,
        type_giver=next(
            (index for index, given in enumerate(inputs) if given.type_name == result.type_name != ""), None
        ),
        input_counts=range(schema.min_input, schema.max_input + 1),
        output_counts=range(schema.min_output, schema.max_output + 1),
        deprecated=schema.deprecated,
    )


def _parameter(formal: OpSchema.FormalParameter) -> Parameter:
    dtypes = frozenset(_ELEMENT_TYPES[name] for name in formal.types if name in _ELEMENT_TYPES)
    required = formal.option != OpSchema.FormalParameterOption.Optional
    return Parameter(formal.name, formal.type_str if formal.is_homogeneous else "", dtypes, required)
