"""Operators that rearrange, join, split or repeat a tensor."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxmill.shapes.context import InferenceContext, NotInferable, is_small, positive_axis, replaced, rule, static
from onnxmill.shapes.expressions import Expr, Size, product, symbol, total
from onnxmill.shapes.values import AbstractValue, Elements, PartialShape, Shape, tensor


def moved(ctx: InferenceContext, shape: PartialShape, move: Callable[[Elements], Any] | None = None) -> AbstractValue:
    """Describe an output that holds the first input's elements: moved by `move`, or else in the same order."""
    sizes = static(shape)
    if sizes is None or not is_small(sizes) or not ctx.has_shape(0):
        return tensor(shape)
    if (elements := ctx.elements_or_opaque(0)) is None:
        return tensor(shape)
    result = np.asarray(move(elements), object) if move else elements
    return tensor(shape, elements=result.reshape(sizes) if result.size == math.prod(sizes) else None)


@rule("Reshape")
def reshape(ctx: InferenceContext) -> AbstractValue:
    target = ctx.values(1, "shape")
    zero_copies = not ctx.attribute("allowzero", 0)
    source = ctx.shape(0) if ctx.has_shape(0) else None
    shape: list[Size | None] = []
    assumed: list[Size] = []
    for axis, entry in enumerate(target):
        if isinstance(entry, int):
            ctx.at_most(-1, entry)
        if entry == 0 and zero_copies:
            shape.append(None if source is None else source[axis])
        elif not isinstance(entry, int | Expr) or entry == -1 or not (-1 in target or ctx.known.at_most(0, entry)):
            shape.append(None)  # it is -1, or may be
        elif not zero_copies or isinstance(entry, int):
            shape.append(entry)
        elif not ctx.engine.cautious and _is_zero_only_if_empty(ctx, entry):
            shape.append(entry)
            assumed.append(entry)
        else:
            shape.append(_entry_or_copy(ctx, entry, source, axis))
    if source is not None and shape.count(None) <= 1:
        nonzero = [s for s in shape if s is not None and (-1 in target or s in assumed or ctx.known.at_most(1, s))]
        shape = _conserve_elements(ctx, list(source), shape, nonzero)
    return moved(ctx, shape)


def _is_zero_only_if_empty(ctx: InferenceContext, entry: Expr) -> bool:
    """Say whether it takes an empty input to make the entry 0. `n - 1` and a NonZero's count are 0 on others too."""
    known = ctx.known
    is_plain = all(factor > 0 and all(atom.kind == "symbol" for atom in term) for term, factor in entry.terms.items())
    if is_plain and known.is_resolved(entry):
        return True
    with known.supposing():
        for name in sorted(entry.symbols & ctx.engine.input_axes.keys()):
            known.learn_at_most(1, symbol(name))
        return known.at_most(1, entry)


def _entry_or_copy(ctx: InferenceContext, entry: Size, source: Shape | None, axis: int) -> Size:
    """Return the size for an entry that, if it turns out 0, stands for the source's size on that axis."""
    known = ctx.known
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
    ctx: InferenceContext, source: list[Size], shape: "list[Size | None]", nonzero: list[Size]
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
        ctx.same(before, after)
        return shape
    if 0 in shape or len(nonzero) < len(shape) - 1:
        return shape
    missing = before // after
    ctx.same(before, missing * after)
    return [missing if size is None else size for size in shape]


@rule("Flatten")
def flatten(ctx: InferenceContext) -> AbstractValue:
    if not ctx.has_shape(0):
        return tensor([None, None])
    shape, axis = ctx.shape(0), ctx.attribute("axis", 1)
    return moved(ctx, [product(shape[:axis]), product(shape[axis:])])


@rule("Squeeze")
def squeeze(ctx: InferenceContext) -> AbstractValue:
    shape = ctx.shape(0)
    axes = {positive_axis(axis, len(shape)) for axis in ctx.integers(1, "axes", [])}
    if not axes:
        # An empty list of axes squeezes all of them in onnxruntime, and none according to onnx.
        ambiguous = (ctx.has(1) or "axes" in ctx.attributes) and 1 in shape
        if ambiguous or not all(size == 1 or ctx.known.differ(size, 1) for size in shape):
            return tensor(None)
        axes = {axis for axis, size in enumerate(shape) if size == 1}
    for axis in sorted(axes):
        ctx.same(shape[axis], 1)
    return moved(ctx, [size for axis, size in enumerate(shape) if axis not in axes])


@rule("Unsqueeze")
def unsqueeze(ctx: InferenceContext) -> AbstractValue:
    shape = list(ctx.shape(0))
    rank = len(shape) + len(ctx.values(1, "axes"))
    if static(ctx.values(1, "axes")) is None:
        return tensor([None] * rank)
    for axis in sorted(positive_axis(axis, rank) for axis in ctx.integers(1, "axes")):
        shape.insert(axis, 1)
    return moved(ctx, shape)


@rule("Transpose")
def transpose(ctx: InferenceContext) -> AbstractValue:
    order = ctx.attribute("perm", None) or range(len(ctx.shape(0)))[::-1]
    shape = ctx.shape_of_rank(0, len(order))
    return moved(ctx, [shape[axis] for axis in order], lambda elements: elements.transpose(order))


def concatenated(ctx: InferenceContext, indices: Sequence[int]) -> PartialShape:
    ranked = [ctx.shape(index) for index in indices if ctx.has_shape(index)]
    # PyTorch starts a growing tensor from one of shape [0], which onnxruntime lets pass at any rank.
    shapes = [shape for shape in ranked if shape != (0,)] or ranked * (len(ranked) == len(indices))
    if not shapes:
        raise NotInferable
    axis = positive_axis(ctx.attribute("axis", 1), len(shapes[0]))
    # It does not hold an input that adds nothing to the other axes' sizes, either.
    columns = list(zip(*([shape for shape in shapes if shape[axis] != 0] or shapes), strict=True))
    length = total(columns[axis]) if len(ranked) == len(indices) else None
    return [length if index == axis else _beside(ctx, column) for index, column in enumerate(columns)]


def _beside(ctx: InferenceContext, sizes: Sequence[Size]) -> Size:
    """Return a Concat's size on an axis along which it does not join."""
    size, known = ctx.same(*sizes), ctx.known
    if ctx.engine.cautious and not all(known.equal(size, other) for other in sizes):
        return known.fresh()  # onnxruntime takes it from whichever input is not empty
    return size


@rule("Concat")
def concat(ctx: InferenceContext) -> AbstractValue:
    shape, axis = concatenated(ctx, ctx.given), ctx.attribute("axis", 1)
    sizes = static(shape)
    if sizes is None or not is_small(sizes):
        return tensor(shape)
    parts = [part for index in ctx.given if (part := ctx.elements_or_opaque(index)) is not None]
    fitting = [
        part for part in parts if part.ndim == len(sizes) and replaced(part.shape, axis) == replaced(sizes, axis)
    ]
    return tensor(shape, elements=np.concatenate(parts, axis) if len(fitting) == len(ctx.given) else None)


@rule("Split")
def split(ctx: InferenceContext) -> list[AbstractValue]:
    shape, count = ctx.shape(0), len(ctx.node.outputs)
    axis = positive_axis(ctx.attribute("axis", 0), len(shape))
    if "split" in ctx.attributes or (ctx.has(1) and ctx.input(1).shape != (0,)):
        lengths = ctx.sizes(1, "split")
    elif "num_outputs" in ctx.attributes:
        chunk = (shape[axis] + count - 1) // count
        lengths = [*[chunk] * (count - 1), shape[axis] - chunk * (count - 1)]
    else:
        lengths = [shape[axis] // count] * count
    ctx.same(shape[axis], total(lengths))
    elements, sizes = ctx.elements(0), static(lengths)
    if elements is None or sizes is None or sum(sizes) != shape[axis] or min(sizes) < 0:
        return [tensor(replaced(shape, axis, length)) for length in lengths]
    return [tensor(part.shape, elements=part) for part in np.split(elements, np.cumsum(sizes)[:-1], axis)]


@rule("Expand")
def expand(ctx: InferenceContext) -> AbstractValue:
    shape = ctx.broadcast(ctx.shape(0), ctx.sizes(1))
    return moved(ctx, shape, lambda elements: np.broadcast_to(elements, static(shape) or ()))


@rule("Tile", since=6)
def tile(ctx: InferenceContext) -> AbstractValue:
    repeats = ctx.sizes(1)
    shape = [size * times for size, times in zip(ctx.shape_of_rank(0, len(repeats)), repeats, strict=True)]
    counts = static(repeats)
    return tensor(shape) if counts is None else moved(ctx, shape, lambda elements: np.tile(elements, counts))


@rule("Pad", since=2)
def pad(ctx: InferenceContext) -> AbstractValue:
    pads = ctx.values(1, "pads")
    shape = list(ctx.shape(0) if ctx.has(3) else ctx.shape_of_rank(0, len(pads) // 2))
    axes = ctx.integers(3, default=range(len(shape)))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if isinstance(before, int | Expr) and isinstance(after, int | Expr):
            shape[axis] += before + after
            ctx.known.learn_at_most(0, shape[axis])
        else:
            shape[axis] = ctx.known.named(("Pad", shape[axis], before, after))
    return tensor(shape)


@rule("DepthToSpace")
def depth_to_space(ctx: InferenceContext) -> AbstractValue:
    (batch, channels, height, width), block = ctx.shape_of_rank(0, 4), ctx.attribute("blocksize")
    return tensor([batch, channels // block**2, height * block, width * block])


@rule("SpaceToDepth")
def space_to_depth(ctx: InferenceContext) -> AbstractValue:
    (batch, channels, height, width), block = ctx.shape_of_rank(0, 4), ctx.attribute("blocksize")
    return tensor([batch, channels * block**2, height // block, width // block])


@rule("CenterCropPad")
def center_crop_pad(ctx: InferenceContext) -> AbstractValue:
    shape = list(ctx.shape(0))
    for axis, size in zip(ctx.attribute("axes", range(len(shape))), ctx.sizes(1), strict=True):
        shape[axis] = size
    return tensor(shape)
