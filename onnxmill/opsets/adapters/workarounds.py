"""Nodes that are right at the target as they stand, but that onnx's checker or onnxruntime mishandles there."""

import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import NodeView, Ops, Replacement
from onnxmill.opsets.adapters.normalization import mean_variance_normalization
from onnxmill.opsets.crossings import workaround
from onnxmill.shapes.declared import declared_size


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
