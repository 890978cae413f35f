"""Checks a node's real types against the target's schema, and casts around it where a wider type is exact."""

import functools
from collections.abc import Iterator, Sequence

import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.graph.dtypes import dtype_name, tensor_string, type_string
from onnxmill.graph.schemas import Schema
from onnxmill.graph.walk import all_graphs, defined_values

# Each holds every value of its key. onnxruntime has more kernels for the earlier ones.
_SMALL_INTEGER_HOMES = (DataType.INT32, DataType.INT64, DataType.FLOAT)
_WIDER = {
    **dict.fromkeys(
        [DataType.BOOL, DataType.INT8, DataType.UINT8, DataType.INT16, DataType.UINT16], _SMALL_INTEGER_HOMES
    ),
    **dict.fromkeys([DataType.INT32, DataType.UINT32], (DataType.INT64, DataType.DOUBLE)),
    **dict.fromkeys([DataType.FLOAT16, DataType.BFLOAT16], (DataType.FLOAT,)),
}

# These move, pick or compare elements, so that any type which holds the elements gives the same result.
_SELECTING = frozenset(
    """Clip Compress Concat DepthToSpace Equal Expand Flatten Gather GatherElements GatherND Greater GreaterOrEqual
    Identity Less LessOrEqual Max MaxPool Min Pad Reshape ReverseSequence ScatterElements ScatterND Shape Size Slice
    Split Squeeze Tile TopK Transpose Unique Unsqueeze Where""".split()  # noqa: SIM905
)
# A cast to a narrower integer keeps the low bits, just as these do when they overflow.
_WRAPPING = frozenset({"Add", "CumSum", "Div", "MatMul", "Mul", "Neg", "Sub"})
# The type of these nodes' inputs is part of their meaning, or of their sub-graphs.
_TIED_TO_TYPE = frozenset(
    """Bernoulli BitCast Cast CastLike EyeLike If Loop Optional OptionalGetElement RandomNormalLike RandomUniformLike
    Scan SplitToSequence""".split()  # noqa: SIM905
)

_TYPE_ATTRIBUTES = frozenset({"dtype", "output_datatype", "output_dtype", "output_type", "to"})
_MADE_BY_OPERATORS = frozenset({DataType.BOOL, DataType.FLOAT, DataType.INT32, DataType.INT64, DataType.UINT8})


def fit_types(node: NodeView, op: Ops) -> Replacement:
    """Adapt a node whose types its schema does not admit."""
    wider = {
        parameter: _wider_type(node, parameter, value_type)
        for parameter, value in node.schema.parameters(node.ir)
        if (value_type := op.tracker.type(value)) and type_string(value_type) not in node.schema.allowed[parameter]
    }
    if not wider:
        return None
    inputs = [
        op.cast(value, wider[parameter]) if value and parameter in wider else value
        for parameter, value in node.schema.input_parameters(node.ir.inputs)
    ]
    outputs = zip(node.schema.output_parameters(node.ir.outputs), op.again(*inputs), strict=True)
    return [op.cast_like(new, old) if parameter in wider and old.name else new for (parameter, old), new in outputs]


def _wider_type(node: NodeView, parameter: str, value_type: ir.TypeProtocol) -> DataType:
    if not isinstance(value_type, ir.TensorType):
        raise Refusal(f"{node.op_type} does not take {type_string(value_type)} at opset {node.target}")
    dtype = value_type.dtype
    is_input = any(name == parameter and value for name, value in node.schema.input_parameters(node.ir.inputs))
    for wider in _WIDER.get(dtype, ()) if is_input else ():
        if tensor_string(wider) in node.schema.allowed[parameter] and _is_exact(node.op_type, dtype, wider):
            return wider
    raise Refusal(f"{node.op_type} does not take {dtype_name(dtype)} at opset {node.target}")


def _is_exact(op_type: str, narrow: DataType, wide: DataType) -> bool:
    if narrow.is_floating_point():  # runtimes compute 16-bit floats in float32 too
        return op_type not in _TIED_TO_TYPE
    return op_type in _SELECTING or (op_type in _WRAPPING and wide.is_integer())


def doubtful_values(node: ir.Node, source: Schema, target: Schema, present: frozenset[DataType]) -> Iterator[ir.Value]:
    """Yield the node's values for which the source admits a type that the model holds and the target does not admit."""
    admitted = {value: source.allowed[parameter] for parameter, value in source.parameters(node)}
    for parameter, value in target.parameters(node):
        if value in admitted and _loses_any(admitted[value], target.allowed[parameter], present):
            yield value


@functools.cache
def _loses_any(before: frozenset[str], after: frozenset[str], present: frozenset[DataType]) -> bool:
    return any(tensor_string(dtype) in lost for lost in before - after for dtype in present)


def present_types(model: ir.Model) -> frozenset[DataType]:
    """Return every element type that the model declares, stores or asks an operator to make."""
    graphs = list(all_graphs(model))
    found = {dtype for graph in graphs for value in defined_values(graph) if (dtype := value.dtype) is not None}
    attributes = [attribute for graph in graphs for node in graph for attribute in node.attributes.data.values()]
    attributes += [attribute for function in model.functions.values() for attribute in function.attributes.values()]
    type_names = _names_of_type_attributes([attribute for attribute in attributes if attribute.is_ref()])
    for attribute in attributes:
        if attribute.type is ir.AttributeType.TENSOR and attribute.value is not None:
            found.add(attribute.value.dtype)
        elif attribute.name in type_names and attribute.value in list(DataType):
            found.add(DataType(attribute.value))
        elif attribute.name in ("value_string", "value_strings"):
            found.add(DataType.STRING)
    return _MADE_BY_OPERATORS | found


def _names_of_type_attributes(references: Sequence[ir.Attr]) -> set[str]:
    """Return the standard's names for them, and those of the functions' attributes that are passed on as such."""
    names = set(_TYPE_ATTRIBUTES)
    while more := {each.ref_attr_name or "" for each in references if each.name in names} - names:
        names |= more
    return names
