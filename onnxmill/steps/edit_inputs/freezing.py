"""Turns inputs into constants. One element fills the shape that the other inputs give an input's axes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnx_ir as ir

from onnxmill.core.claims import Recoding
from onnxmill.core.errors import InvalidPipeline, ShapeConflict
from onnxmill.graph.constants import FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS, set_ir_version
from onnxmill.graph.dtypes import dtype_name
from onnxmill.graph.editor import Builder, Editor
from onnxmill.graph.ends import building
from onnxmill.graph.forms import describe_form, need_opset
from onnxmill.graph.origin import Origin
from onnxmill.graph.walk import required_inputs
from onnxmill.shapes.analysis import Analysis, analyze
from onnxmill.shapes.declared import Axis, declared_shape

if TYPE_CHECKING:
    from onnxmill.steps.edit_inputs import InputEdit

_FIRST_OPSET_WITH_EXPAND = 8
_MOST_STORED_ELEMENTS = 2**16


class Filling(NamedTuple):
    contents: np.ndarray | None
    """None for the input's default."""
    sizes: list[int | Axis]


def plan_freezing(model: ir.Model, edits: Mapping[ir.Value, InputEdit]) -> dict[ir.Value, Filling]:
    fillings = {}
    others = [value for value in required_inputs(model.graph) if value not in edits]
    facts = analyze(model) if any(not edit.freezes_default for edit in edits.values()) else None
    for value, edit in edits.items():
        if facts is None or edit.freezes_default:
            if not value.is_initializer():
                raise InvalidPipeline(f"{value.name!r} has no default. Give `freeze` the value that it is to have.")
            fillings[value] = Filling(None, [])
        else:
            contents = _contents(value, edit.freeze)
            fillings[value] = Filling(contents, _sizes(facts, value, contents, others))
            if not _is_stored(fillings[value]):
                need_opset(model, _FIRST_OPSET_WITH_EXPAND, value.name or "")
    return fillings


def _contents(value: ir.Value, given: object) -> np.ndarray:
    if not isinstance(value.type, ir.TensorType):
        raise InvalidPipeline(f"{value.name!r} is not a tensor, so it cannot be frozen.")
    dtype = value.type.dtype
    try:
        array = np.array(given)
    except ValueError:
        raise InvalidPipeline(f"`freeze` gives {value.name!r} lists of unequal lengths.") from None
    if dtype is ir.DataType.STRING and array.dtype.kind == "U":
        return array.astype(object)
    if dtype is not ir.DataType.STRING and array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            cast = array.astype(dtype.numpy())
        if np.array_equal(*((np.isfinite(cast), np.isfinite(array)) if dtype.is_floating_point() else (cast, array))):
            return cast
    raise InvalidPipeline(f"{value.name!r} is {dtype_name(dtype)}, which cannot hold {str(given)[:80]!r}.")


def _sizes(facts: Analysis, value: ir.Value, contents: np.ndarray, others: list[ir.Value]) -> list[int | Axis]:
    declared = declared_shape(value)
    if declared is None:
        return list(contents.shape)
    givers = [
        size if isinstance(size, int) else _giver(facts, Axis(value, at), others) for at, size in enumerate(declared)
    ]
    if contents.ndim:
        fits = len(givers) == contents.ndim
        if not fits or any(isinstance(a, int) and a != b for a, b in zip(givers, contents.shape, strict=True)):
            raise ShapeConflict(f"{value.name!r} is {describe_form(value)}, but is given {list(contents.shape)}.")
        if shared := next((giver for giver in givers if isinstance(giver, Axis)), None):
            raise ShapeConflict(
                f"The lists given for {value.name!r} would also fix {shared}. "
                "Put a `fix_axes` step first, or give one element that fills the input."
            )
        return list(contents.shape)
    if None in givers:
        raise ShapeConflict(
            f"No other input gives a size to {Axis(value, givers.index(None))}. "
            "Put a `fix_axes` step first, or give nested lists."
        )
    return [giver for giver in givers if giver is not None]


def _giver(facts: Analysis, axis: Axis, others: list[ir.Value]) -> int | Axis | None:
    """Find an axis of another input that has this one's name, or that the graph forces to be of its size."""
    size = (facts.shape(axis.value) or ())[axis.position]
    name = (declared_shape(axis.value) or ())[axis.position]
    for other in others:
        if name is not None and name in (names := declared_shape(other) or []):
            return Axis(other, names.index(name))
    if isinstance(size, int):
        return size
    shapes = ((other, facts.shape(other) or ()) for other in others)
    return next((Axis(other, shape.index(size)) for other, shape in shapes if size in shape), None)


def _is_stored(filling: Filling) -> bool:
    sizes = [size for size in filling.sizes if isinstance(size, int)]
    is_whole = filling.contents is not None and bool(filling.contents.ndim)
    return is_whole or (len(sizes) == len(filling.sizes) and math.prod(sizes) <= _MOST_STORED_ELEMENTS)


def freeze(editor: Editor, fillings: Mapping[ir.Value, Filling], recodings: Mapping[ir.Value, Recoding]) -> None:
    model = editor.model
    if not fillings:
        return
    set_ir_version(model, max(model.ir_version, FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS))
    kept = [value for value in model.graph.inputs if value not in fillings]
    model.graph.inputs.clear()
    model.graph.inputs.extend(kept)
    for value, filling in fillings.items():
        if filling.contents is None:
            continue
        model.graph.initializers.pop(value.name or "", None)
        if _is_stored(filling):
            array = np.broadcast_to(filling.contents, [size for size in filling.sizes if isinstance(size, int)])
            value.const_value, value.shape = _tensor(array.copy()), ir.Shape(array.shape)
            model.graph.register_initializer(value)
            continue
        with building(editor, value.name or "", Origin(f"the freezing of {value.name!r}"), at_start=True) as builder:
            element = editor.store(model.graph, _tensor(filling.contents), f"{value.name}/element", builder.origin)
            filled = builder.op("Expand", element, _shape(builder, filling.sizes, recodings))
        filled.name, filled.type, filled.shape = value.name, value.type, value.shape
        value.replace_all_uses_with(filled, replace_graph_outputs=True)


def _tensor(array: np.ndarray) -> ir.TensorProtocol:
    return ir.StringTensor(np.strings.encode(array.astype(np.str_))) if array.dtype.kind == "O" else ir.tensor(array)


def _shape(builder: Builder, sizes: list[int | Axis], recodings: Mapping[ir.Value, Recoding]) -> ir.Value:
    def moved(axis: Axis) -> Axis:
        perm = recodings[axis.value].perm if axis.value in recodings else None
        return Axis(axis.value, list(perm).index(axis.position)) if perm else axis

    sizes = [size if isinstance(size, int) else moved(size) for size in sizes]
    givers = dict.fromkeys(size.value for size in sizes if isinstance(size, Axis))
    shapes = {giver: builder.op("Shape", giver) for giver in givers}
    for giver in givers:
        if sizes == [Axis(giver, position) for position in range(len(giver.shape or ()))]:
            return shapes[giver]
    pieces = [
        builder.constant([size])
        if isinstance(size, int)
        else builder.op("Gather", shapes[size.value], builder.constant([size.position]))
        for size in sizes
    ]
    return builder.op("Concat", *pieces, axis=0)
