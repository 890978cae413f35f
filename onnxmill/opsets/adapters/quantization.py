"""QuantizeLinear and DequantizeLinear. They stay wherever the target has their form: compilers look for them."""

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.graph.constants import stored_constant
from onnxmill.graph.dtypes import dtype_name
from onnxmill.opsets.crossings import down

_AS_BYTES = {
    DataType.INT2: DataType.INT8,
    DataType.INT4: DataType.INT8,
    DataType.UINT2: DataType.UINT8,
    DataType.UINT4: DataType.UINT8,
}
_SHORTS = (DataType.INT16, DataType.UINT16)
_CAST_TARGETS = (DataType.INT8, DataType.UINT8, *_SHORTS)


@down(25, "DequantizeLinear")
def dequantize_without_two_bits(node: NodeView, op: Ops) -> None:
    _widen_to_bytes(node, op, bits=2)


@down(23, "DequantizeLinear")
def dequantize_to_type_of_scale(node: NodeView, op: Ops) -> None:
    if node["output_dtype"]:
        node.set_input(1, op.cast(node.input(1), node["output_dtype"]))
    node.drop("output_dtype")


@down(21, "DequantizeLinear")
def dequantize_without_blocks(node: NodeView, op: Ops) -> Replacement:
    _widen_to_bytes(node, op, bits=4)
    if node["block_size"] or op.tracker.dtype(node.input()) in _SHORTS:
        return dequantize(node, op)
    node.drop("block_size")
    return None


@down(19, "DequantizeLinear")
def dequantize_to_float32(node: NodeView, op: Ops) -> Replacement:
    scale = node.input(1)
    if op.tracker.dtype(scale) in (DataType.FLOAT, None):
        return None
    return op.cast_like(op.again(node.input(), op.cast(scale, DataType.FLOAT), node.optional(2))[0], scale)


@down(13, "DequantizeLinear", "QuantizeLinear")
def per_tensor_only(node: NodeView, op: Ops) -> Replacement:
    if not _is_per_tensor(node, op):
        return (quantize if node.op_type == "QuantizeLinear" else dequantize)(node, op)
    node.drop("axis")
    node.set_inputs(node.input(), *(op.Reshape(value, op.vector()) for value in node.inputs[1:]))
    return None


@down(10, "DequantizeLinear")
def dequantize(node: NodeView, op: Ops) -> Replacement:
    op.tracker.leave_unfolded(node.input())  # as floats, weights would take several times the room
    op.warn(
        f"opset {node.target} cannot dequantize in this way, so Cast and Mul now do it. "
        "Weights are still stored as integers, but runtimes will compute with them as floats"
    )
    x, scale, zero = op.cast(node.input(), DataType.FLOAT), node.input(1), node.optional(2)
    if zero is not None:
        x = op.Sub(x, _spread(node, op, op.cast_like(zero, x)))
    return op.cast_like(op.Mul(x, _spread(node, op, op.cast_like(scale, x))), scale)


@down(23, "QuantizeLinear")
def quantize_in_type_of_input(node: NodeView, op: Ops) -> Replacement:
    x, scale = node.input(0), node.input(1)
    precision = node["precision"] or op.dtype(scale)
    if precision == DataType.FLOAT16 and op.dtype(node.output) in _CAST_TARGETS:
        op.warn(
            "it divides in float16, and onnxruntime's older kernel would not, so plain arithmetic now does its work"
        )
        return _quantized(node, op, DataType.FLOAT16)
    node.set_inputs(op.cast(x, precision), op.cast(scale, precision), node.optional(2))
    node.drop("precision")
    return None


@down(21, "QuantizeLinear")
def quantize_without_blocks(node: NodeView, op: Ops) -> Replacement:
    dtype = op.dtype(node.output)
    if node["block_size"] or dtype in _SHORTS:
        return quantize(node, op)
    if node.optional(2) is None and dtype is not DataType.UINT8:
        node.set_input(2, op.Expand(op.constant(0, dtype), op.Shape(node.input(1))))
    node.drop("block_size", "output_dtype")
    return None


@down(19, "QuantizeLinear")
def quantize_with_float32_scale(node: NodeView, op: Ops) -> Replacement:
    if op.tracker.dtype(node.input(1)) not in (DataType.FLOAT, None):
        return quantize(node, op)
    node.drop("saturate")  # it only bears on float8, which the check of types refuses
    return None


@down(10, "QuantizeLinear")
def quantize(node: NodeView, op: Ops) -> Replacement:
    return _quantized(node, op, DataType.FLOAT)


def _quantized(node: NodeView, op: Ops, precision: DataType) -> ir.Value:
    scale, zero, dtype = node.input(1), node.optional(2), op.dtype(node.output)
    if not dtype.is_integer() or op.dtype(scale).is_integer():
        raise Refusal(f"older operators cannot quantize to {dtype_name(dtype)} by {dtype_name(op.dtype(scale))} scales")

    def rounded(value: ir.Value) -> ir.Value:
        return op.cast(op.cast(value, precision), DataType.FLOAT)

    steps = op.Round(rounded(op.Div(rounded(node.input()), _spread(node, op, rounded(scale)))))
    if zero is not None:
        steps = op.Add(steps, _spread(node, op, op.cast_like(zero, steps)))
    inside = op.Where(op.Greater(steps, dtype.min), op.Min(steps, dtype.max), dtype.min)  # NaN becomes the lowest too
    return op.cast(inside, dtype)


def _is_per_tensor(node: NodeView, op: Ops) -> bool:
    return "axis" not in node.schema.defaults or op.facts.shape(node.input(1)) in ((), (1,))


def _spread(node: NodeView, op: Ops, parameter: ir.Value) -> ir.Value:
    """Shape a scale or a zero point so that it broadcasts against the input."""
    if _is_per_tensor(node, op):
        return op.Reshape(parameter, op.vector())
    x, axis = node.input(), node["axis"]
    if node["block_size"]:
        return op.Gather(parameter, op.Div(op.positions(x, axis), node["block_size"]), axis=axis)
    later_axes = -axis - 1 if axis < 0 else max(op.rank(x) - axis - 1, 0)
    return op.Reshape(parameter, [-1] + [1] * later_axes)


def _widen_to_bytes(node: NodeView, op: Ops, bits: int) -> None:
    """Store sub-byte weights, and their zero points, one to a byte. They are read only when the model is saved."""
    for index in (0, 2):
        value = node.optional(index)
        tensor = stored_constant(value, op.builder.editor.model) if value is not None else None
        if value is not None and tensor is not None and tensor.dtype in _AS_BYTES and tensor.dtype.bitwidth == bits:
            node.set_input(index, op.store(_lazily_as_bytes(tensor), f"{value.name}_bytes"))


def _lazily_as_bytes(tensor: ir.TensorProtocol) -> ir.LazyTensor:
    dtype = _AS_BYTES[tensor.dtype]
    shape = ir.Shape(tensor.shape.numpy())
    return ir.LazyTensor(lambda: ir.tensor(np.asarray(tensor.numpy(), dtype.numpy())), dtype, shape, cache=False)
