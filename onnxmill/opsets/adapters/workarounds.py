"""Nodes that are right at the target as they stand, but that onnx's checker or onnxruntime mishandles there."""

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import NodeView, Ops, Replacement
from onnxmill.graph.schemas import NEWEST_OPSET
from onnxmill.opsets.adapters.normalization import mean_variance_normalization
from onnxmill.opsets.crossings import workaround
from onnxmill.shapes.declared import declared_size

_FIRST_OPSET_WITH_OUTPUT_DTYPE = 21
_REARRANGING = frozenset({"MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"})


@workaround(range(10, 11), "Slice")
def slice_with_own_axis_names(node: NodeView, op: Ops) -> None:
    """Here onnx's inference leaves a sliced axis its old name, and onnxruntime shares buffers between equal names."""
    output, derived = node.output, op.facts.ir_shape(node.output)
    if derived is None or derived.is_static() or not output.uses():
        return
    if not output.is_graph_output():
        op.facts.annotate(output)
    elif output.shape is not None and len(output.shape) == len(derived):
        pairs = zip(output.shape, derived, strict=True)
        output.shape = ir.Shape(new if declared_size(old) is None else old for old, new in pairs)


@workaround(range(9, 29), "MeanVarianceNormalization")
def normalization_that_fits_its_definition(node: NodeView, op: Ops) -> Replacement:
    """It is checked through its definition, which takes only float32, and from 13 on forgets the default axes."""
    dtype = op.tracker.dtype(node.input())
    if dtype is DataType.DOUBLE:
        return mean_variance_normalization(node, op)
    if "axes" not in node.ir.attributes:
        node.set(axes=node["axes"])
    if dtype in (DataType.FLOAT, None):
        return None
    return op.cast(op.again(op.cast(node.input(), DataType.FLOAT))[0], dtype)


@workaround(range(18, NEWEST_OPSET + 1), "ReduceLogSumExp")
def log_sum_exp_in_float32(node: NodeView, op: Ops) -> Replacement:
    """From 18, onnxruntime takes float16 through the standard's definition, whose exponentials overflow."""
    if op.tracker.opsets[node.ir] >= 18 or op.tracker.dtype(node.input()) is not DataType.FLOAT16:
        return None
    return op.cast(op.again(op.cast(node.input(), DataType.FLOAT), node.optional(1))[0], DataType.FLOAT16)


@workaround(range(_FIRST_OPSET_WITH_OUTPUT_DTYPE, NEWEST_OPSET + 1), "DequantizeLinear")
def quantized_past_rearrangements(node: NodeView, op: Ops) -> None:
    """onnxruntime's optimizer carries int8 quantization past such nodes, and here does it so that the model is invalid.

    It leaves them alone if the pair of nodes that it would add is there already. That pair changes no value.
    """
    if op.tracker.opsets[node.ir] >= _FIRST_OPSET_WITH_OUTPUT_DTYPE or not _is_int8_activation(node, op):
        return
    for last in _unquantized_ends(node.output):
        builder, parameters = op.builder.editor.at(last, op.builder.origin), node.inputs[1:]
        moved = builder.op(last.op_type, *last.inputs, **last.attributes)
        builder.replace([builder.op("DequantizeLinear", builder.op("QuantizeLinear", moved, *parameters), *parameters)])
        for made in builder.nodes:
            op.tracker.add(made, node.target)
        op.warn("its quantization is repeated after the nodes that rearrange its output, so that onnxruntime loads it")


def _is_int8_activation(node: NodeView, op: Ops) -> bool:
    x, scale, zero = (op.contents(value) if (value := node.optional(index)) else None for index in range(3))
    if scale is None or zero is None or x is not None or node.input().is_initializer():
        return False
    return zero.dtype == np.int8 and scale.dtype == np.float32 and scale.size == 1 and 1e-30 < scale.item() < 1e30


def _unquantized_ends(dequantized: ir.Value) -> list[ir.Node]:
    """Return the last node of each run of rearrangements from this value, unless all its readers quantize."""
    pending, ends = [dequantized], []
    while pending:
        value = pending.pop()
        movers = [use.node for use in value.uses() if use.idx == 0 and _rearranges(use.node, value)]
        pending += [mover.outputs[0] for mover in movers]
        others = {reader.op_type for reader in value.consumers() if reader not in movers} - {"QuantizeLinear"}
        if value is not dequantized and (others or value.is_graph_output()) and (producer := value.producer()):
            ends.append(producer)
    return ends


def _rearranges(node: ir.Node, value: ir.Value) -> bool:
    return not node.domain and node.op_type in _REARRANGING and node.graph is value.graph and len(node.outputs) == 1
