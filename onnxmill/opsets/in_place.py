"""Converts without a copy or an analysis, where the schemas and the declared types show that nothing can go wrong.

That is so for most models that go up: their nodes stay as they are, or an attribute becomes an input.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import onnx_ir as ir

from onnxmill.decompose.building import Adapter, NodeView, Ops
from onnxmill.graph.constants import stored_constant
from onnxmill.graph.dtypes import type_string
from onnxmill.graph.editor import Builder, Editor
from onnxmill.graph.origin import Origin
from onnxmill.graph.pruning import remove_unused
from onnxmill.graph.schemas import is_standard, schema_at, steps_between
from onnxmill.opsets.adapters import reductions, shaping, slicing
from onnxmill.opsets.converter import Treatment
from onnxmill.opsets.element_types import doubtful_values
from onnxmill.opsets.reviewed import adapter_for, successor_for, workaround_for

_SURE_ADAPTERS = {
    reductions.axes_as_input,
    shaping.axes_as_input,
    shaping.split_sizes_as_input,
    shaping.split_with_count,
    slicing.slice_bounds_as_inputs,
}
"""On a well-formed node whose later inputs are stored, these edit it in place, never refuse, and need no shapes."""


class _StoredOps(Ops):
    """All that those adapters ask for: new constants, and the sizes of stored ones."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def static(self, value: ir.Value, axis: int) -> int | None:
        tensor = stored_constant(value, self.builder.editor.model)
        return None if tensor is None or not tensor.shape else int(tensor.shape.numpy()[axis])


class Edit(NamedTuple):
    version: int
    adapter: Adapter


Plan = dict[ir.Node, tuple[Edit, ...]]


def plan_edits(
    model: ir.Model, opsets: Mapping[ir.Node, int], target: int, present: frozenset[ir.DataType]
) -> Plan | None:
    """Return the edits of each node that needs any, or None if the model needs the whole converter."""
    plan = {}
    for node, source in opsets.items():
        if not is_standard(node, source):
            if successor_for(node, source, target):
                return None
            continue
        edits = _edits(node.op_type, source, target)
        if edits is None or not _keeps_its_types(node, source, target, present):
            return None
        if edits:
            if model.functions or not _is_plain(node, source, model):
                return None
            plan[node] = edits
        elif len(node.inputs) < schema_at(node.op_type, target).input_counts.start:
            return None
    return plan


@functools.cache
def _edits(op_type: str, source: int, target: int) -> tuple[Edit, ...] | None:
    crossed = (
        (at, adapter_for(op_type, at, going_up=target > source)) for at in steps_between(op_type, source, target)
    )
    edits = tuple(Edit(version, adapter) for version, adapter in crossed if adapter)
    if not _SURE_ADAPTERS.issuperset(edit.adapter for edit in edits) or workaround_for(op_type, source, target):
        return None
    return None if schema_at(op_type, target).deprecated else edits


def _keeps_its_types(node: ir.Node, source: int, target: int, present: frozenset[ir.DataType]) -> bool:
    if not _may_lose_types(node.op_type, source, target):
        return True
    before, after = schema_at(node.op_type, source), schema_at(node.op_type, target)
    doubtful = set(doubtful_values(node, before, after, present))
    return all(
        value not in doubtful or (value.type is not None and type_string(value.type) in after.allowed[parameter])
        for parameter, value in after.parameters(node)
    )


@functools.cache
def _may_lose_types(op_type: str, source: int, target: int) -> bool:
    before, after = schema_at(op_type, source), schema_at(op_type, target)
    pairs = [*zip(before.inputs, after.inputs, strict=False), *zip(before.outputs, after.outputs, strict=False)]
    return any(old.types - new.types for old, new in pairs)


def _is_plain(node: ir.Node, source: int, model: ir.Model) -> bool:
    schema = schema_at(node.op_type, source)
    return (
        set(schema.required) <= node.attributes.keys() <= schema.attributes.keys()
        and all(attribute.type is schema.attributes[name] for name, attribute in node.attributes.items())
        and len(node.inputs) in schema.input_counts
        and node.inputs[0] is not None
        and all(value is None or stored_constant(value, model) is not None for value in node.inputs[1:])
    )


def make_edits(
    model: ir.Model, opsets: Mapping[ir.Node, int], target: int, plan: Plan
) -> Mapping[str, Counter[Treatment]]:
    """Carry out the plan, and return what became of the nodes of each operator."""
    edited = set()
    if plan:
        editor = Editor(model)
        for node, edits in reversed(plan.items()):
            for version, adapter in edits:
                builder = editor.at(node, Origin(f"adapter {node.op_type} {version - 1} to {version}"))
                view = NodeView(node, schema_at(node.op_type, version - 1), target, builder.origin)
                given = [value for value in node.inputs if value is not None]
                adapter(view, _StoredOps(builder))
                if view.is_edited:
                    edited.add(node)
                    remove_unused(given)
    treatments: defaultdict[str, Counter[Treatment]] = defaultdict(Counter)
    for node, opset in opsets.items():
        if is_standard(node, opset):
            treatments[node.op_type]["adapted" if node in edited else "relabelled"] += 1
    return treatments
