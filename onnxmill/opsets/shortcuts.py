"""Spots a new node that would only pass on one of its inputs, so that adapters can be written for the general case."""

import onnx_ir as ir

from onnxmill.opsets.tracking import ValueTracker


def shortcut(node: ir.Node, tracker: ValueTracker) -> ir.Value | None:
    """Return the input that equals the node's one output, if there is one."""
    inputs = [value for value in node.inputs if value is not None]
    if not inputs or len(node.outputs) != 1 or any(attribute.is_ref() for attribute in node.attributes.values()):
        return None
    first, output = inputs[0], node.outputs[0]
    match node.op_type:
        case "Identity" | "Concat" | "Sum" | "Max" | "Min":
            return first if len(inputs) == 1 else None
        case "Cast" | "CastLike":
            return first if tracker.type(first) and tracker.type(first) == tracker.type(output) else None
        case "Transpose":
            order = list(node.attributes.get_ints("perm", [1, 0]))
            return first if order == sorted(order) else None
        case "Reshape" | "Expand" | "Flatten" | "Tile":
            return first if same_shape(first, output, tracker) else None
        case "Pad":
            return first if len(inputs) > 1 and _is_all(inputs[1], 0, tracker) else None
        case "Slice":
            forwards = len(inputs) < 5 or _is_all(inputs[4], 1, tracker)
            return first if forwards and same_shape(first, output, tracker) else None
    return _unchanged_operand(node.op_type, inputs, output, tracker)


def _unchanged_operand(
    op_type: str, inputs: list[ir.Value], output: ir.Value, tracker: ValueTracker
) -> ir.Value | None:
    match op_type, inputs:
        case "Mul" | "Div", [kept, other] if _is_all(other, 1, tracker):
            pass
        case "Add" | "Sub", [kept, other] if _is_all(other, 0, tracker):
            pass
        case "Where", [other, _, kept] if _is_all(other, 0, tracker):
            pass
        case "Where", [other, kept, _] if _is_all(other, 1, tracker):
            pass
        case _:
            return None
    return kept if same_shape(kept, output, tracker) else None


def same_shape(first: ir.Value, second: ir.Value, tracker: ValueTracker) -> bool:
    one, other = tracker.facts.shape(first), tracker.facts.shape(second)
    return (
        one is not None and other is not None and len(one) == len(other) and all(map(tracker.facts.equal, one, other))
    )


def _is_all(value: ir.Value, number: int, tracker: ValueTracker) -> bool:
    contents = tracker.contents(value)
    return contents is not None and bool((contents == number).all())
