"""Describes a model's interface and make-up, for reports."""

from collections import Counter

import onnx_ir as ir

from onnxmill.core.report import ModelSummary, TensorSummary
from onnxmill.files.serde import is_map
from onnxmill.graph.dtypes import dtype_name
from onnxmill.graph.walk import all_nodes, operator_name, required_inputs


def summarize(model: ir.Model, size: int) -> ModelSummary:
    operators = Counter(map(operator_name, all_nodes(model)))
    return ModelSummary(
        ir_version=model.ir_version,
        opsets={domain or "ai.onnx": version for domain, version in model.opset_imports.items()},
        inputs=[summarize_value(value) for value in required_inputs(model.graph)],
        outputs=[summarize_value(value) for value in model.graph.outputs],
        operators=dict(operators.most_common()),
        nodes=operators.total(),
        bytes=size,
    )


def summarize_value(value: ir.Value) -> TensorSummary:
    return TensorSummary(name=value.name or "", type=type_name(value.type), shape=shape_list(value.shape))


def shape_list(shape: ir.Shape | None) -> list[int | str | None] | None:
    return None if shape is None else [size if isinstance(size, int) else size.value for size in shape]


def type_name(value_type: ir.TypeProtocol | None) -> str | None:
    if value_type is None:
        return None
    if isinstance(value_type, ir.SequenceType):
        return f"sequence({type_name(value_type.elem_type)})"
    if isinstance(value_type, ir.OptionalType):
        return f"optional({type_name(value_type.elem_type)})"
    if isinstance(value_type, ir.OpaqueType):
        return "map" if is_map(value_type) else "opaque"
    return None if value_type.dtype is None else dtype_name(value_type.dtype)
