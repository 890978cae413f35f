"""The steps up to opset 9. They go one way, since 9 is as far down as the converter goes."""

import numpy as np
import onnx_ir as ir

from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import attribute_to_input
from onnxmill.graph.dtypes import DTYPES_BY_NAME
from onnxmill.opsets.crossings import up


@up(6, "Abs", "Add", "BatchNormalization", "Ceil", "Clip", "Div", "Dropout", "Elu", "Exp", "Floor", "HardSigmoid")
@up(6, "InstanceNormalization", "LeakyRelu", "Log", "Max", "Mean", "Min", "Mul", "Neg", "PRelu", "Reciprocal", "Relu")
@up(6, "Sigmoid", "Sqrt", "Sub", "Sum", "Tanh")
def without_consumed_inputs(node: NodeView, op: Ops) -> None:
    node.drop("consumed_inputs")


@up(6, "Selu")
def selu_with_old_defaults(node: NodeView, op: Ops) -> None:
    node.set(alpha=node["alpha"], gamma=node["gamma"], consumed_inputs=None)


@up(6, "Cast")
def cast_to_numbered_type(node: NodeView, op: Ops) -> None:
    if isinstance(name := node["to"], str):
        if name.lower() not in DTYPES_BY_NAME:
            raise Refusal(f"it casts to the unknown type {name!r}")
        node.set(to=int(DTYPES_BY_NAME[name.lower()]))


@up(5, "Reshape")
def shape_as_input(node: NodeView, op: Ops) -> None:
    attribute_to_input(node, op, "shape", 1)
    node.drop("consumed_inputs")


@up(4, "Concat")
def concat_with_old_default(node: NodeView, op: Ops) -> None:
    if node["axis"] is None:
        node.set(axis=1)


@up(2, "Pad")
def paddings_by_their_new_name(node: NodeView, op: Ops) -> None:
    node.set(pads=node["paddings"], paddings=None)


@up(2, "Split")
def split_sizes_as_attribute(node: NodeView, op: Ops) -> None:
    if (sizes := node.optional(1)) is not None:
        node.set(split=[int(size) for size in op.numbers(sizes, "sizes")])
        node.set_input(1, None)


@up(2, "GlobalLpPool", "LpPool")
def whole_power(node: NodeView, op: Ops) -> None:
    if (power := node["p"]) != int(power):
        raise Refusal(f"its power, {power}, is not a whole number")
    node.drop("p")
    node.set(p=int(power))


@up(6, "Tile")
def tile_with_repeats(node: NodeView, op: Ops) -> None:
    data, count, axis = node.inputs
    repeats = np.ones(op.rank(data), np.int64)
    repeats[int(op.numbers(axis, "axis")[0])] = op.numbers(count, "tiles")[0]
    node.set_inputs(data, op.constant(repeats))


@up(7, "Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor")
def broadcast_from_last_axis(node: NodeView, op: Ops) -> None:
    """The second input was lined up with the first from `axis` on."""
    if node["broadcast"] and node["axis"] is not None:
        node.set_input(1, _lined_up(op, node.input(0), node.input(1), node["axis"]))
    node.drop("broadcast", "axis")


@up(7, "PRelu")
def slope_for_each_channel(node: NodeView, op: Ops) -> None:
    if op.rank(node.input(1)) == 1 and op.static(node.input(1), 0) != 1:
        node.set_input(1, _lined_up(op, node.input(0), node.input(1), 1))


def _lined_up(op: Ops, first: ir.Value, second: ir.Value, axis: int) -> ir.Value:
    return op.unsqueeze(second, range(op.rank(second), op.rank(first) - op.axis(axis, first)))


@up(7, "Gemm")
def gemm_always_broadcasts(node: NodeView, op: Ops) -> None:
    node.drop("broadcast")


@up(7, "BatchNormalization", "Dropout")
def without_is_test(node: NodeView, op: Ops) -> None:
    if not node["is_test"]:
        op.warn("it did not set is_test, and is now run as in inference unless it has the outputs of training")
    node.drop("is_test")


@up(9, "BatchNormalization")
def statistics_for_each_channel(node: NodeView, op: Ops) -> Replacement:
    """With spatial=0 they were kept for each activation, so each of those becomes a channel."""
    data, *parameters = node.inputs
    if node["spatial"] or op.facts.rank(parameters[0]) == 1:
        node.drop("spatial")
        return None
    if len(node.ir.outputs) > 1:
        raise Refusal("it trains with spatial=0")
    (flat,) = op.again(op.Flatten(data, axis=1), *(op.Reshape(each, [-1]) for each in parameters), spatial=None)
    return op.reshape(flat, op.Shape(data))
