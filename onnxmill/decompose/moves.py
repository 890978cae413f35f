"""The edits that many adapters share."""

from typing import Any

import onnx_ir as ir
from onnx_ir import AttributeType, DataType

from onnxmill.decompose.building import END, NodeView, Operand, Ops, Refusal
from onnxmill.graph.walk import all_nodes

_FIRST_OPSET_WITH_LITERAL_CONSTANTS = 12
_LITERALS = {AttributeType.INT: "value_int", AttributeType.INTS: "value_ints", AttributeType.FLOAT: "value_float"}


def attribute_value(node: NodeView, op: Ops, name: str, dtype: DataType = DataType.INT64) -> ir.Value | None:
    """Return an attribute as a constant. In a function, the constant refers to the caller's attribute if this did."""
    attribute = node.ir.attributes.get(name)
    if attribute is not None and attribute.ref_attr_name and _can_refer(node, op, attribute):
        literal = ir.RefAttr(_LITERALS[attribute.type], attribute.ref_attr_name, attribute.type)
        constant = op.Constant(**{literal.name: literal})
        return constant if dtype is DataType.INT64 else op.cast(constant, dtype)
    return None if node[name] is None else op.constant(node[name], dtype)


def _can_refer(node: NodeView, op: Ops, reference: ir.Attr) -> bool:
    """A Constant has no default, so every call must supply the attribute."""
    if node.target < _FIRST_OPSET_WITH_LITERAL_CONSTANTS or reference.type not in _LITERALS:
        return False
    return _is_always_supplied(op.builder.editor.model, node.ir, reference.ref_attr_name or "")


def attribute_to_input(node: NodeView, op: Ops, name: str, index: int, dtype: DataType = DataType.INT64) -> None:
    node.set_input(index, attribute_value(node, op, name, dtype))
    node.drop(name)


def integers_to_attribute(node: NodeView, op: Ops, index: int, name: str) -> None:
    """Turn an input that must be constant into a list attribute. An empty one is left out."""
    if (value := node.optional(index)) is None:
        return
    source = value.producer()
    literal = source.attributes.get("value_ints") if source is not None and source.op_type == "Constant" else None
    if literal is not None and literal.ref_attr_name:
        node.set(**{name: ir.RefAttr(name, literal.ref_attr_name, literal.type)})
    else:
        node.set(**{name: op.numbers(value, repr(name)) or None})
    node.set_input(index, None)


def count_axes_from_front(node: NodeView, op: Ops, name: str, added_axes: int = 0) -> None:
    """Rewrite a negative axis, or those of a list. `added_axes` is how many more the output has than the input."""
    if name not in node.ir.attributes:
        return
    given: Any = node[name]
    axes = [axis if axis >= 0 else axis + op.rank(node.input()) + added_axes for axis in _as_list(given)]
    if axes != _as_list(given):
        node.set(**{name: axes if isinstance(given, list) else axes[0]})


def _as_list(axes: int | list[int]) -> list[int]:
    return axes if isinstance(axes, list) else [axes]


def swap_axes(op: Ops, value: ir.Value, first: int, second: int) -> ir.Value:
    order = list(range(op.rank(value)))
    if not all(-len(order) <= axis < len(order) for axis in (first, second)):
        raise Refusal(f"{value.name!r} does not have the axes {first} and {second}")
    order[first], order[second] = order[second], order[first]
    return op.Transpose(value, perm=order)


def is_never_negative(op: Ops, value: ir.Value) -> bool:
    if (contents := op.contents(value)) is not None:
        return bool((contents >= 0).all())
    elements = op.facts.elements(value)
    return elements is not None and all(op.facts.at_most(0, element) for element in elements.flat)


def wrap_indices(op: Ops, indices: ir.Value, size: ir.Value) -> ir.Value:
    """Count negative indices from the front."""
    if is_never_negative(op, indices):
        return indices
    return op.Where(op.Less(indices, 0), op.Add(indices, op.cast_like(size, indices)), indices)


def select(op: Ops, condition: ir.Value, chosen: Operand, other: Operand, dtype: DataType) -> ir.Value:
    """Where, for any type: onnxruntime has no kernel for bool or for most integers."""
    has_kernel = dtype in (DataType.INT32, DataType.INT64, DataType.UINT8) or not dtype.is_integer()
    carrier = dtype if has_kernel and dtype is not DataType.BOOL else DataType.INT64
    values = [
        each if isinstance(each, ir.Value) else op.constant(each, dtype) for each in (chosen, other) if each is not None
    ]
    return op.cast(op.Where(condition, *(op.cast(value, carrier) for value in values)), dtype)


def at_least_float32(op: Ops, value: ir.Value) -> ir.Value:
    return value if op.dtype(value) is DataType.DOUBLE else op.cast(value, DataType.FLOAT)


def reverse(op: Ops, data: ir.Value, axis: int) -> ir.Value:
    return op.Slice(data, [-1], [-END], [axis], [-1])


def _is_always_supplied(model: ir.Model, node: ir.Node, name: str) -> bool:
    """Say whether the function that holds `node` has a value for its attribute `name` at every call."""
    function = next(each for each in model.functions.values() if node in each.all_nodes())
    if name in function.attributes and function.attributes[name].value is not None:
        return True
    calls = [call for call in all_nodes(model) if call.op_identifier() == function.identifier()]
    given = [(call, call.attributes.get(name)) for call in calls]
    return all(
        attribute is not None
        and (not attribute.ref_attr_name or _is_always_supplied(model, call, attribute.ref_attr_name))
        for call, attribute in given
    )


LOSSLESS = "onnxmill.lossless"
"""Marks a Cast that is known to keep every value that reaches it, so that a later Cast may look past it."""


def cast_back(op: Ops, value: ir.Value, dtype: DataType, *, is_lossless: bool = True) -> ir.Value:
    result = op.cast(value, dtype)
    if is_lossless and result is not value and (cast := result.producer()) is not None and cast.op_type == "Cast":
        cast.meta[LOSSLESS] = True
    return result
