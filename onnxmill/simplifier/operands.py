"""Writes a computed operand of Reshape, Expand or Slice as a constant that leaves the axes dynamic.

Each of these has a way to say "as large as the input": 0 and -1 for Reshape, 1 for Expand, and an index from the end
for Slice. The arithmetic that computed the operand is then dead.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnxmill.graph.origin import Origin
from onnxmill.graph.pruning import remove_unused
from onnxmill.shapes.analysis import Analysis
from onnxmill.shapes.sizes import Size
from onnxmill.simplifier.context import PassContext, graph_of, is_standard, mark_changed

_ORIGIN = Origin("shape arithmetic")
_STARTS, _ENDS, _AXES, _STEPS = 1, 2, 3, 4


def settle_operands(context: PassContext, node: ir.Node) -> None:
    if not is_standard(node, "Reshape", "Expand", "Slice") or (data := _input(node, 0)) is None:
        return
    for index in (_STARTS, _ENDS) if node.op_type == "Slice" else (1,):
        operand = _input(node, index)
        if operand is None or context.stored(operand) is not None:
            continue
        dtype = context.facts.dtype(operand)
        if dtype is None or not context.can_store(node, dtype):
            continue
        source, entries = context.facts.shape(data) or (), _entries(context.facts, operand)
        if node.op_type == "Reshape":
            # With allowzero, onnxruntime finds a -1 even beside an empty axis.
            kept = None if "allowzero" in node.attributes and node.attributes["allowzero"].value != 0 else entries
            settled = _reshape_target(context.facts, source, context.facts.shape(node.outputs[0]), kept)
        elif node.op_type == "Expand":
            settled = _expand_target(context.facts, source, entries)
        else:
            settled = _slice_bounds(context.facts, source, node, entries, int(np.iinfo(dtype.numpy()).max))
        if settled is not None:
            _put(context, node, index, np.array(settled, dtype.numpy()))


def _put(context: PassContext, node: ir.Node, index: int, array: np.ndarray) -> None:
    old = node.inputs[index]
    name = f"{node.name or node.outputs[0].name}/const"
    node.replace_input_with(index, context.editor.constant(graph_of(node), array, name, _ORIGIN))
    node.attributes.pop("allowzero", None)
    mark_changed(node, _ORIGIN)
    remove_unused(filter(None, [old]))
    context.counts.edits["resolved_shapes"] += 1


def _input(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def _entries(facts: Analysis, operand: ir.Value) -> list[Size] | None:
    elements = facts.elements(operand)
    return None if elements is None or elements.ndim != 1 else list(elements)


def _reshape_target(
    facts: Analysis, source: Sequence[Size], result: Sequence[Size] | None, entries: Sequence[Size] | None
) -> list[int] | None:
    if result is None:
        return None
    target = []
    for axis, size in enumerate(result):
        if isinstance(size, int) and size > 0:
            target.append(size)
        else:
            target.append(0 if axis < len(source) and facts.equal(size, source[axis]) else -1)
    if -1 not in target:
        return target
    if target.count(-1) > 1:
        return None
    # -1 fails where another size is 0, which is no loss only if the old target failed there too.
    free = target.index(-1)
    others_are_positive = all(facts.at_most(1, size) for axis, size in enumerate(result) if axis != free)
    return target if others_are_positive or (entries is not None and entries[free] == -1) else None


def _expand_target(facts: Analysis, source: Sequence[Size], entries: Sequence[Size] | None) -> list[int] | None:
    if entries is None:
        return None
    target = []
    for from_end, entry in enumerate(entries, -len(entries)):
        if isinstance(entry, int):
            target.append(entry)
        elif -from_end <= len(source) and facts.equal(entry, source[from_end]):
            target.append(1)
        else:
            return None
    return target


def _slice_bounds(
    facts: Analysis, source: Sequence[Size], node: ir.Node, entries: Sequence[Size] | None, endless: int
) -> list[int] | None:
    if entries is None:
        return None
    axes = _entries(facts, given) if (given := _input(node, _AXES)) else range(len(entries))
    steps = _entries(facts, given) if (given := _input(node, _STEPS)) else [1]
    if axes is None or steps is None or not all(facts.at_most(1, step) for step in steps):
        return None
    bounds = []
    for entry, axis in zip(entries, axes, strict=False):
        if isinstance(entry, int):
            bounds.append(entry)
        elif not (isinstance(axis, int) and -len(source) <= axis < len(source)):
            return None
        elif facts.at_most(source[axis], entry):
            bounds.append(endless)
        elif isinstance(from_end := entry - source[axis], int) and facts.at_most(0, entry):
            bounds.append(from_end)
        else:
            return None
    return bounds
