"""What onnx itself knows of an operator: its schema's types, its own inference, and its function body."""

import functools

import onnx
import onnx_ir as ir

from onnxmill.files.serde import hide_map, restore_map
from onnxmill.graph.schemas import Schema
from onnxmill.graph.walk import subgraphs
from onnxmill.shapes.context import InferenceContext, as_constant
from onnxmill.shapes.expressions import Expr, Size
from onnxmill.shapes.values import AbstractValue, of_type

_CHECKED_IN_FULL = frozenset(
    {"Add", "Cast", "Constant", "Div", "Equal", "Gather", "Greater", "Less", "Mul", "Pow", "Shape", "Sub", "Where"}
)


def schema_dtype(ctx: InferenceContext, schema: Schema, output: int) -> ir.DataType | None:
    """Return an output's type, where the schema fixes it or ties it to an input's."""
    formal = min(output, len(schema.outputs) - 1)
    return schema.outputs[formal].fixed_dtype or next(filter(None, map(ctx.dtype, schema.type_givers[formal])), None)


@functools.lru_cache(maxsize=256)
def function_body(schema: Schema) -> ir.Function | None:
    """Return the body of an operator that is defined by nothing else."""
    if schema.onnx.has_type_and_shape_inference_function or not schema.onnx.has_function:  # type: ignore[attr-defined]
        return None
    return ir.serde.deserialize_function(schema.onnx.function_body)


def may_refuse(node: ir.Node) -> bool:
    """Say whether onnx's inference could refuse this node for shapes in which its shape rule finds no fault."""
    if node.op_type in _CHECKED_IN_FULL or any(subgraphs(node)):
        return False
    return len(node.inputs) > 1 or bool(node.attributes) or "Global" in node.op_type


def infer_with_onnx(ctx: InferenceContext, schema: Schema) -> list[AbstractValue]:
    """Run onnx's inference on this one node. Symbolic sizes pass through it as names."""
    if any(abstract and abstract.type is None for abstract in ctx.inputs) or any(
        a.is_ref() for a in ctx.attributes.values()
    ):
        return []
    inputs = [f"in{index}" if ctx.has(index) else "" for index in range(len(ctx.inputs))]
    outputs = [f"out{index}" for index in range(len(ctx.node.outputs))]
    node = onnx.helper.make_node(ctx.node.op_type, inputs, outputs, domain=ctx.node.domain)
    node.attribute.extend(map(ir.serde.serialize_attribute, ctx.attributes.values()))
    names: dict[Expr, str] = {}
    types = {inputs[index]: _type_proto(ctx.input(index).map_sizes(ctx.known.resolve), names) for index in ctx.given}
    data = {inputs[index]: proto for index in ctx.given if (proto := _tensor_proto(ctx, index)) is not None}
    opsets = [onnx.helper.make_opsetid(ctx.node.domain, schema.version)]
    try:
        inferred = onnx.shape_inference.infer_node_outputs(schema.onnx, node, types, data, opset_imports=opsets)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ValueError(str(error)) from error
    sizes: dict[str | None, Size] = {name: size for size, name in names.items()}
    return [_abstract(inferred[name], sizes) if name in inferred else AbstractValue() for name in outputs]


def _type_proto(abstract: AbstractValue, names: dict[Expr, str]) -> onnx.TypeProto:
    value = ir.Value(name="", type=abstract.type)
    if (shape := abstract.innermost.shape) is not None:
        value.shape = ir.Shape([names.setdefault(s, f"s{len(names)}") if isinstance(s, Expr) else s for s in shape])
    proto = ir.serde.serialize_value(value).type
    restore_map(proto)
    return proto


def _tensor_proto(ctx: InferenceContext, index: int) -> onnx.TensorProto | None:
    array = as_constant(ctx.elements(index), ctx.dtype(index))
    return None if array is None else onnx.numpy_helper.from_array(array)


def _abstract(proto: onnx.TypeProto, sizes: dict[str | None, Size]) -> AbstractValue:
    hide_map(proto)
    shape = ir.serde.deserialize_type_proto_for_shape(proto)
    known = None if shape is None else [size if isinstance(size, int) else sizes.get(size.value) for size in shape]
    return of_type(ir.serde.deserialize_type_proto_for_type(proto), known)
