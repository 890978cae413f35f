"""Finds 8-bit layers that give wrong results on x86 processors without VNNI, whatever processor this one is.

There onnxruntime multiplies unsigned activations by signed weights with VPMADDUBSW, which adds each pair of products
in 16 bits and saturates. It also makes signed activations unsigned first. 2 * 255 * 64 fits, and 2 * 255 * 65 does not.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo

from onnxmill.graph.protos import constant_of, first_output, graphs_within
from onnxmill.verify.snapshot import Snapshot

LARGEST_SAFE_WEIGHT = 64

_FUSED_FROM_QDQ = ("Conv", "Gemm", "MatMul")
_WEIGHT_POSITIONS = {
    "MatMulInteger": 1,
    "DynamicQuantizeMatMul": 1,
    "MatMulIntegerToFloat": 1,
    "QAttention": 1,
    "QGemm": 3,
    "QLinearConv": 3,
    "QLinearMatMul": 3,
}
_WIDE_ACTIVATIONS = (onnx.TensorProto.INT16, onnx.TensorProto.UINT16)


def saturating_layers(model: Snapshot) -> list[str]:
    """Return the name of each such node, or of its output."""
    graphs = graphs_within(model.proto.graph)
    nodes = [node for graph in graphs for node in graph.node]
    stored = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
    stored |= {first_output(node): tensor for node in nodes if (tensor := constant_of(node)) is not None}
    return [
        node.name or first_output(node)
        for node, name in _integer_products(nodes, stored)
        if name in stored and _is_too_large(stored[name], model)
    ]


def _integer_products(
    nodes: list[onnx.NodeProto], stored: dict[str, onnx.TensorProto]
) -> Iterator[tuple[onnx.NodeProto, str]]:
    dequantized = {node.output[0]: node for node in nodes if node.op_type == "DequantizeLinear"}
    for node in nodes:
        if node.op_type in _WEIGHT_POSITIONS:
            yield node, node.input[_WEIGHT_POSITIONS[node.op_type]]
        elif node.op_type in _FUSED_FROM_QDQ and all(name in dequantized for name in node.input[:2]):
            zero_points = [stored[name] for name in dequantized[node.input[0]].input[2:] if name in stored]
            if not any(zero_point.data_type in _WIDE_ACTIVATIONS for zero_point in zero_points):
                yield node, dequantized[node.input[1]].input[0]


def _is_too_large(tensor: onnx.TensorProto, model: Snapshot) -> bool:
    if tensor.data_type != tensor.INT8:
        return False
    if tensor.data_location == tensor.EXTERNAL:
        place = ExternalDataInfo(tensor)
        weights = np.fromfile(model.folder / place.location, np.int8, np.prod(tensor.dims), offset=place.offset or 0)
    else:
        weights = onnx.numpy_helper.to_array(tensor)
    return bool(weights.max(initial=0) > LARGEST_SAFE_WEIGHT or weights.min(initial=0) < -LARGEST_SAFE_WEIGHT)
