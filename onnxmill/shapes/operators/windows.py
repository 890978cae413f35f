"""Operators that slide a window over a tensor, or resample it."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from onnxmill.shapes import scalars
from onnxmill.shapes.constraints import ConstraintStore
from onnxmill.shapes.context import InferenceContext, NotInferable, replaced, rule, static
from onnxmill.shapes.expressions import Size, operands_of, product
from onnxmill.shapes.values import AbstractValue, Element, Shape, tensor

_FIRST_OPSET_THAT_DROPS_EMPTY_WINDOWS = 22


def _geometry(ctx: InferenceContext, kernel: Sequence[Size]) -> list[tuple[Size, int, int, int]]:
    """Return, for each spatial axis, the window's extent, its stride, and the padding before and after."""
    count = len(kernel)
    strides, dilations = (ctx.attribute(name, None) or [1] * count for name in ("strides", "dilations"))
    pads = ctx.attribute("pads", None) if ctx.attribute("auto_pad", "") != "VALID" else None
    pads = pads or [0] * 2 * count
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    return list(zip(extents, strides, pads[:count], pads[count:], strict=True))


def _pads_to_same(ctx: InferenceContext) -> bool:
    return ctx.attribute("auto_pad", "") in ("SAME_UPPER", "SAME_LOWER")


def _image_and_weights(ctx: InferenceContext, weights_index: int) -> tuple[Shape, Shape]:
    rank = len(ctx.shape(weights_index if ctx.has_shape(weights_index) else 0))
    return ctx.shape_of_rank(0, rank), ctx.shape_of_rank(weights_index, rank)


def convolved(ctx: InferenceContext, image: Shape, weights: Shape) -> list[Size]:
    (batch, channels, *space), (filters, group_channels, *kernel) = image, weights
    ctx.same(channels, group_channels * ctx.attribute("group", 1))
    shape = [batch, filters]
    geometry = _geometry(ctx, ctx.attribute("kernel_shape", None) or kernel)
    for size, (extent, stride, before, after) in zip(space, geometry, strict=True):
        if _pads_to_same(ctx):
            shape.append((size + stride - 1) // stride)
        else:
            ctx.at_most(extent, size + before + after)
            shape.append((size + before + after - extent) // stride + 1)
    return shape


@rule("Conv ConvInteger DeformConv")
def conv(ctx: InferenceContext) -> AbstractValue:
    return tensor(convolved(ctx, *_image_and_weights(ctx, 1)))


@rule("QLinearConv")
def quantized_conv(ctx: InferenceContext) -> AbstractValue:
    return tensor(convolved(ctx, *_image_and_weights(ctx, 3)))


@rule("CausalConvWithState")
def causal_conv(ctx: InferenceContext) -> list[AbstractValue]:
    shape, kernel = ctx.shape_of_rank(0, 3), ctx.shape_of_rank(1, 3)[2]
    return [tensor(shape), tensor([*shape[:2], (kernel - 1) * ctx.attribute("dilation", 1)])]


@rule("ConvTranspose")
def conv_transpose(ctx: InferenceContext) -> AbstractValue:
    (batch, _, *space), (_, group_filters, *kernel) = _image_and_weights(ctx, 1)
    shape: list[Size | None] = [batch, group_filters * ctx.attribute("group", 1)]
    if given := ctx.attribute("output_shape", None):
        return tensor([*shape, *given[-len(space) :]])
    extras = ctx.attribute("output_padding", None) or [0] * len(space)
    for size, extra, (extent, stride, before, after) in zip(space, extras, _geometry(ctx, kernel), strict=True):
        full = stride * (size - 1) + extra + extent
        if not _pads_to_same(ctx):
            shape.append(full - before - after)
        elif ctx.known.at_most(extra + extent, stride):  # padding only trims, so the output stays this short
            shape.append(full)
        else:  # onnx adds output_padding to this, and onnxruntime does not
            shape.append(size * stride if not extra and ctx.known.at_most(stride, extent) else None)
    return tensor(shape)


def pooled(ctx: InferenceContext, source: Sequence[Size]) -> "list[Size | None]":
    geometry = _geometry(ctx, ctx.attribute("kernel_shape"))
    return [*source[:2], *(_pooled_size(ctx, size, *axis) for size, axis in zip(source[2:], geometry, strict=True))]


def _pooled_size(
    ctx: InferenceContext, size: Size, extent: Size, stride: int, before: int, after: int
) -> "Size | None":
    if _pads_to_same(ctx):
        # onnxruntime pads as if there were no dilation. For a static size, onnx's checker insists on this.
        dilated = any(dilation != 1 for dilation in ctx.attribute("dilations", ()))
        is_disputed = dilated and (ctx.engine.cautious or not isinstance(size, int))
        return None if is_disputed else (size + stride - 1) // stride
    room = size + before + after - extent
    if not ctx.attribute("ceil_mode", 0):
        return _windows_rounded_towards_zero(ctx.known, size, before + after - extent, stride)
    count = (room + stride - 1) // stride + 1
    # A last window that would start in the padding is dropped. Older opsets keep it on paper, though no runtime does.
    kept = ctx.known.minimum(count, (size + before + stride - 1) // stride)
    disputed = isinstance(count, int) and kept != count and ctx.opset < _FIRST_OPSET_THAT_DROPS_EMPTY_WINDOWS
    return None if disputed else kept


def _windows_rounded_towards_zero(known: ConstraintStore, size: Size, margin: Size, stride: int) -> Size:
    """onnx and onnxruntime both truncate, so a window that overhangs by less than a stride still gives an element."""
    with known.supposing():
        if not isinstance(size, int):
            known.learn_at_most(1, size)
        overhanging = known.minimum(1, (size + margin + stride - 1) // stride + 1)
        # Dividing inside the maximum keeps a chain of poolings short: max(1, h//8).
        return known.maximum(overhanging, *((part + margin) // stride + 1 for part in operands_of(size, "max")))


@rule("AveragePool LpPool MaxPool")
def pool(ctx: InferenceContext) -> list[AbstractValue]:
    shape = pooled(ctx, ctx.shape_of_rank(0, len(ctx.attribute("kernel_shape")) + 2))
    settled = [ctx.known.fresh() if size is None else size for size in shape]
    return [tensor(settled), tensor(settled)]


@rule("MaxUnpool")
def max_unpool(ctx: InferenceContext) -> AbstractValue:
    if ctx.has(2):
        return tensor(ctx.sizes(2))
    batch, channels, *space = ctx.shape(0)
    axes = zip(space, _geometry(ctx, ctx.attribute("kernel_shape")), strict=True)
    sizes = [(size - 1) * stride + extent - before - after for size, (extent, stride, before, after) in axes]
    return tensor([batch, channels, *sizes])


@rule("Resize Upsample", since=7)
def resize(ctx: InferenceContext) -> AbstractValue:
    scales_index = 2 if ctx.node.op_type == "Resize" and ctx.opset >= 11 else 1
    by_sizes = ctx.has(3) and ctx.input(3).shape != (0,)
    try:
        targets = ctx.sizes(3) if by_sizes else ctx.values(scales_index, "scales")
    except NotInferable:
        return tensor([None] * len(ctx.shape(0)))
    axes = ctx.attribute("axes", None)
    source = ctx.shape(0) if axes else ctx.shape_of_rank(0, len(targets))
    shape: list[Size | None] = list(source)
    policy = ctx.attribute("keep_aspect_ratio_policy", "stretch")
    if by_sizes and policy != "stretch":
        if static([*targets, *(source[axis] for axis in axes or range(len(source)))]) is not None:
            raise NotInferable
        targets = [None] * len(targets)
    # The standard scales the region of interest, and onnxruntime the whole axis.
    cropped = ctx.attribute("coordinate_transformation_mode", "") == "tf_crop_and_resize"
    for axis, target in zip(axes or range(len(source)), targets, strict=True):
        shape[axis] = target if by_sizes else None if cropped else _scaled(ctx, source[axis], target)
    return tensor(shape)


def _scaled(ctx: InferenceContext, size: Size, scale: Element) -> "Size | None":
    if isinstance(size, int) and isinstance(scale, float):
        exact, rounded = math.floor(size * Fraction(scale)), int(np.float32(size) * np.float32(scale))
        return exact if exact == rounded else None
    if isinstance(scale, float) and (ratio := scalars.as_ratio(scale)) is not None and scalars.scales_exactly(ratio):
        return size * ratio.dividend // ratio.divisor
    return ctx.known.named(("Resize", size, scale))


@rule("GridSample")
def grid_sample(ctx: InferenceContext) -> AbstractValue:
    batch, *space, _ = ctx.shape(1)
    source = ctx.shape_of_rank(0, len(space) + 2)
    return tensor([ctx.same(source[0], batch), source[1], *space])


@rule("Col2Im")
def col2im(ctx: InferenceContext) -> AbstractValue:
    batch, columns, _ = ctx.shape_of_rank(0, 3)
    return tensor([batch, columns // product(ctx.sizes(2)), *ctx.sizes(1)])


@rule("STFT")
def stft(ctx: InferenceContext) -> AbstractValue:
    batch, length, *_ = ctx.shape_of_rank(0, 3)
    (step,) = ctx.sizes(1)
    (frame,) = ctx.sizes(3) if ctx.has(3) else ctx.shape(2)
    ctx.at_most(frame, length)
    bins = frame // 2 + 1 if ctx.attribute("onesided", 1) else frame
    return tensor([batch, (length - frame) // step + 1, bins, 2])


@rule("DFT")
def dft(ctx: InferenceContext) -> AbstractValue:
    shape = ctx.shape(0)
    (axis,) = ctx.integers(2, "axis", [1 if ctx.opset < 20 else -2])
    onesided, inverse = ctx.attribute("onesided", 0), ctx.attribute("inverse", 0)
    if onesided and inverse:
        length = ctx.sizes(1)[0] if ctx.has(1) else 2 * (shape[axis] - 1)
        return tensor([*replaced(shape, axis, length)[:-1], 1])
    length = ctx.sizes(1)[0] if ctx.has(1) else shape[axis]
    return tensor([*replaced(shape, axis, length // 2 + 1 if onesided else length)[:-1], 2])
