"""Reads the operators that onnxruntime adds, for which onnx has no schemas."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import onnx_ir as ir

from onnxmill.decompose.building import Adapter, NodeView, Ops, Refusal
from onnxmill.decompose.table import decomposes

REQUIRED: Any = object()


def fused(*names: str, approximate: bool = False) -> Callable[[Adapter], Adapter]:
    return decomposes(*(f"com.microsoft.{name}" for name in names), approximate=approximate)


def read(node: NodeView, inputs: int, **defaults: Any) -> SimpleNamespace:
    """Return these attributes, and refuse a node with any other, or with more inputs.

    onnxruntime gives its operators new meanings without a new version, and to pass over one would be a silent fault.
    """
    if unknown := [name for name in node.ir.attributes if name not in defaults]:
        raise Refusal(f"onnxmill does not know its attribute {unknown[0]!r}")
    refuse_inputs(node, *range(inputs, len(node.ir.inputs)))
    values = {name: default if node[name] is None else node[name] for name, default in defaults.items()}
    if missing := [name for name, value in values.items() if value is REQUIRED]:
        raise Refusal(f"it lacks its attribute {missing[0]!r}")
    return SimpleNamespace(**values)


def refuse_inputs(node: NodeView, *places: int) -> None:
    if given := [value for place in places if (value := node.optional(place)) is not None]:
        raise Refusal(f"onnxmill has no standard form for its input {given[0].name!r}")


def refuse_set(given: SimpleNamespace, *names: str) -> None:
    if chosen := [name for name in names if getattr(given, name)]:
        raise Refusal(f"onnxmill has no standard form for its attribute {chosen[0]!r}")


def plus(op: Ops, value: ir.Value, addend: ir.Value | None) -> ir.Value:
    return value if addend is None else op.Add(value, addend)
