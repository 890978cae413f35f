"""Finds the lowest IR version that can hold a model, so that a runtime as old as its opset loads it."""

from typing import NamedTuple

import onnx
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.graph.constants import FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS
from onnxmill.graph.dtypes import dtype_name
from onnxmill.graph.walk import all_graphs, all_nodes, defined_values
from onnxmill.opsets.element_types import present_types

FIRST_IR_WITH_FUNCTIONS = 8

# Element types are numbered in the order in which they came: the last of each IR version, and that version.
_LAST_TYPES = {
    DataType.COMPLEX128: 3,
    DataType.BFLOAT16: 4,
    DataType.FLOAT8E5M2FNUZ: 9,
    DataType.INT4: 10,
    DataType.FLOAT4E2M1: 11,
    DataType.FLOAT8E8M0: 12,
    DataType.INT2: 13,
}


class IrRequirement(NamedTuple):
    version: int
    cause: str
    """What in the model calls for it."""


def lowest_ir_version(model: ir.Model) -> IrRequirement:
    needs = {3: "any model"}
    for dtype in sorted(present_types(model)):
        version = next((version for last, version in _LAST_TYPES.items() if dtype <= last), onnx.IR_VERSION)
        needs[version] = f"the type {dtype_name(dtype)}"
    needs.update(_structural_needs(model))
    used = {"", "ai.onnx"} | {node.domain for node in all_nodes(model)}  # optimizers import every domain they know
    for domain, opset in model.opset_imports.items():
        if domain in used and (first := _first_ir_version(domain or "ai.onnx", opset)) is not None:
            needs[first] = f"opset {opset} of {domain or 'ai.onnx'}"
    return IrRequirement(*max(needs.items()))


def _first_ir_version(domain: str, opset: int) -> int | None:
    later = onnx.helper.OP_SET_ID_VERSION_MAP.items()  # no release had opsets 2 to 4
    return min((version for (name, released), version in later if name == domain and released >= opset), default=None)


def _structural_needs(model: ir.Model) -> dict[int, str]:
    functions, graphs = model.functions.values(), list(all_graphs(model))
    has_weights = any(graph.initializers for graph in graphs)
    features = {
        (4, "its initializers"): has_weights and model.ir_version >= FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS,
        (8, "optional values"): any(isinstance(v.type, ir.OptionalType) for g in graphs for v in defined_values(g)),
        (FIRST_IR_WITH_FUNCTIONS, "local functions"): bool(functions),
        (9, "attribute defaults"): any(a.value is not None for f in functions for a in f.attributes.values()),
        (10, "function overloads"): any(function.overload for function in functions),
        (11, "device configurations"): any(node.device_configurations for node in all_nodes(model)),
    }
    return dict(need for need, is_present in features.items() if is_present)


def set_ir_version(model: ir.Model, version: int) -> None:
    """IR 3 lists every initializer as an input. Later, that would let a caller override it, so the listing goes."""
    if model.ir_version < FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS <= version:
        for graph in all_graphs(model):
            fed = [value for value in graph.inputs if not value.is_initializer()]
            graph.inputs.clear()
            graph.inputs.extend(fed)
    model.ir_version = version
