"""Puts the nodes that turn an input's new form into its old one in front of the model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import onnx_ir as ir

from onnxmill.core.claims import Recoding
from onnxmill.core.errors import InvalidPipeline, ShapeConflict
from onnxmill.graph.dtypes import dtype_name
from onnxmill.graph.editor import Builder, Editor
from onnxmill.graph.ends import building
from onnxmill.graph.forms import declare_form, describe_form, plan_form
from onnxmill.graph.origin import Origin

if TYPE_CHECKING:
    from onnxmill.steps.edit_inputs import InputEdit


def plan_recoding(editor: Editor, value: ir.Value, edit: InputEdit, warnings: list[str]) -> Recoding | None:
    """Return None if the input has that form already."""
    name, mean, std = value.name, edit.mean or [0.0], edit.std or [1.0]
    if value.is_initializer():
        raise InvalidPipeline(f"{name!r} has a default, which would not fit its new form. It can only be frozen.")
    given = max(len(mean), len(std))
    needs_channels = edit.reverse_channels or given > 1
    form = plan_form(
        editor, value, edit, warnings, needs_channels=needs_channels, channels=given if given > 1 else None
    )
    is_scaled = any(mean) or set(std) != {1}
    if is_scaled and value.dtype is not None and not value.dtype.is_floating_point():
        raise InvalidPipeline(f"The model takes {name!r} as {dtype_name(value.dtype)}, which cannot be scaled.")
    if needs_channels and form.old_shape is not None and form.channel_axis is not None:
        channels, place = form.old_shape[form.channel_axis], f"axis {form.channel_axis} of {name!r}"
        if isinstance(channels, int) and given not in (1, channels):
            raise ShapeConflict(
                f"mean and std are for {given} channels, but {place} has {channels}. "
                "If the channels are on another axis, give its model_layout."
            )
        if not isinstance(channels, int):
            raise ShapeConflict(f"The number of channels, {place}, is dynamic. Put a `fix_axes` step first.")
    if form.old == form.new and not (form.perm or edit.reverse_channels or is_scaled):
        return None
    return replace(form, reverse_channels=edit.reverse_channels, mean=mean, std=std)


def recode(editor: Editor, value: ir.Value, recoding: Recoding) -> None:
    readers, old = list(value.uses()), ir.Value(type=value.type, shape=value.shape)
    declare_form(value, old, recoding)
    with building(editor, value.name or "", Origin(f"the edit of {value.name!r}"), at_start=True) as builder:
        inner = _build(builder, value, recoding)
    inner.name, inner.type, inner.shape = recoding.inner, old.type, old.shape
    for node, index in readers:
        node.replace_input_with(index, inner)


def _build(builder: Builder, value: ir.Value, recoding: Recoding) -> ir.Value:
    """The mean comes off before the channels are reversed, so that the rest can join a padded convolution."""
    dtype, shape, axis = ir.DataType.from_numpy(recoding.old), recoding.old_shape or (), recoding.channel_axis or 0

    def per_channel(numbers: np.ndarray) -> ir.Value:
        sizes = [-1] + [1] * (len(shape) - axis - 1) if len(numbers) > 1 else []
        return builder.constant(numbers.reshape(sizes), dtype)

    mean, std = np.array(recoding.mean), np.array(recoding.std)
    if recoding.new != recoding.old:
        value = builder.op("Cast", value, to=int(dtype))
    if recoding.perm:
        value = builder.op("Transpose", value, perm=np.argsort(recoding.perm).tolist())
    if mean.any():
        value = builder.op("Sub", value, per_channel(mean[::-1] if recoding.reverse_channels else mean))
    if recoding.reverse_channels:
        value = builder.op("Gather", value, builder.constant(np.arange(int(shape[axis] or 0))[::-1].copy()), axis=axis)
    if (std != 1).any():
        value = builder.op("Mul", value, per_channel(1 / std))
    return value


def describe(value: ir.Value, recoding: Recoding) -> str:
    reversal = ", channels reversed" if recoding.reverse_channels else ""
    scaling = ", unscaled" if any(recoding.mean) or set(recoding.std) != {1} else ""
    return f"{describe_form(value)}{reversal}{scaling}"
