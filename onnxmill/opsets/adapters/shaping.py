"""Operators that measure a tensor or rearrange it."""

import numpy as np
import onnx_ir as ir

from onnxmill.decompose.bodies import expand
from onnxmill.decompose.building import END, NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import attribute_to_input, count_axes_from_front, integers_to_attribute
from onnxmill.graph.schemas import schema_at
from onnxmill.opsets.crossings import down, up


@down(11, "Compress", "Concat", "Flatten", "Split")
def axis_from_front(node: NodeView, op: Ops) -> None:
    count_axes_from_front(node, op, "axis")


@down(15, "Shape")
def shape_then_slice(node: NodeView, op: Ops) -> Replacement:
    if node.is_default("start", "end"):
        node.drop("start", "end")
        return None
    return op.Slice(op.Shape(node.input()), [node["start"]], [END if node["end"] is None else node["end"]])


@down(14, "Reshape")
def reshape_without_allowzero(node: NodeView, op: Ops) -> None:
    """A zero in the shape will now mean "as the input". So where one may occur, the input gets a zero there too."""
    data, shape = node.input(0), node.input(1)
    if node["allowzero"] and not _zeros_are_copies(op, data, shape):
        zero_or_one = op.cast(op.cast(shape, ir.DataType.BOOL), ir.DataType.INT64)
        node.set_input(0, op.Expand(op.Reshape(data, [-1]), zero_or_one))
    node.drop("allowzero")


def _zeros_are_copies(op: Ops, data: ir.Value, shape: ir.Value) -> bool:
    """Say whether any zero in the shape is proved to stand where the input has one."""
    facts = op.facts
    sizes, wanted = facts.shape(data), facts.elements(shape)
    if sizes is not None and all(facts.at_most(1, size) for size in sizes):
        return True
    if wanted is None:
        return False
    if any(facts.equal(size, -1) for size in wanted.flat):  # with allowzero, -1 and 0 may not stand together
        return True
    return all(
        facts.at_most(1, size) or (sizes is not None and axis < len(sizes) and facts.equal(size, sizes[axis]))
        for axis, size in enumerate(wanted.flat)
    )


@up(13, "Squeeze", "Unsqueeze")
def axes_as_input(node: NodeView, op: Ops) -> None:
    attribute_to_input(node, op, "axes", 1)


@down(13, "Squeeze", "Unsqueeze")
def axes_as_attribute(node: NodeView, op: Ops) -> Replacement:
    axes = node.optional(1)
    if axes is not None and op.static(axes, 0) == 0:
        if node.op_type == "Squeeze":
            raise Refusal("its list of axes is empty, and runtimes disagree on what that squeezes")
        return node.input()
    integers_to_attribute(node, op, 1, "axes")
    return None


@down(11, "Squeeze", "Unsqueeze")
def axes_from_front(node: NodeView, op: Ops) -> None:
    count_axes_from_front(node, op, "axes", len(node["axes"]) if node.op_type == "Unsqueeze" else 0)


@up(13, "Split")
def split_sizes_as_input(node: NodeView, op: Ops) -> None:
    attribute_to_input(node, op, "split", 1)


@down(13, "Split")
def split_sizes_as_attribute(node: NodeView, op: Ops) -> Replacement:
    sizes = node.optional(1)
    if sizes is None or op.contents(sizes) is not None or op.static(sizes, 0) == 0:
        integers_to_attribute(node, op, 1, "split")
        return None
    start, parts = op.vector(0), []
    for index in range(len(node.ir.outputs)):
        end = op.Add(op.Gather(sizes, [index]), start)
        parts.append(op.Slice(node.input(), start, end, [node["axis"]]))
        start = end
    return parts


@up(18, "Split")
def split_with_count(node: NodeView, op: Ops) -> None:
    sizes = node.optional(1)
    if sizes is None or op.static(sizes, 0) == 0:
        node.set_inputs(node.input())
        node.set(num_outputs=len(node.ir.outputs))


@down(18, "Split")
def split_without_count(node: NodeView, op: Ops) -> None:
    """Before 18, the parts had to be equal unless their sizes were given. Now the last may be smaller."""
    count, shape = node["num_outputs"], op.facts.shape(node.input()) or ()
    is_even = count and any(op.facts.equal(size % count, 0) for size in shape[node["axis"] :][:1])
    if count is not None and not is_even:
        total = op.dim(node.input(), node["axis"])
        part = op.Div(op.Add(total, count - 1), count)
        node.set_input(1, op.vector(*[part] * (count - 1), op.Sub(total, op.Mul(part, count - 1))))
    node.drop("num_outputs")


@down(11, "DepthToSpace")
@down(28, "SpaceToDepth")
def blocks_without_mode(node: NodeView, op: Ops) -> Replacement:
    if not node.is_default("mode"):
        return expand(node, op, schema=schema_at(node.op_type, 28))
    node.drop("mode")
    return None


@down(12, "Constant")
def constant_as_tensor(node: NodeView, op: Ops) -> None:
    for name in [name for name in node.ir.attributes if name.startswith("value_")]:
        if "string" in name:
            node.set(value=ir.StringTensor(np.strings.encode(np.array(node[name], np.str_))))
        else:
            node.set(value=ir.Tensor(np.array(node[name], np.int64 if "int" in name else np.float32)))
        node.drop(name)
