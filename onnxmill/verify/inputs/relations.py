"""Asks the shape engine which input axes the graph forces to follow from others."""

import onnx
import onnx_ir as ir

from onnxmill.files.serde import from_proto
from onnxmill.shapes.analysis import analyze
from onnxmill.shapes.sizes import Size, symbol, symbols_of
from onnxmill.verify.inputs.layout import Layout
from onnxmill.verify.scope import Scope


def forced_sizes(scope: Scope, layout: Layout) -> dict[str, Size]:
    """Return formulas such as `total = past + seq`, by the labels of the axes."""
    types = {
        name: onnx.helper.make_tensor_type_proto(kind.tensor_type.elem_type, layout.dims[name])
        if kind.HasField("tensor_type") and name not in layout.unranked
        else kind
        for name, kind in layout.types.items()
    }
    model = from_proto(scope.slice(types, scope.outputs).proto)
    ir.external_data.set_base_dir(model.graph, scope.model.folder)
    facts, axes = analyze(model), set(layout.axes)
    resolved = {axis: facts.resolve(symbol(axis)) for axis in layout.axes}
    return {axis: size for axis, size in resolved.items() if size != symbol(axis) and set(symbols_of(size)) <= axes}
