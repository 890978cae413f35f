"""Operators that rearrange, join, split or repeat a tensor."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxmill.shapes.call import Call, Undecided, is_small, positive_axis, replaced, static
from onnxmill.shapes.expressions import Expr, Size, product, total
from onnxmill.shapes.facts import Elements, Fact, PartialShape, Shape, tensor
from onnxmill.shapes.registry import rule


def moved(call: Call, shape: PartialShape, move: Callable[[Elements], Any] | None = None) -> Fact:
    """Describe an output that holds the first input's elements: moved by `move`, or else in the same order."""
    sizes = static(shape)
    if sizes is None or not is_small(sizes) or not call.has_shape(0):
        return tensor(shape)
    if (elements := call.elements_or_opaque(0)) is None:
        return tensor(shape)
    result = np.asarray(move(elements), object) if move else elements
    return tensor(shape, elements=result.reshape(sizes) if result.size == math.prod(sizes) else None)


@rule("Reshape")
def reshape(call: Call) -> Fact:
    target = call.values(1, "shape")
    zero_copies = not call.attribute("allowzero", 0)
    source = call.shape(0) if call.has_shape(0) else None
    shape: list[Size | None] = []
    for axis, entry in enumerate(target):
        if isinstance(entry, int):
            call.at_most(-1, entry)
        if entry == 0 and zero_copies:
            shape.append(None if source is None else source[axis])
        elif not isinstance(entry, int | Expr) or entry == -1 or not (-1 in target or call.known.at_most(0, entry)):
            shape.append(None)  # it is -1, or may be
        else:
            shape.append(_entry_or_copy(call, entry, source, axis) if zero_copies and call.engine.cautious else entry)
    if source is not None and shape.count(None) <= 1:
        assumed = [entry for entry in target if isinstance(entry, Expr) and zero_copies and not call.engine.cautious]
        nonzero = [s for s in shape if s is not None and (-1 in target or s in assumed or call.known.at_most(1, s))]
        shape = _conserve_elements(call, list(source), shape, nonzero)
    return moved(call, shape)


def _entry_or_copy(call: Call, entry: Size, source: Shape | None, axis: int) -> Size:
    """Return the size for an entry that, if it turns out 0, stands for the source's size on that axis."""
    known = call.known
    if known.at_most(1, entry) or (source is not None and axis >= len(source)):
        return entry
    if source is None:
        return known.fresh()
    if source[axis] % entry == 0:
        return entry
    with known.supposing():
        harmless = not known.equate(entry, 0) or known.equal(source[axis], 0)
    return entry if harmless else known.named(("Reshape", entry, source[axis]))


def _conserve_elements(
    call: Call, source: list[Size], shape: "list[Size | None]", nonzero: list[Size]
) -> "list[Size | None]":
    """Work out the one missing size, or else learn that both shapes hold equally many elements."""
    rest = []
    for size in shape:
        if size in source and size in nonzero:
            source.remove(size)
        elif size is not None:
            rest.append(size)
    before, after = product(source), product(rest)
    if None not in shape:
        call.same(before, after)
        return shape
    if 0 in shape or len(nonzero) < len(shape) - 1:
        return shape
    missing = before // after
    call.same(before, missing * after)
    return [missing if size is None else size for size in shape]


@rule("Flatten")
def flatten(call: Call) -> Fact:
    if not call.has_shape(0):
        return tensor([None, None])
    shape, axis = call.shape(0), call.attribute("axis", 1)
    return moved(call, [product(shape[:axis]), product(shape[axis:])])


@rule("Squeeze")
def squeeze(call: Call) -> Fact:
    shape = call.shape(0)
    axes = {positive_axis(axis, len(shape)) for axis in call.integers(1, "axes", [])}
    if not axes:
        # An empty list of axes squeezes all of them in onnxruntime, and none according to onnx.
        ambiguous = (call.has(1) or "axes" in call.attributes) and 1 in shape
        if ambiguous or not all(size == 1 or call.known.differ(size, 1) for size in shape):
            return tensor(None)
        axes = {axis for axis, size in enumerate(shape) if size == 1}
    for axis in sorted(axes):
        call.same(shape[axis], 1)
    return moved(call, [size for axis, size in enumerate(shape) if axis not in axes])


@rule("Unsqueeze")
def unsqueeze(call: Call) -> Fact:
    shape = list(call.shape(0))
    rank = len(shape) + len(call.values(1, "axes"))
    if static(call.values(1, "axes")) is None:
        return tensor([None] * rank)
    for axis in sorted(positive_axis(axis, rank) for axis in call.integers(1, "axes")):
        shape.insert(axis, 1)
    return moved(call, shape)


@rule("Transpose")
def transpose(call: Call) -> Fact:
    order = call.attribute("perm", None) or range(len(call.shape(0)))[::-1]
    shape = call.shape_of_rank(0, len(order))
    return moved(call, [shape[axis] for axis in order], lambda elements: elements.transpose(order))


def concatenated(call: Call, indices: Sequence[int]) -> PartialShape:
    ranked = [call.shape(index) for index in indices if call.has_shape(index)]
    # PyTorch starts a growing tensor from one of shape [0], which onnxruntime lets pass at any rank.
    shapes = [shape for shape in ranked if shape != (0,)] or ranked * (len(ranked) == len(indices))
    if not shapes:
        raise Undecided
    axis = positive_axis(call.attribute("axis", 1), len(shapes[0]))
    # It does not hold an input that adds nothing to the other axes' sizes, either.
    columns = list(zip(*([shape for shape in shapes if shape[axis] != 0] or shapes), strict=True))
    length = total(columns[axis]) if len(ranked) == len(indices) else None
    return [length if index == axis else call.same(*column) for index, column in enumerate(columns)]


@rule("Concat")
def concat(call: Call) -> Fact:
    shape, axis = concatenated(call, call.given), call.attribute("axis", 1)
    sizes = static(shape)
    if sizes is None or not is_small(sizes):
        return tensor(shape)
    parts = [part for index in call.given if (part := call.elements_or_opaque(index)) is not None]
    fitting = [
        part for part in parts if part.ndim == len(sizes) and replaced(part.shape, axis) == replaced(sizes, axis)
    ]
    return tensor(shape, elements=np.concatenate(parts, axis) if len(fitting) == len(call.given) else None)


@rule("Split")
def split(call: Call) -> list[Fact]:
    shape, count = call.shape(0), len(call.node.outputs)
    axis = positive_axis(call.attribute("axis", 0), len(shape))
    if "split" in call.attributes or (call.has(1) and call.fact(1).shape != (0,)):
        lengths = call.sizes(1, "split")
    elif "num_outputs" in call.attributes:
        chunk = (shape[axis] + count - 1) // count
        lengths = [*[chunk] * (count - 1), shape[axis] - chunk * (count - 1)]
    else:
        lengths = [shape[axis] // count] * count
    call.same(shape[axis], total(lengths))
    elements, sizes = call.elements(0), static(lengths)
    if elements is None or sizes is None or sum(sizes) != shape[axis] or min(sizes) < 0:
        return [tensor(replaced(shape, axis, length)) for length in lengths]
    return [tensor(part.shape, elements=part) for part in np.split(elements, np.cumsum(sizes)[:-1], axis)]


@rule("Expand")
def expand(call: Call) -> Fact:
    shape = call.broadcast(call.shape(0), call.sizes(1))
    return moved(call, shape, lambda elements: np.broadcast_to(elements, static(shape) or ()))


@rule("Tile", since=6)
def tile(call: Call) -> Fact:
    repeats = call.sizes(1)
    shape = [size * times for size, times in zip(call.shape_of_rank(0, len(repeats)), repeats, strict=True)]
    counts = static(repeats)
    return tensor(shape) if counts is None else moved(call, shape, lambda elements: np.tile(elements, counts))


@rule("Pad", since=2)
def pad(call: Call) -> Fact:
    pads = call.values(1, "pads")
    shape = list(call.shape(0) if call.has(3) else call.shape_of_rank(0, len(pads) // 2))
    axes = call.integers(3, default=range(len(shape)))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if isinstance(before, int | Expr) and isinstance(after, int | Expr):
            shape[axis] += before + after
            call.known.learn_at_most(0, shape[axis])
        else:
            shape[axis] = call.known.named(("Pad", shape[axis], before, after))
    return tensor(shape)


@rule("DepthToSpace")
def depth_to_space(call: Call) -> Fact:
    (batch, channels, height, width), block = call.shape_of_rank(0, 4), call.attribute("blocksize")
    return tensor([batch, channels // block**2, height * block, width * block])


@rule("SpaceToDepth")
def space_to_depth(call: Call) -> Fact:
    (batch, channels, height, width), block = call.shape_of_rank(0, 4), call.attribute("blocksize")
    return tensor([batch, channels * block**2, height // block, width // block])


@rule("CenterCropPad")
def center_crop_pad(call: Call) -> Fact:
    shape = list(call.shape(0))
    for axis, size in zip(call.attribute("axes", range(len(shape))), call.sizes(1), strict=True):
        shape[axis] = size
    return tensor(shape)
